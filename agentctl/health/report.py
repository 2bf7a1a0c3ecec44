"""`report`: one agent's history, summed where it lies, so that little has to travel."""

import re
import time
from collections import Counter, defaultdict
from operator import attrgetter
from pathlib import Path

from msgspec.structs import asdict

from agentctl.core.events import Cause, Lane
from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.core.signature import signature_of
from agentctl.core.times import from_epoch, recorded_time
from agentctl.health.facts import Facts
from agentctl.health.report_work import job_histories, work_spend
from agentctl.health.status import DAY, status_of
from agentctl.model.budget import REVIEW_TASK, THINK_TASKS, TUNE_TASKS
from agentctl.store.journal.skill_states import mark_log
from agentctl.store.journal.spend import SpentCall, spend_log
from agentctl.store.withdrawn import HIDDEN
from agentctl.verbs import perms, thinking
from agentctl.verbs.lesson_rows import by_concern
from agentctl.verbs.queries import Perms, Report
from agentctl.verbs.report_rows import (
    MAX_LISTED,
    MAX_RUNS,
    MAX_SKILLS,
    Day,
    ErrorGroup,
    LaneCount,
    Milestone,
    Purpose,
    ReportRow,
    SkillLife,
    Spend,
    WaitingIdea,
)
from agentctl.verbs.rows import CandidateRow, Refusal
from agentctl.verbs.run_rows import ThinkTreeRow

REPORT_DAYS = 120
Key = tuple[str, str]


def run(home: Home, query: Report, problems: Problems) -> list[ReportRow]:
    since = query.since or from_epoch((time.time() // DAY - REPORT_DAYS + 1) * DAY)
    facts = Facts(home, problems, query.redact, is_thorough=True)
    status, lives = status_of(facts, since), skill_histories(facts)
    # Each call is journaled twice, and its last line counts.
    calls = [*{it.id: it for it in spend_log(home.path).read(problems) if it.at >= since}.values()]
    runs = [run for run in facts.thinking if run.started >= since and run.status != "declined"]
    trees = []
    for run in [it for it in runs if it.session_id not in facts.withdrawn.sessions][:MAX_RUNS]:
        with problems.reading(run.path):
            trees.append(thinking.row_of(home.agent, Path(run.path), ThinkTreeRow, query.redact))
    waiting = [
        WaitingIdea(id=row.id, title=row.title, status=row.status, reason=row.reason, since=at)
        for at, row in facts.waiting
    ]
    errors = _errors(facts, since)
    job_runs = job_histories(facts, status.jobs, since)
    # Last, as these alone read every transcript, and a time-out then costs nothing else.
    spent, refusals = work_spend(facts, since), _refusals(facts, since)
    lanes = Counter[tuple[Lane, Cause]]()
    for it in refusals:
        lanes[it.lane, it.cause] += it.count
    row = ReportRow(
        agent=home.agent,
        status=status,
        days=_days(facts, since, calls, lives),
        spend=_spend(calls),
        skills=lives[:MAX_SKILLS],
        waiting=sorted(waiting, key=attrgetter("since"))[:MAX_LISTED],
        lanes=[LaneCount(lane=lane, cause=cause, count=n) for (lane, cause), n in lanes.items()],
        refusals=sorted(refusals, key=attrgetter("count"), reverse=True)[:MAX_LISTED],
        runs=len(runs),
        trees=trees,
        errors=errors,
        lessons=tuple(sorted(facts.outcomes, key=by_concern)[:MAX_SKILLS]),
        work_spend=spent,
        job_runs=tuple(job_runs),
    )
    return [row]


def _days(facts: Facts, since: str, calls: list[SpentCall], lives: list[SkillLife]) -> list[Day]:
    days: dict[str, Day] = {}

    def day(at: str) -> Day:
        """One from before `since` is counted in nothing."""
        new = Day(date=at[:10])
        return days.setdefault(new.date, new) if at >= since else new

    for reviewed in facts.review_times:
        day(reviewed).reviews += 1
    for noticed in facts.tally.times:
        day(noticed).candidates += 1
    for lesson in facts.lessons:
        day(lesson.at).composed += 1
    for life in lives:
        for at in {at[:10]: at for at in life.used_at}.values():
            day(at).used += 1
    for call in calls:
        tokens, purpose = day(call.at).tokens, _purpose_of(call)
        tokens[purpose] = tokens.get(purpose, 0) + call.tokens
    return sorted(days.values(), key=attrgetter("date"))


def _purpose_of(call: SpentCall) -> Purpose:
    if call.task == REVIEW_TASK:
        return "review"
    return "tune" if call.task in TUNE_TASKS else "think" if call.task in THINK_TASKS else "dream"


def _spend(calls: list[SpentCall]) -> list[Spend]:
    groups: dict[tuple[Purpose, str | None], Spend] = {}
    for call in calls:
        purpose = _purpose_of(call)
        spend = groups.setdefault((purpose, call.model), Spend(purpose=purpose, model=call.model))
        spend.calls += 1
        spend.failed += call.phase == "failed"
        spend.tokens += call.tokens
    return list(groups.values())


def cause_of(message: str) -> str:
    """Without paths, numbers and ids, but with an HTTP status: 401 and 429 are not one cause."""
    return " ".join(
        [signature_of(message), *re.findall(r"(?<!\S)[45]\d\d(?![^\s:,])", message)[:1]]
    )


def _errors(facts: Facts, since: str) -> list[ErrorGroup]:
    groups: dict[tuple[str, ...], ErrorGroup] = {}
    for error in facts.errors_since(since):
        key = (error.type, error.source, cause_of(error.message))
        groups[key] = ErrorGroup(
            **asdict(error), count=groups[key].count + 1 if key in groups else 1
        )
    return sorted(groups.values(), key=attrgetter("count"), reverse=True)[:MAX_LISTED]


def _refusals(facts: Facts, since: str) -> list[Refusal]:
    rows = perms.run(facts.home, Perms(since=since, redact=facts.redacts), facts.problems)
    return [row for row in rows if isinstance(row, Refusal)]


def skill_histories(facts: Facts) -> list[SkillLife]:
    """The one that changed or was used last comes first."""
    shown, origins = facts.shown, _origins(facts)
    milestones, used_at = _journaled(facts)
    # A live skill comes after an archived one of its name, and takes its place.
    learned = {(row.runtime, row.name): row for row in facts.skills if row.created_by}
    sessions = {
        (change.runtime, kept.name): kept.sessions
        for change in facts.changes
        for kept in change.kept
        if kept.version and change.kind == "skill"
    }
    lives = []
    for key, row in learned.items():
        if ("skill", *key) in facts.withdrawn.lessons:
            continue
        steps = milestones[key] or [Milestone(at=row.modified, what="create")]
        if origin := origins.get(key):
            at = recorded_time(origin.created_at) or origin.created_at
            steps.append(Milestone(at=at, what="noticed", reason=origin.title))
        # One that was archived before the withdrawal still has the text that it had then.
        is_withdrawn = bool(facts.withdrawn.among(sessions.get(key, ())))
        life = SkillLife(
            name=shown(row.name),
            runtime=row.runtime,
            description=HIDDEN if is_withdrawn else row.description and shown(row.description),
            state=row.state or "edited",
            session_id=origin.session_id if origin else None,
            anchor=origin.anchor if origin else None,
            milestones=sorted(steps, key=attrgetter("at")),
            uses=row.uses or 0,
            used_at=sorted(used_at[key].union([row.last_used] if row.last_used else [])),
        )
        lives.append(life)
    return sorted(lives, key=lambda it: max([it.milestones[-1].at, *it.used_at]), reverse=True)


def _origins(facts: Facts) -> dict[Key, CandidateRow]:
    ids = {verdict.candidate for change in facts.lessons for verdict in change.verdicts}
    candidates = {row.id: row for row in facts.candidates.rows(ids=ids, redacts=facts.redacts)}
    return {
        (change.runtime, change.name): candidates[verdict.candidate]
        for change in facts.lessons
        if change.kind == "skill"
        for verdict in change.verdicts[:1]
        if verdict.candidate in candidates
    }


def _journaled(facts: Facts) -> tuple[dict[Key, list[Milestone]], dict[Key, set[str]]]:
    milestones: dict[Key, list[Milestone]] = defaultdict(list)
    used_at: dict[Key, set[str]] = defaultdict(set)
    for change in (it for it in facts.changes if it.kind == "skill"):
        if change.of_a_person:
            continue
        is_withdrawn = any(facts.withdrawn.among(it.sessions) for it in change.kept)
        reason = HIDDEN if is_withdrawn else facts.shown(facts.withdrawn.text(change.reason))
        # A merge also takes out the skills that it replaces.
        steps = {it.name: change.action if it.version else "archive" for it in change.kept}
        for name, what in {change.name: change.action, **steps}.items():
            step = Milestone(at=change.at, what=what, reason=reason)
            milestones[change.runtime, name].append(step)
    for mark in mark_log(facts.home.path).read(facts.problems):
        if mark.mark == "used":
            used_at[mark.runtime, mark.name].add(mark.last_used)
        else:
            milestones[mark.runtime, mark.name].append(Milestone(at=mark.at, what=mark.mark))
    return milestones, used_at
