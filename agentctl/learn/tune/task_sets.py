"""Which tasks an agent has, which are for one lesson, and which the optimiser may never see."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from agentctl.core.signature import digest_of
from agentctl.core.words import words_of
from agentctl.learn.learner import Learner
from agentctl.learn.lessons.learned import Lesson
from agentctl.learn.tune.harvest import harvest
from agentctl.store.journal.verdicts import Trial
from agentctl.store.journal.withdrawals import withdrawn_sessions
from agentctl.store.tasks import TuningTask, imported_tasks

SHARED_WORDS = 2


class Split(NamedTuple):
    training: list[TuningTask]
    held_out: list[TuningTask]


def all_tasks(learner: Learner, since: str | None = None) -> list[TuningTask]:
    """Once a person has imported some, only those: they may have left the others out on purpose."""
    imported = imported_tasks(learner.home.path, learner.problems)
    return not_withdrawn(learner, imported) if imported else harvest(learner, since)


def not_withdrawn(learner: Learner, tasks: Sequence[TuningTask]) -> list[TuningTask]:
    withdrawn = withdrawn_sessions(learner.home.path, learner.problems)
    return [task for task in tasks if withdrawn.isdisjoint(task.sessions)]


def tasks_for(lesson: Lesson, tasks: Sequence[TuningTask]) -> list[TuningTask]:
    words = words_of(f"{lesson.key.name} {lesson.description}")

    def is_for(task: TuningTask) -> bool:
        if task.skill:
            return task.skill.lower() == lesson.key.name.lower()
        return len(words & words_of(task.task)) >= SHARED_WORDS

    return list(filter(is_for, tasks))


def marks_of(tasks: Iterable[TuningTask]) -> tuple[str, ...]:
    """What a later trial knows these tasks by."""
    # A harvested task is worded as in its latest session, and named after its earliest.
    return tuple(
        mark
        for task in tasks
        for mark in (_hash_of(task), *([digest_of("id", str(task.task_id))] * bool(task.sessions)))
    )


def split(tasks: Sequence[TuningTask], earlier: Iterable[Trial]) -> Split:
    """The half with the lowest hashes is held out, but a task that has had a side keeps it."""
    trained_on: set[str] = set()
    tested_on: set[str] = set()
    for trial in earlier:
        trained_on.update(trial.training)
        tested_on.update(trial.held_out)
    # Copies would count as separate evidence, or show the optimiser a held-out task.
    distinct = {_hash_of(task): task for task in tasks}
    ordered = [distinct[digest] for digest in sorted(distinct)]
    unseen = [task for task in ordered if trained_on.isdisjoint(marks_of([task]))]
    new = [task for task in unseen if tested_on.isdisjoint(marks_of([task]))]
    room = max(0, (len(ordered) + 1) // 2 - (len(unseen) - len(new)))
    held_out = [task for task in unseen if task not in new[room:]]
    return Split([task for task in ordered if task not in held_out], held_out)


def _hash_of(task: TuningTask) -> str:
    return digest_of(*task.task.casefold().split())
