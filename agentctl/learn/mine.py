"""From the gaps in recent history to candidates and recurring issues. It calls no model."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from msgspec.structs import asdict, replace

from agentctl.core.signature import digest_of, signature_of
from agentctl.core.times import format_time, horizon
from agentctl.learn.inbox import add_candidates
from agentctl.learn.learner import NIGHT, RUN_SECONDS, Learner
from agentctl.learn.mined_gap import IDEAS, Offer, extent_of, stem_of
from agentctl.learn.review.noting import Reach
from agentctl.runtimes import RUNTIMES
from agentctl.search.own_traces import OWN_PROMPT_MARK
from agentctl.store.candidates import Candidate, noticed_log
from agentctl.store.journal.diary import DreamOutcome, GapSeen, diary, gap_log, last_dream
from agentctl.store.journal.reviews import mark_of, review_log
from agentctl.verbs.gaps.phrases import outage_in
from agentctl.verbs.rows import GapRow, Moment, SessionRow

RECURRING_SESSIONS = 3
# So many failed runs before one worked make a failure worth a call, even in one session.
ATTEMPTS_OF_AN_EFFORT = 3
MOST_EXCERPTS = 50
MOST_CANDIDATES = 10
MOST_GAPS = 500


class Mined(NamedTuple):
    # Those of the look-back that were mined, newest first.
    sessions: Sequence[SessionRow] = ()
    gaps: Sequence[GapRow] = ()
    outcomes: Sequence[DreamOutcome] = ()
    # What a dry run would have added.
    unstored: Sequence[Candidate] = ()


class _Gap(NamedTuple):
    row: GapRow
    # On earlier nights, and on all.
    before: set[str]
    sessions: int
    offers: list[Offer]

    @property
    def is_now_recurring(self) -> bool:
        return self.row.kind != "win" and len(self.before) < RECURRING_SESSIONS <= self.sessions


def mine(learner: Learner, since: str | None) -> Mined:
    since = since or look_back(learner)
    if learner.narrowing.is_late(since):
        return Mined()
    cron = learner.settings.mine_cron
    window = {"since": since, **asdict(learner.narrowing)}
    answer = learner.ask("sessions.gaps", **window, cron=cron, timeout=RUN_SECONDS / 4)
    for problem in answer.errors:
        learner.problems.warn("partly_mined", f"mining may have missed some: {problem.message}")
    listed = learner.ask("sessions.list", **window).items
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
            reason=extent_of(gap.row, gap.sessions),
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
            offers.append(Offer(row, project, own, len(here.union(it.session_id for it in own))))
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
    learner: Learner, reach: Reach, offers: Sequence[Offer]
) -> Iterator[tuple[Candidate, Offer]]:
    """Those of a lesson's own failure come first, so that the caps hide no recurrence."""
    offers = [it for it in offers if it.row.kind in IDEAS and not _is_an_outage(it)]
    by_key: dict[str, list[Offer]] = defaultdict(list)
    for offer in offers:
        for key in offer.keys:
            by_key[key].append(offer)
    for row in learner.candidates().as_stored() if offers else ():
        fault = signature_of(row.anchor)
        keys = (fault, stem_of(row.id), *(it.session_id for it in row.evidence))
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


def _is_an_outage(offer: Offer) -> bool:
    best = offer.moments[0]
    return offer.row.kind == "failure" and not best.fix and bool(outage_in(best.anchor))


def _worth_a_call(learner: Learner, offers: Sequence[Offer]) -> list[Offer]:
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
    learner: Learner, lines: Iterator[tuple[Candidate, Offer]]
) -> Iterator[tuple[Candidate, Offer]]:
    """They are counted in the journal, so that a second run does not reset them.

    A whole night has its own, whatever narrowed runs took: the next will not look back so far.
    """
    dusk, future = format_time(datetime.now(UTC) - NIGHT), horizon()
    noticed = noticed_log(learner.home.path).read(learner.problems)
    runs = () if learner.narrowing else diary(learner.home.path).read(learner.problems)
    apart = [(it.started, it.at) for it in runs if it.narrowed and it.at > dusk]
    tonight = [
        it.line.id
        for it in noticed
        if dusk < it.at < future
        and it.line.source == "mined"
        and not any(start <= it.at <= end for start, end in apart)
    ]
    for line, offer in lines:
        if len(tonight) < MOST_EXCERPTS and len({*tonight, line.id}) <= MOST_CANDIDATES:
            tonight.append(line.id)
            yield line, offer
