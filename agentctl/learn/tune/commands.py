"""`dream tasks` and `dream tune`."""

import os
from typing import NamedTuple

from msgspec.structs import replace

from agentctl.core.errors import BadInput
from agentctl.core.home import Narrowing
from agentctl.learn.curate import diff_of
from agentctl.learn.learner import Learner
from agentctl.learn.lessons.learned import Learned, Lesson
from agentctl.learn.lessons.persons_edits import check_replaceable
from agentctl.learn.lessons.persons_file import PersonsFile
from agentctl.learn.results import Choices, Estimate, Listing, Tuned
from agentctl.learn.tune import trial
from agentctl.learn.tune.back_end import COMMAND, BackEnd, chosen
from agentctl.learn.tune.cost import LEAST_TASKS, cost_of, tasks_lacking
from agentctl.learn.tune.subject import subject_named
from agentctl.learn.tune.task_sets import Split, all_tasks, not_withdrawn, tasks_for
from agentctl.model.budget import check_room_to_tune
from agentctl.model.route import model_for
from agentctl.store.journal.verdicts import Proposal
from agentctl.store.tasks import Imported, TuningTask, import_log


def listing(learner: Learner, since: str | None) -> Listing:
    return Listing(tasks=all_tasks(learner, since), warnings=learner.problems.warnings)


def keep(learner: Learner, tasks: list[TuningTask], name: str | None) -> Listing:
    """`tasks` were reviewed by a person."""
    name = name and Learned(learner).key_named(name).name
    kept = [replace(it, skill=name or it.skill) for it in tasks]
    import_log(learner.home.path).append(Imported(skill=name, tasks=tuple(kept)))
    return Listing(tasks=kept, warnings=[])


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
    home, project = learner.home, choices.project
    if project is not None and not (project and os.path.isdir(home.expand(project))):
        raise BadInput(f"there is no folder {project!r}", hint="give the project's own folder")
    learner.narrowing = Narrowing(project)
    lesson = subject_named(learner, name, runtime)
    # Another project's requests must not shape a file that this one's repository publishes.
    learner.narrowing = Narrowing(project or (lesson.project if lesson.is_edited else None))
    back_end = chosen(learner, lesson, choices)
    sides = trial.split_for(learner, lesson, _tasks(learner, lesson, since, given))
    if not any(sides):
        raise BadInput(
            f"there is no task for {name!r}, and the gate needs {LEAST_TASKS}",
            hint=f"see `agentctl dream tasks {home.agent} --since 90d`, "
            "or give some with --tasks FILE",
            code="no_tasks",
        )
    text, settings = trial.as_it_stands(learner, lesson), learner.settings
    needed = cost_of(sides, text, settings.preferences)
    left = check_room_to_tune(home.path, settings, needed, learner.problems)
    estimate = Estimate(
        name=lesson.key.name,
        training=len(sides.training),
        held_out=len(sides.held_out),
        most_calls=needed.calls,
        tokens=needed.tokens,
        calls_left=left.calls,
        tokens_left=left.tokens,
        more_tasks_needed=tasks_lacking(sides),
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
