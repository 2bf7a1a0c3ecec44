"""`dream tasks` and `dream tune`."""

from msgspec.structs import replace

from agentctl.core.errors import BadInput
from agentctl.learn.curate import diff_of
from agentctl.learn.learner import Learner
from agentctl.learn.lessons.learned import Learned, Lesson
from agentctl.learn.results import Estimate, Listing, Tuned
from agentctl.learn.tune import trial
from agentctl.learn.tune.task_sets import Split, all_tasks, not_withdrawn, tasks_for
from agentctl.model.budget import check_room_to_tune
from agentctl.store.tasks import Imported, TuningTask, import_log


def listing(learner: Learner, since: str | None) -> Listing:
    return Listing(tasks=all_tasks(learner, since), warnings=learner.problems.warnings)


def keep(learner: Learner, tasks: list[TuningTask], name: str | None) -> Listing:
    """`tasks` were reviewed by a person."""
    name = name and Learned(learner).key_named(name).name
    kept = [replace(it, skill=name or it.skill) for it in tasks]
    import_log(learner.home.path).append(Imported(skill=name, tasks=tuple(kept)))
    return Listing(tasks=kept, warnings=[])


def estimate(
    learner: Learner,
    name: str,
    runtime: str | None,
    since: str | None,
    tasks: list[TuningTask] | None,
) -> Estimate:
    lesson, sides = _prepared(learner, name, runtime, since, tasks)
    calls = trial.most_calls(sides)
    check_room_to_tune(learner.home.path, learner.settings, calls, learner.problems)
    training, held_out = map(len, sides)
    return Estimate(name=lesson.key.name, training=training, held_out=held_out, most_calls=calls)


def tune(
    learner: Learner,
    name: str,
    runtime: str | None,
    since: str | None,
    tasks: list[TuningTask] | None,
    no_regression: bool,
) -> Tuned:
    learner.backs_off = False
    if no_regression:
        learner.settings = replace(learner.settings, tune_regressions=False)
    with learner.for_tuning():
        lesson, sides = _prepared(learner, name, runtime, since, tasks)
        with learner.within(learner.folder_of(lesson.key.runtime, (), lesson.path)):
            tried = trial.tune(learner, lesson, sides)
    if tried.error:
        learner.problems.error(tried.error)
    old, new = tried.old, tried.new or tried.old
    return Tuned(
        trial=tried.trial,
        diff=diff_of([(old.name, old.body.encode(), new.body.encode())]),
        errors=learner.problems.errors,
        warnings=learner.problems.warnings,
    )


def _prepared(
    learner: Learner,
    name: str,
    runtime: str | None,
    since: str | None,
    given: list[TuningTask] | None,
) -> tuple[Lesson, Split]:
    learned, agent = Learned(learner), learner.home.agent
    lesson = learned.live.get(learned.key_named(name, runtime))
    if not lesson or lesson.is_edited:
        state = "was edited by a person, and is theirs" if lesson else "is not live"
        raise BadInput(
            f"cannot tune {name!r}: it {state}",
            hint=f"see `agentctl curate history {agent} {name}`",
        )
    if learned.is_excluded(lesson):
        raise BadInput(
            f"cannot tune {name!r}: it is of a project in exclude_projects",
            hint="edit it by hand",
        )
    if given is None:
        others = learner.sessions_outside(learner.folder_of(lesson.key.runtime, (), lesson.path))
        own = [it for it in all_tasks(learner, since) if others.isdisjoint(it.sessions)]
        tasks = tasks_for(lesson, own)
    else:
        tasks = not_withdrawn(learner, given)
        tasks = [it for it in tasks if not it.skill or tasks_for(lesson, [it])]
    if not tasks:
        raise BadInput(
            f"there is no task for {name!r}",
            hint=f"see `agentctl dream tasks {agent} --since 90d`, or give some with --tasks FILE",
            code="no_tasks",
        )
    return lesson, trial.split_for(learner, lesson, tasks)
