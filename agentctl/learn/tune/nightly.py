"""The dream-cycle's tuning phase: the gate for compose's updates, then the ledger's tuning."""

from collections.abc import Iterator
from contextlib import nullcontext, suppress
from datetime import UTC, datetime
from functools import cache, partial

from agentctl.core.times import format_time, horizon
from agentctl.learn.compose.asking import CannotAnswer, asking, would_ask
from agentctl.learn.learner import NIGHT, Learner
from agentctl.learn.lessons.learned import Key, Learned, Lesson
from agentctl.learn.lessons.policy import shared_candidates
from agentctl.learn.tune.cost import cost_of
from agentctl.learn.tune.gate import LEAST_HELD_OUT, REPLAYS
from agentctl.learn.tune.replay import judge_prompt, replay_prompt
from agentctl.learn.tune.task_sets import Split, all_tasks, tasks_for
from agentctl.learn.tune.trial import (
    REASONS,
    Tried,
    as_it_stands,
    gate_update,
    split_for,
    tune,
)
from agentctl.model.budget import TUNE_TASKS, ModelUnavailable, Spend, check_room_to_tune
from agentctl.store.journal.diary import DreamOutcome
from agentctl.store.journal.verdicts import Proposal, Verdict, latest_verdicts, trial_log


def tune_nightly(learner: Learner) -> Iterator[DreamOutcome]:
    """On its own clock and budget, and with at most one trial a night for each skill or memory."""
    home, problems = learner.home.path, learner.problems
    last_tried = {
        (it.kind, it.runtime, it.name): it.at
        for it in trial_log(home).read(problems)
        if not it.path and (it.calls or it.result != "unverified")
    }
    dusk = format_time(datetime.now(UTC) - NIGHT)
    updates = [
        (verdict, edit)
        for verdict in latest_verdicts(home, problems, lambda it: it.status == "staged").values()
        if (edit := verdict.proposal) and edit.action == "update" and not edit.path
    ]
    # Another agent's text waits for a person, so the gate may neither adopt nor reject it.
    shared = shared_candidates(learner) if updates else {}
    updates = [(verdict, edit) for verdict, edit in updates if verdict.candidate not in shared]
    if not (updates or learner.settings.tune_nightly):
        return

    def waiting_on(lesson: Lesson) -> list[tuple[Verdict, Proposal]]:
        """One that was written against an older version can never be adopted."""
        return [
            (verdict, edit)
            for verdict, edit in updates
            if Key(edit.kind, edit.runtime, edit.name) == lesson.key
            and edit.based_on == {edit.name: lesson.version}
        ]

    tasks = cache(partial(all_tasks, learner))
    with nullcontext() if learner.dry_run else learner.for_tuning():
        lessons = [it for it in Learned(learner).usable().values() if not it.is_edited]
        lessons.sort(key=lambda it: (not waiting_on(it), last_tried.get(it.key, "")))
        for lesson in lessons:
            waiting = waiting_on(lesson)
            # The tasks are from before a person changed their mind, and would fail the change.
            ungated = (it for it, edit in waiting if not (edit.scores or it.contradicts))
            staged = next(ungated, None)
            is_due = staged if waiting else learner.settings.tune_nightly
            if is_due and not dusk <= last_tried.get(lesson.key, "") < horizon():
                folder = learner.folder_of(lesson.key.runtime, (), lesson.path)
                others = learner.sessions_outside(folder)
                own = [task for task in tasks() if others.isdisjoint(task.sessions)]
                sides = split_for(learner, lesson, tasks_for(lesson, own))
                attempt = _foreseen if learner.dry_run else _attempted
                with learner.within(folder):
                    yield from attempt(learner, lesson, _unseen(lesson, sides, staged), staged)


def _attempted(
    learner: Learner, lesson: Lesson, sides: Split, staged: Verdict | None
) -> Iterator[DreamOutcome]:
    with suppress(CannotAnswer), asking(learner, lesson.key.runtime):
        if tried := _tried(learner, lesson, sides, staged):
            yield _outcome(tried)
            if tried.error:
                raise tried.error


def _unseen(lesson: Lesson, sides: Split, staged: Verdict | None) -> Split:
    """An edit's author has read some sessions, so their tasks are not held out from it."""
    if not (staged and staged.proposal):
        return sides
    read = set(staged.proposal.sessions) - set(lesson.sessions)
    return Split([], [task for task in sides.held_out if read.isdisjoint(task.sessions)])


def _cost(learner: Learner, lesson: Lesson, sides: Split, staged: Verdict | None) -> Spend:
    given = staged.proposal if staged else None
    return cost_of(sides, as_it_stands(learner, lesson), learner.settings.preferences, given)


def _has_room(learner: Learner, lesson: Lesson, needed: Spend) -> bool:
    try:
        check_room_to_tune(learner.home.path, learner.settings, needed, learner.problems)
    except ModelUnavailable as error:
        learner.problems.warn(error.code, f"{lesson.key.name} was not tuned: {error.message}")
        return False
    return True


def _foreseen(
    learner: Learner, lesson: Lesson, sides: Split, staged: Verdict | None
) -> Iterator[DreamOutcome]:
    """Where the edit is yet to be found, the old text stands in for it."""
    planned = sum(it.calls for it in learner.planned if it.task in TUNE_TASKS)
    calls, tokens = _cost(learner, lesson, sides, staged)
    needed = Spend(planned + calls, tokens + sum(it.tokens for it in learner.planned))
    if len(sides.held_out) < LEAST_HELD_OUT or not _has_room(learner, lesson, needed):
        return
    old, runtime = as_it_stands(learner, lesson), lesson.key.runtime
    texts = [old, (staged and staged.proposal) or old] * REPLAYS
    runs = [(old, task) for task in sides.training]
    runs += [(text, task) for text in texts for task in sides.held_out]
    would_ask(learner, runtime, "replay", (replay_prompt(*run) for run in runs))
    judged = (task for _, task in runs if task.judge.kind == "rubric")
    would_ask(learner, runtime, "judge", (judge_prompt(task, "") for task in judged))
    reason = f"up to {calls} model calls"
    yield DreamOutcome(phase="tune", result="would_tune", name=lesson.key.name, reason=reason)


def _tried(learner: Learner, lesson: Lesson, sides: Split, staged: Verdict | None) -> Tried | None:
    """No call is spent where nothing could pass."""
    if len(sides.held_out) < LEAST_HELD_OUT:
        is_news = staged and sides.held_out and staged.reason != REASONS["unverified"]
        return gate_update(learner, lesson, Split([], []), staged) if staged and is_news else None
    if not _has_room(learner, lesson, _cost(learner, lesson, sides, staged)):
        return None
    return gate_update(learner, lesson, sides, staged) if staged else tune(learner, lesson, sides)


def _outcome(tried: Tried) -> DreamOutcome:
    trial = tried.trial
    return DreamOutcome(
        phase="tune",
        result=trial.status or trial.result,
        name=trial.name,
        candidate=trial.candidate,
        reason=trial.reason,
    )
