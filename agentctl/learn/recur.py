"""Sending a lesson back to the composer when its trouble has come back. It calls no model."""

from collections.abc import Iterator, Mapping
from contextlib import nullcontext

from agentctl.core.figures import counted
from agentctl.core.times import horizon
from agentctl.learn.learner import Learner
from agentctl.learn.lessons.learned import Learned
from agentctl.learn.lessons.transaction import writing
from agentctl.store.journal.diary import DreamOutcome
from agentctl.store.journal.verdicts import LessonName, Verdict, verdict_log
from agentctl.verbs.recurrence import Life, Recurred, lives, recurrences
from agentctl.verbs.rows import CandidateRow

_SETTLED = ("composed", "covered")


def recur(learner: Learner) -> Iterator[DreamOutcome]:
    """One candidate of each such lesson becomes pending again, and names the lesson."""
    home, problems = learner.home.path, learner.problems
    with nullcontext() if learner.dry_run else writing(home, problems):
        verdicts = list(_reopenings(learner))
        if verdicts and not learner.dry_run:
            verdict_log(home).append(*(verdict for _, verdict in verdicts))
    result = "would_reopen" if learner.dry_run else "reopened"
    for name, verdict in verdicts:
        yield DreamOutcome(
            phase="recur",
            result=result,
            name=name.name,
            candidate=verdict.candidate,
            reason=verdict.reason,
        )


def _reopenings(learner: Learner) -> Iterator[tuple[LessonName, Verdict]]:
    home, problems = learner.home.path, learner.problems
    if not (written := lives(home, problems)):
        return
    usable = {LessonName(*key): it for key, it in Learned(learner).usable().items()}
    lessons = {name: life for name, life in written.items() if name in usable and not life.ended}
    for name, life in lessons.items():
        # The journal has no scope from 0.1.0, and knows of no move.
        life.project = usable[name].project
    barred = learner.barred_sessions()
    recurred = recurrences(home, lessons, problems, barred)
    linked = {id for life in lessons.values() for id in life.candidates | life.overruled}
    rows = {
        it.id: it for it in learner.screened(learner.candidates().rows(ids=linked, redacts=False))
    }
    # When each lesson was last sent back. What was said before that has had its turn.
    sent_back: dict[LessonName, str] = {}
    future = horizon()
    for verdict in verdict_log(home).read(problems):
        if verdict.covered_by and verdict.status == "pending" and verdict.at < future:
            sent_back[verdict.covered_by] = verdict.at
    for name, life in lessons.items():
        own = {id: rows[id] for id in life.candidates | life.overruled if id in rows}
        if any(row.status == "pending" for row in own.values()):
            continue
        since = sent_back.get(name, "")
        found = _gone_back_to(life, own, since, barred) or _came_back(
            recurred.get(name), own, since
        )
        if found:
            id, reason = found
            yield name, Verdict(candidate=id, status="pending", reason=reason, covered_by=name)


def _came_back(
    recurred: Recurred | None, rows: Mapping[str, CandidateRow], since: str
) -> tuple[str, str] | None:
    again = [it for it in (recurred.present if recurred else ()) if it.candidate in rows]
    # One that waits for a person stays with them.
    if any(rows[it.candidate].status in ("staged", "needs_review") for it in again):
        return None
    fresh = [it for it in again if it.said_at > since and rows[it.candidate].status in _SETTLED]
    if not fresh:
        return None
    sessions = counted(len({it.session_id for it in again}), "session")
    return fresh[-1].candidate, f"it came up again in {sessions} after its lesson went live"


def _gone_back_to(
    life: Life, rows: Mapping[str, CandidateRow], since: str, barred: set[str]
) -> tuple[str, str] | None:
    """A rule that the lesson has left behind, and that was said later than what replaced it.

    That may be before the replacement went live, as when both were said on one day.
    """
    after = life.kept.said_at or life.live_since
    # A verdict from before the present version was no answer to it.
    after = max(after, since) if since > life.live_since else after
    future = horizon()
    said = [
        (each.said_at, id)
        for id in life.overruled & rows.keys()
        if rows[id].status != "withdrawn"
        for each in rows[id].evidence
        if each.said_at and after < each.said_at < future and each.session_id not in barred
    ]
    return (max(said)[1], "it was said again after its lesson had been changed") if said else None
