"""From the gaps in recent history to candidates and recurring issues. It calls no model."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from msgspec.structs import replace

from agentctl.core.figures import counted
from agentctl.core.signature import digest_of, signature_of
from agentctl.core.times import format_time, horizon, now
from agentctl.learn.inbox import add_candidates
from agentctl.learn.learner import NIGHT, RUN_SECONDS, Learner
from agentctl.learn.review.noting import Reach
from agentctl.runtimes import RUNTIMES
from agentctl.search.own_traces import OWN_PROMPT_MARK
from agentctl.store.candidates import Candidate, noticed_log
from agentctl.store.journal.diary import DreamOutcome, GapSeen, gap_log, last_dream
from agentctl.store.journal.reviews import mark_of, review_log
from agentctl.verbs.gaps import priority_of
from agentctl.verbs.gaps.phrases import outage_in
from agentctl.verbs.rows import CandidateRow, GapRow, Moment, SessionRow

RECURRING_SESSIONS = 3
# So many failed runs before one worked make a failure worth a call, even in one session.
ATTEMPTS_OF_AN_EFFORT = 3
MOST_EXCERPTS = 50
MOST_CANDIDATES = 10
EXCERPTS_EACH = 5
MOST_GAPS = 500
# A shorter message, such as "Error", may be that of any fault.
_CHARS_OF_A_FAULT = 20

# A correction is not among them: the review reads what a person says, in any language.
_IDEAS = {
    "failure": "This failed",
    "unknown": "The agent said that it could not do this",
    "refusal": "This was refused, and trying it again is wasted work",
    "slow": "This step was slow",
    "win": "The person was pleased with how this request was met",
}


class Mined(NamedTuple):
    # Those of the look-back that were mined, newest first.
    sessions: Sequence[SessionRow] = ()
    gaps: Sequence[GapRow] = ()
    outcomes: Sequence[DreamOutcome] = ()
    # What a dry run would have added.
    unstored: Sequence[Candidate] = ()


class _Offer:
    """A gap in one project, and what the known candidates say of it."""

    def __init__(self, row: GapRow, project: str, moments: list[Moment], sessions: int) -> None:
        self.row, self.project, self.moments, self.sessions = row, project, moments, sessions
        self.extent = _extent(row, sessions)
        # Whether it stands for a failure that is met and fixed once in each of many projects.
        self.is_widespread = False
        self._is_fixed = row.kind == "failure" and bool(moments[0].fix)
        self._stem = f"c-{row.id.removeprefix('g-')}"
        self._fault = signature_of(moments[0].anchor)
        # A candidate that bears on it has one of these.
        self.keys = {self._fault, self._stem, f"{self._stem}f", *(it.session_id for it in moments)}
        self.own: CandidateRow | None = None
        self.is_ruled_out = False

    def compare(self, known: CandidateRow, fault: str, reach: Reach) -> None:
        """`fault` is the signature of the candidate's anchor."""
        stem = _stem_of(known.id)
        is_this_gap = stem in (self._stem, f"{self._stem}f")
        # A review may have noted it, and 0.1.0 named a gap for a command's first word.
        is_this_fault = fault == self._fault and len(fault) >= _CHARS_OF_A_FAULT
        is_same = is_this_gap or (is_this_fault and self.row.kind == "failure")
        # A failure that taught nothing is worth another look once it has a fix.
        if self._is_fixed and stem == self._stem and known.id not in reach.lessons:
            return
        if is_same and reach.is_refused(known):
            self.is_ruled_out |= self.is_widespread or reach.bars(known, self.project)
        elif is_same and known.runtime == self.row.runtime and reach.covers(known, self.project):
            if not self.own or known.id in reach.lessons:
                self.own = known
        elif is_this_gap:
            self.is_ruled_out |= self.is_widespread
        elif self._is_noticed_in(known):
            self.is_ruled_out = True

    def lines(self) -> list[Candidate]:
        """Only in this project's words, which those of the row may not be."""
        row, best = self.row, self.moments[0]
        title = row.title
        if best.session_id != row.moments[0].session_id and row.kind in ("failure", "unknown"):
            title = best.anchor
        idea = f"{_IDEAS[row.kind]} ({self.extent}): {title.rstrip('.')}."
        if best.fix and row.kind == "refusal":
            idea += (
                " This holds only in unattended runs, where nobody is there to approve the call."
            )
        elif best.fix:
            idea += f" The agent then {best.fix}."
        return [
            Candidate(
                id=f"{self._stem}{'f' * self._is_fixed}-{digest_of(self.project)[:4]}",
                created_at=now(),
                runtime=row.runtime,
                kind="memory" if row.kind == "refusal" else "skill",
                title=title[:120],
                idea=idea,
                session_id=moment.session_id,
                anchor=moment.anchor,
                cwd=moment.cwd,
                said_at=moment.timestamp or None,
                source="mined",
            )
            for moment in self.moments[:EXCERPTS_EACH]
        ]

    def _is_noticed_in(self, known: CandidateRow) -> bool:
        return any(
            each.session_id == moment.session_id
            and (each.anchor in moment.anchor or moment.anchor in each.anchor)
            for each in known.evidence
            if each.anchor
            for moment in self.moments
        )


class _Gap(NamedTuple):
    row: GapRow
    # On earlier nights, and on all.
    before: set[str]
    sessions: int
    offers: list[_Offer]

    @property
    def is_now_recurring(self) -> bool:
        return self.row.kind != "win" and len(self.before) < RECURRING_SESSIONS <= self.sessions


def mine(learner: Learner, since: str | None) -> Mined:
    since = since or look_back(learner)
    cron = learner.settings.mine_cron
    answer = learner.ask("sessions.gaps", since=since, cron=cron, timeout=RUN_SECONDS / 4)
    for problem in answer.errors:
        learner.problems.warn("partly_mined", f"mining may have missed some: {problem.message}")
    listed = learner.ask("sessions.list", since=since).items
    sessions = [
        row
        for row in listed
        if OWN_PROMPT_MARK not in (row.title or "")
        and RUNTIMES[row.runtime].is_mined(row.lane, cron)
    ]
    reach = Reach(learner)
    starts = {row.session_id: row.cwd for row in listed}
    gaps = _with_earlier_nights(learner, reach, answer.items[:MOST_GAPS], starts)
    offers = [offer for gap in gaps for offer in gap.offers]
    lines = list(_within_the_caps(learner, _new_lines(learner, reach, offers)))
    seen = [entry for gap in gaps for entry in _seen(gap)]
    if not learner.dry_run:
        add_candidates(learner.home.path, [line for line, _ in lines], learner.problems)
        if seen:
            gap_log(learner.home.path).append(*seen)
    result = "would_note" if learner.dry_run else "noted"
    outcomes = {
        line.id: DreamOutcome(
            phase="mine", result=result, name=line.title, candidate=line.id, reason=offer.extent
        )
        for line, offer in lines
    }
    recurring = [
        DreamOutcome(
            phase="mine",
            result="recurring",
            name=gap.row.title,
            reason=_extent(gap.row, gap.sessions),
        )
        for gap in gaps
        if gap.is_now_recurring
    ]
    unstored = [line for line, _ in lines if learner.dry_run]
    return Mined(sessions, answer.items, [*outcomes.values(), *recurring[:MOST_EXCERPTS]], unstored)


def look_back(learner: Learner) -> str:
    """After a night that was slept through, it reaches back to the last run."""
    start = format_time(datetime.now(UTC) - timedelta(hours=learner.settings.lookback_hours))
    last = last_dream(learner.home.path, learner.problems)
    return min(start, last.started) if last else start


def _with_earlier_nights(
    learner: Learner, reach: Reach, rows: Sequence[GapRow], starts: Mapping[str, str | None]
) -> list[_Gap]:
    """`starts` has the folder in which each session started."""
    barred = learner.barred_sessions()
    # By gap and session, the digest of the project.
    earlier: dict[str, dict[str, str | None]] = {row.id: {} for row in rows}
    for entry in gap_log(learner.home.path).read(learner.problems):
        if entry.gap in earlier:
            earlier[entry.gap] |= dict.fromkeys(set(entry.sessions) - barred, entry.project)
    gaps = []
    for row in rows:
        before, moments = earlier[row.id], defaultdict(list)
        for moment in row.moments:
            cwd = starts.get(moment.session_id) or moment.cwd
            moments[reach.project(cwd)].append(replace(moment, cwd=cwd))
        sessions = max(len({*before, *(it.session_id for it in row.moments)}), row.sessions)
        offers = []
        for project, own in moments.items():
            here = {id for id, where in before.items() if where in (None, digest_of(project))}
            offers.append(_Offer(row, project, own, len(here.union(it.session_id for it in own))))
        if row.kind == "failure" and row.fix and all(it.sessions == 1 for it in offers):
            offers[0].is_widespread = sessions >= RECURRING_SESSIONS
        gaps.append(_Gap(row, set(before), sessions, offers))
    return sorted(gaps, key=lambda gap: (-gap.sessions, -gap.row.worth))


def _seen(gap: _Gap) -> Iterator[GapSeen]:
    recurring = gap.row.title if gap.is_now_recurring else None
    for offer in gap.offers:
        if new := tuple(it.session_id for it in offer.moments if it.session_id not in gap.before):
            project = digest_of(offer.project)
            yield GapSeen(gap=gap.row.id, sessions=new, recurring=recurring, project=project)
            recurring = None


def _new_lines(
    learner: Learner, reach: Reach, offers: Sequence[_Offer]
) -> Iterator[tuple[Candidate, _Offer]]:
    """Those of a lesson's own failure come first, so that the caps hide no recurrence."""
    offers = [it for it in offers if it.row.kind in _IDEAS and not _is_an_outage(it)]
    by_key: dict[str, list[_Offer]] = defaultdict(list)
    for offer in offers:
        for key in offer.keys:
            by_key[key].append(offer)
    for row in learner.candidates().as_stored() if offers else ():
        fault = signature_of(row.anchor)
        keys = (fault, _stem_of(row.id), *(it.session_id for it in row.evidence))
        for offer in {offer for key in keys for offer in by_key.get(key, ())}:
            offer.compare(row, fault, reach)
    for offer in offers:
        if not (own := offer.own):
            continue
        is_trouble = own.id in reach.lessons and offer.row.kind in ("failure", "refusal")
        if is_trouble or (own.status, own.source) == ("pending", "mined"):
            has = {each.session_id for each in own.evidence}
            lines = (it for it in offer.lines() if it.session_id not in has)
            yield from ((replace(line, id=own.id), offer) for line in lines)
    unknown = [it for it in offers if not (it.own or it.is_ruled_out)]
    for offer in _worth_a_call(learner, unknown):
        yield from ((line, offer) for line in offer.lines())


def _stem_of(id: str) -> str:
    """A mined candidate's id, without the part that names its project."""
    return "-".join(id.split("-")[:2])


def _is_an_outage(offer: _Offer) -> bool:
    best = offer.moments[0]
    return offer.row.kind == "failure" and not best.fix and bool(outage_in(best.anchor))


def _worth_a_call(learner: Learner, offers: Sequence[_Offer]) -> list[_Offer]:
    """What a review has read and passed over is worth another look only when it comes again."""
    alone = {
        offer: mark_of(offer.moments[0].timestamp, offer.moments[0].event_id)
        for offer in offers
        if _took_effort(offer.moments[0])
    }
    unread = set(alone.values())
    for review in review_log(learner.home.path).read(learner.problems) if unread else ():
        unread.difference_update(review.events)
    return [it for it in offers if it.sessions > 1 or it.is_widespread or alone.get(it) in unread]


def _took_effort(moment: Moment) -> bool:
    """A fix that is only edits is in the project's files already, with nothing to remember."""
    return moment.attempts >= ATTEMPTS_OF_AN_EFFORT and "ran `" in (moment.fix or "")


def _within_the_caps(
    learner: Learner, lines: Iterator[tuple[Candidate, _Offer]]
) -> Iterator[tuple[Candidate, _Offer]]:
    """They are counted in the journal, so that a second run does not reset them."""
    dusk, future = format_time(datetime.now(UTC) - NIGHT), horizon()
    noticed = noticed_log(learner.home.path).read(learner.problems)
    tonight = [it.line.id for it in noticed if dusk < it.at < future and it.line.source == "mined"]
    for line, offer in lines:
        if len(tonight) < MOST_EXCERPTS and len({*tonight, line.id}) <= MOST_CANDIDATES:
            tonight.append(line.id)
            yield line, offer


def _extent(row: GapRow, sessions: int) -> str:
    return f"{priority_of(sessions)}: {row.kind} in {counted(sessions, 'session')}"
