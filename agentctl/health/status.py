"""`status`: one row for an agent, from its journal and its newest transcripts."""

import time
from collections import Counter

from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.core.times import from_epoch
from agentctl.health.facts import Facts
from agentctl.health.faults import faults_of, last_turn
from agentctl.health.jobs import job_states
from agentctl.health.work import work_faults
from agentctl.model.budget import TUNE_TASKS, of_today
from agentctl.runtimes import RUNTIMES, runtimes_of
from agentctl.runtimes.needs import unmet_needs
from agentctl.store.journal.verdicts import latest_verdicts
from agentctl.verbs.health_rows import (
    MAX_NAMED,
    Budget,
    Contradiction,
    Funnel,
    Health,
    LessonCounts,
    RecurredLesson,
    SkillCounts,
    StatusRow,
    Waiting,
)
from agentctl.verbs.queries import Status

DAY = 86400
FUNNEL_DAYS = 30


def run(home: Home, query: Status, problems: Problems) -> list[StatusRow]:
    since = query.since or from_epoch(time.time() - FUNNEL_DAYS * DAY)
    return [status_of(Facts(home, problems, query.redact), since)]


def status_of(facts: Facts, since: str) -> StatusRow:
    jobs = tuple(job_states(facts))
    of_work, faults = work_faults(facts, jobs), faults_of(facts)
    statuses = facts.tally.statuses
    outcomes = Counter(str(row.outcome) for row in facts.outcomes)
    return StatusRow(
        agent=facts.home.agent,
        runtimes=[runtime.name for runtime in runtimes_of(facts.home)],
        health="broken" if faults or of_work else _health(facts),
        faults=faults,
        last_session=facts.last_session,
        last_turn=max(filter(None, (last_turn(facts, it) for it in facts.hooked)), default=None),
        last_review=max(facts.review_times, default=None),
        last_dream=max((it.at for it in facts.dreams if not it.narrowed), default=None),
        since=since,
        funnel=_funnel(facts, since),
        skills=SkillCounts(**Counter(str(row.state or "handwritten") for row in facts.skills)),
        pending=statuses["pending"],
        waiting=Waiting(
            staged=statuses["staged"],
            needs_review=statuses["needs_review"],
            since=min((at for at, _ in facts.waiting), default=None),
        ),
        budget=_budget(facts),
        last_error=next(reversed(facts.errors_since(since)), None),
        paused=facts.pause,
        lessons=None if facts.bad_settings else LessonCounts(**outcomes),
        recurred=_recurred(facts),
        contradicted=_contradicted(facts),
        turns_left=_turns_left(facts),
        work_faults=tuple(of_work),
        jobs=jobs,
    )


def _turns_left(facts: Facts) -> int:
    # A night that failed may not have got as far as counting.
    nights = (it for it in reversed(facts.dreams) if not it.narrowed)
    counted = (it for it in nights if it.turns_left or it.status != "failed")
    return next((it.turns_left for it in counted), 0)


def _recurred(facts: Facts) -> tuple[RecurredLesson, ...]:
    rows = sorted(
        (it for it in facts.outcomes if it.repeats), key=lambda it: (-it.repeats, it.name)
    )
    return tuple(
        RecurredLesson(name=it.name, repeats=it.repeats, sessions=it.sessions)
        for it in rows[:MAX_NAMED]
    )


def _contradicted(facts: Facts) -> tuple[Contradiction, ...]:
    pairs = sorted((row.name, id) for row in facts.outcomes for id in row.contradicted_by)
    if not (ids := {id for _, id in pairs}):
        return ()
    drafts = latest_verdicts(
        facts.home.path, facts.problems, lambda it: it.candidate in ids and it.proposal
    )
    return tuple(
        Contradiction(name=name, candidate=id, has_draft=id in drafts) for name, id in pairs
    )


def _health(facts: Facts) -> Health:
    # A client of 0.1.0 would refuse a new word.
    if facts.pause:
        return "off"
    if not (facts.hooked and facts.has_budget):
        return "off"
    runtimes = (RUNTIMES[name] for name in facts.hooked if name in RUNTIMES)
    if any(list(unmet_needs(facts.home.agent, it, facts.settings)) for it in runtimes):
        return "off"
    return "ok" if (facts.last_session or "") > from_epoch(time.time() - DAY) else "idle"


def _funnel(facts: Facts, since: str) -> Funnel:
    lessons = [change for change in facts.lessons if change.at >= since]
    last_used = {(row.runtime, row.name): row.last_used or "" for row in facts.skills}
    return Funnel(
        reviews=sum(time >= since for time in facts.review_times),
        candidates=sum(time >= since for time in facts.tally.times),
        composed=len(lessons),
        used_again=sum(
            it.kind == "skill" and last_used.get((it.runtime, it.name), "") > it.at
            for it in lessons
        ),
    )


def _budget(facts: Facts) -> Budget:
    today = of_today(facts.calls)
    return Budget(
        calls=sum(call.task not in TUNE_TASKS for call in today),
        daily_calls=facts.settings.daily_calls,
        tokens=sum(call.tokens for call in today),
        daily_tokens=facts.settings.daily_tokens,
    )
