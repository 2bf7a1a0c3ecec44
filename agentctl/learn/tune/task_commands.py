"""`dream tasks`."""

from contextlib import suppress

from msgspec.structs import replace

from agentctl.core.errors import BadInput
from agentctl.core.files import is_path
from agentctl.learn.learner import Learner
from agentctl.learn.lessons.learned import Learned
from agentctl.learn.lessons.persons_file import place_of
from agentctl.learn.results import Choices, Listing
from agentctl.learn.tune import imports
from agentctl.learn.tune.subject import narrow_to, subject_in, subject_named
from agentctl.learn.tune.task_sets import all_tasks, tasks_for
from agentctl.store.tasks import TuningTask, imported_tasks


def listing(
    learner: Learner,
    since: str | None,
    name: str | None,
    runtime: str | None,
    choices: Choices | None,
) -> Listing:
    project = choices.project if choices else None
    if name:
        subject = subject_in(learner, name, runtime, project)
        tasks = tasks_for(subject, all_tasks(learner, since))
    else:
        narrow_to(learner, project)
        tasks = all_tasks(learner, since)
    return Listing(tasks=tasks, warnings=learner.problems.warnings)


def keep(
    learner: Learner,
    tasks: list[TuningTask],
    name: str | None,
    runtime: str | None,
    choices: Choices | None,
    replaces: bool,
) -> Listing:
    """`tasks` were reviewed by a person. With none, it takes back what was imported."""
    narrow_to(learner, choices.project if choices else None)
    if not tasks:
        return imports.forget(learner, name and _as_imported(learner, name, runtime))
    name = name and _name_of(learner, name, runtime)
    return imports.add(learner, [replace(it, skill=name or it.skill) for it in tasks], replaces)


def draft(
    learner: Learner, name: str, runtime: str | None, count: int, choices: Choices | None = None
) -> Listing:
    from agentctl.learn.tune import drafts
    from agentctl.learn.tune.back_end import chosen

    choices = choices or Choices()
    lesson = subject_in(learner, name, runtime, choices.project)
    return drafts.draft(learner, lesson, chosen(learner, lesson, choices), count)


def _name_of(learner: Learner, name: str, runtime: str | None) -> str:
    # A lesson that is archived cannot be tuned, but may come back.
    with suppress(BadInput):
        return Learned(learner).key_named(name, runtime).name
    return subject_named(learner, name, runtime).key.name


def _as_imported(learner: Learner, name: str, runtime: str | None) -> str:
    """Tasks may outlive the text that they were for."""
    home = learner.home
    known = {(it.skill or "").lower() for it in imported_tasks(home.path, learner.problems)}
    spelled = place_of(home.path, home.expand(name)) if is_path(name) else name
    return spelled if spelled.lower() in known else _name_of(learner, name, runtime)
