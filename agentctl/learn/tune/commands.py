"""`dream tune`."""

from typing import NamedTuple

from msgspec.structs import replace

from agentctl.core.errors import BadInput
from agentctl.learn.curate import diff_of
from agentctl.learn.learner import Learner
from agentctl.learn.lessons.learned import Lesson
from agentctl.learn.lessons.persons_edits import check_replaceable
from agentctl.learn.lessons.persons_file import PersonsFile
from agentctl.learn.results import Choices, Estimate, Tuned
from agentctl.learn.tune import trial
from agentctl.learn.tune.back_end import COMMAND, BackEnd, chosen
from agentctl.learn.tune.cost import cost_of, tasks_lacking
from agentctl.learn.tune.gate import LEAST_TASKS
from agentctl.learn.tune.subject import subject_in
from agentctl.learn.tune.task_sets import Split, all_tasks, not_withdrawn, tasks_for
from agentctl.model.budget import check_room_to_tune
from agentctl.model.route import model_for
from agentctl.store.journal.verdicts import Proposal
from agentctl.store.tasks import TuningTask, imported_tasks


class _Prepared(NamedTuple):
    lesson: Lesson
    sides: Split
    back_end: BackEnd
    estimate: Estimate


def estimate(
    learner: Learner,
    name: str,
    runtime: str | None,
    since: str | None,
    tasks: list[TuningTask] | None,
    choices: Choices,
) -> Estimate:
    return _prepared(learner, name, runtime, since, tasks, choices).estimate


def tune(
    learner: Learner,
    name: str,
    runtime: str | None,
    since: str | None,
    tasks: list[TuningTask] | None,
    choices: Choices,
    no_regression: bool,
) -> Tuned:
    learner.backs_off = False
    if no_regression:
        learner.settings = replace(learner.settings, tune_regressions=False)
    with learner.for_tuning():
        lesson, sides, back_end, _ = _prepared(learner, name, runtime, since, tasks, choices)
        if lesson.is_edited and not learner.dry_run:
            check_replaceable(learner, lesson.path)
        with learner.within(learner.folder_of(lesson.key.runtime, (), lesson.path)):
            tried = trial.tune(learner, lesson, sides, back_end)
    if tried.error:
        learner.problems.error(tried.error)
    return Tuned(
        trial=tried.trial,
        diff=_diff(lesson, tried.old, tried.new) if tried.new else "",
        errors=learner.problems.errors,
        warnings=learner.problems.warnings,
    )


def _diff(lesson: Lesson, old: Proposal, new: Proposal) -> str:
    if not old.path:
        return diff_of([(old.name, old.body.encode(), new.body.encode())])
    edited = PersonsFile.of(lesson.path, lesson.text).with_body(new.body)
    return diff_of([(old.path, lesson.text, edited.content)])


def _prepared(
    learner: Learner,
    name: str,
    runtime: str | None,
    since: str | None,
    given: list[TuningTask] | None,
    choices: Choices,
) -> _Prepared:
    """Raises unless the whole trial fits in what is left of the budget."""
    home, lesson = learner.home, subject_in(learner, name, runtime, choices.project)
    back_end = chosen(learner, lesson, choices)
    sides = trial.split_for(learner, lesson, _tasks(learner, lesson, since, given))
    if not any(sides):
        raise BadInput(
            f"there is no task for {name!r}, and the gate needs {LEAST_TASKS}",
            hint=f"see `agentctl dream tasks {home.agent} --since 90d`, have a model draft some "
            "with its --draft, or give some with --tasks FILE",
            code="no_tasks",
        )
    text, settings = trial.as_it_stands(learner, lesson), learner.settings
    needed = cost_of(sides, text, settings.preferences)
    left = check_room_to_tune(home.path, settings, needed, learner.problems)
    is_harvested = given is None and not imported_tasks(home.path, learner.problems)
    estimate = Estimate(
        name=lesson.key.name,
        training=len(sides.training),
        held_out=len(sides.held_out),
        most_calls=needed.calls,
        tokens=needed.tokens,
        calls_left=left.calls,
        tokens_left=left.tokens,
        more_tasks_needed=tasks_lacking(sides),
        harvested=sum(map(len, sides)) if is_harvested else 0,
        path=text.path,
        project=learner.narrowing.project,
        backend=COMMAND if settings.model_command else back_end.runtime,
        model=model_for(back_end.home, back_end.runtime, "replay").model,
    )
    return _Prepared(lesson, sides, back_end, estimate)


def _tasks(
    learner: Learner, lesson: Lesson, since: str | None, given: list[TuningTask] | None
) -> list[TuningTask]:
    if given is not None:
        return [
            it for it in not_withdrawn(learner, given) if not it.skill or tasks_for(lesson, [it])
        ]
    others = learner.sessions_outside(learner.folder_of(lesson.key.runtime, (), lesson.path))
    return tasks_for(
        lesson, [it for it in all_tasks(learner, since) if others.isdisjoint(it.sessions)]
    )
