"""From the gaps in recent history to candidates and recurring issues. It calls no model."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from agentctl.core.figures import counted
from agentctl.core.signature import signature_of
from agentctl.core.times import format_time, horizon, now
from agentctl.core.words import wording_of
from agentctl.learn.inbox import add_candidates
from agentctl.learn.learner import NIGHT, RUN_SECONDS, Learner
from agentctl.runtimes import RUNTIMES
from agentctl.search.own_traces import OWN_PROMPT_MARK
from agentctl.store.candidates import Candidate, noticed_log
from agentctl.store.journal.diary import DreamOutcome, GapSeen, gap_log, last_dream
from agentctl.store.journal.reviews import mark_of, review_log
from agentctl.verbs.gaps import WORTH_OF_A_LESSON, priority_of
from agentctl.verbs.gaps.phrases import outage_in
from agentctl.verbs.rows import CandidateRow, GapRow, Moment, SessionRow

RECURRING_SESSIONS = 3
MOST_EXCERPTS = 50
MOST_CANDIDATES = 10
EXCERPTS_EACH = 5
MOST_GAPS = 500

_IDEAS = {
    "failure": "This failed",
    "correction": "The person corrected the agent in these words",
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


class _Gap(NamedTuple):
    row: GapRow
    # On earlier nights, and on all.
    before: set[str]
    sessions: int


def mine(learner: Learner, since: str | None) -> Mined:
    since = since or _look_back(learner)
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
    gaps = _with_earlier_nights(learner, answer.items[:MOST_GAPS])
    lines = list(_candidates(learner, gaps))
    seen = [entry for entry in map(_seen, gaps) if entry.sessions]
    if not learner.dry_run:
        add_candidates(learner.home.path, [line for line, _ in lines], learner.problems)
        if seen:
            gap_log(learner.home.path).append(*seen)
    result = "would_note" if learner.dry_run else "noted"
    outcomes = {
        line.id: DreamOutcome(
            phase="mine", result=result, name=line.title, candidate=line.id, reason=_extent(gap)
        )
        for line, gap in lines
    }
    recurring = [
        DreamOutcome(phase="mine", result="recurring", name=gap.row.title, reason=_extent(gap))
        for gap in gaps
        if _seen(gap).recurring
    ]
    unstored = [line for line, _ in lines if learner.dry_run]
    return Mined(sessions, answer.items, [*outcomes.values(), *recurring[:MOST_EXCERPTS]], unstored)


def _look_back(learner: Learner) -> str:
    """After a night that was slept through, it reaches back to the last run."""
    start = format_time(datetime.now(UTC) - timedelta(hours=learner.settings.lookback_hours))
    last = last_dream(learner.home.path, learner.problems)
    return min(start, last.started) if last else start


def _with_earlier_nights(learner: Learner, rows: Sequence[GapRow]) -> list[_Gap]:
    withdrawn = learner.barred_sessions()
    earlier: dict[str, set[str]] = {row.id: set() for row in rows}
    for entry in gap_log(learner.home.path).read(learner.problems):
        if entry.gap in earlier:
            earlier[entry.gap].update(set(entry.sessions) - withdrawn)
    gaps = []
    for row in rows:
        sessions = earlier[row.id].union(each.session_id for each in row.moments)
        gaps.append(_Gap(row, earlier[row.id], max(len(sessions), row.sessions)))
    return sorted(gaps, key=lambda gap: (-gap.sessions, -gap.row.worth))


def _seen(gap: _Gap) -> GapSeen:
    is_now_recurring = len(gap.before) < RECURRING_SESSIONS <= gap.sessions
    return GapSeen(
        gap=gap.row.id,
        sessions=tuple(it.session_id for it in gap.row.moments if it.session_id not in gap.before),
        recurring=gap.row.title if is_now_recurring and gap.row.kind != "win" else None,
    )


def _candidates(learner: Learner, gaps: Sequence[_Gap]) -> Iterator[tuple[Candidate, _Gap]]:
    """The caps are counted in the journal, so that a second run does not reset them."""
    home, problems = learner.home.path, learner.problems
    dusk = format_time(datetime.now(UTC) - NIGHT)
    noticed = noticed_log(home).read(problems)
    tonight = [
        it.line.id for it in noticed if dusk < it.at < horizon() and it.line.source == "mined"
    ]
    marks = {mark_of(it.timestamp, it.event_id) for gap in gaps for it in gap.row.moments[:1]}
    reviews = review_log(home).read(problems) if marks else ()
    reviewed = {mark for review in reviews for mark in marks.intersection(review.events)}
    offers = [
        (gap, [_line(gap, moment) for moment in gap.row.moments[:EXCERPTS_EACH]])
        for gap in gaps
        if gap.row.kind != "failure" or gap.row.fix or not outage_in(gap.row.moments[0].anchor)
        if gap.sessions != 1 or _teaches_alone(gap, reviewed)
    ]
    own: dict[str, CandidateRow] = {}
    ruled_out: set[str] = set()
    for row in learner.candidates().as_stored() if offers else ():
        for _, lines in offers:
            if row.id == (id := lines[0].id):
                own[id] = row
            elif id not in own and id not in ruled_out and _rules_out(row, lines):
                ruled_out.add(id)
    for gap, lines in offers:
        for line in _new(lines, own.get(lines[0].id), lines[0].id in ruled_out):
            if len(tonight) < MOST_EXCERPTS and len({*tonight, line.id}) <= MOST_CANDIDATES:
                tonight.append(line.id)
                yield line, gap


def _teaches_alone(gap: _Gap, reviewed: set[str]) -> bool:
    """What a review has read and passed over is worth another look only when it comes again."""
    row, moment = gap.row, gap.row.moments[0]
    return (
        row.worth >= WORTH_OF_A_LESSON
        and mark_of(moment.timestamp, moment.event_id) not in reviewed
    )


def _new(lines: list[Candidate], own: CandidateRow | None, is_ruled_out: bool) -> list[Candidate]:
    if own:
        has = {each.session_id for each in own.evidence}
        return [it for it in lines if own.status == "pending" and it.session_id not in has]
    return [] if is_ruled_out else lines


def _rules_out(row: CandidateRow, lines: Sequence[Candidate]) -> bool:
    is_noticed = any(
        each.session_id == line.session_id
        and (each.anchor in line.anchor or line.anchor in each.anchor)
        for each in row.evidence
        if each.anchor
        for line in lines
    )
    is_refused = row.status in ("rejected", "withdrawn") and _is_same_idea(lines[0], row)
    # A failure that taught nothing is worth another look once it has a fix.
    return (is_noticed or is_refused) and row.id != lines[0].id.removesuffix("f")


def _is_same_idea(line: Candidate, known: CandidateRow) -> bool:
    """0.1.0 named a gap for a command's first word, so its id and title may be other than ours."""
    is_same_fault = known.source == "mined" and signature_of(line.anchor) == signature_of(
        known.anchor
    )
    is_same_text = line.anchor == known.anchor or wording_of(line.title) == wording_of(known.title)
    return (is_same_fault and line.kind == known.kind == "skill") or is_same_text


def _line(gap: _Gap, moment: Moment) -> Candidate:
    row = gap.row
    is_fixed = row.kind == "failure" and bool(row.fix)
    idea = f"{_IDEAS[row.kind]} ({_extent(gap)}): {row.title}"
    if row.fix and row.kind == "refusal":
        idea += "\nThis holds only in unattended runs, where nobody is there to approve the call."
    elif row.fix:
        idea += f"\nThe agent then {row.fix}."
    return Candidate(
        id=f"c-{row.id.removeprefix('g-')}{'f' * is_fixed}",
        created_at=now(),
        runtime=row.runtime,
        kind="memory" if row.kind in ("correction", "refusal") else "skill",
        title=row.title[:120],
        idea=idea,
        session_id=moment.session_id,
        anchor=moment.anchor,
        cwd=moment.cwd,
        source="mined",
    )


def _extent(gap: _Gap) -> str:
    return f"{priority_of(gap.sessions)}: {gap.row.kind} in {counted(gap.sessions, 'session')}"
