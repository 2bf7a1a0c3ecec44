"""The dream-cycle's tuning phase: the gate for compose's updates, then the ledger's tuning."""

from collections.abc import Iterator
from datetime import UTC, datetime
from functools import cache, partial

from agentctl.core.times import format_time
from agentctl.learn.learner import NIGHT, Learner
from agentctl.learn.lessons.learned import Key, Learned, Lesson
from agentctl.learn.tune.gate import LEAST_HELD_OUT
from agentctl.learn.tune.task_sets import Split, all_tasks, tasks_for
from agentctl.learn.tune.trial import REASONS, Tried, gate_update, most_calls, split_for, tune
from agentctl.model.budget import ModelUnavailable, check_room_to_tune
from agentctl.store.journal.diary import DreamOutcome
from agentctl.store.journal.verdicts import Proposal, Verdict, latest_verdicts, trial_log


def tune_nightly(learner: Learner) -> Iterator[DreamOutcome]:
    """On its own clock and budget, and with at most one trial a night for each skill or memory."""
    if learner.dry_run:
        return
    home, problems = learner.home.path, learner.problems
    last_tried = {
        (it.kind, it.runtime, it.name): it.at
        for it in trial_log(home).read(problems)
        if it.calls or it.result != "unverified"
    }
    dusk = format_time(datetime.now(UTC) - NIGHT)
    updates = [
        (verdict, edit)
        for verdict in latest_verdicts(home, problems).values()
        if verdict.status == "staged" and (edit := verdict.proposal) and edit.action == "update"
    ]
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
    with learner.for_tuning():
        lessons = [it for it in Learned(learner).live.values() if not it.is_edited]
        lessons.sort(key=lambda it: (not waiting_on(it), last_tried.get(it.key, "")))
        for lesson in lessons:
            waiting = waiting_on(lesson)
            staged = next((verdict for verdict, edit in waiting if not edit.scores), None)
            is_due = staged if waiting else learner.settings.tune_nightly
            if is_due and last_tried.get(lesson.key, "") < dusk:
                sides = split_for(learner, lesson, tasks_for(lesson, tasks()))
                with learner.within(learner.folder_of(lesson.key.runtime, (), lesson.path)):
                    tried = _tried(learner, lesson, sides, staged)
                if tried:
                    yield _outcome(tried)
                    if tried.error:
                        raise tried.error


def _tried(learner: Learner, lesson: Lesson, sides: Split, staged: Verdict | None) -> Tried | None:
    """No call is spent where nothing could pass."""
    if staged and staged.proposal:
        # Its author has read these sessions, so their tasks are not held out from it.
        read = set(staged.proposal.sessions) - set(lesson.sessions)
        sides = Split([], [task for task in sides.held_out if read.isdisjoint(task.sessions)])
    if len(sides.held_out) < LEAST_HELD_OUT:
        is_news = staged and sides.held_out and staged.reason != REASONS["unverified"]
        return gate_update(learner, lesson, Split([], []), staged) if staged and is_news else None
    try:
        calls = most_calls(sides, is_edit_given=bool(staged))
        check_room_to_tune(learner.home.path, learner.settings, calls, learner.problems)
    except ModelUnavailable as error:
        learner.problems.warn(error.code, f"{lesson.key.name} was not tuned: {error.message}")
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
