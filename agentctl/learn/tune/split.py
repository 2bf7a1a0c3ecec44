"""Dividing tasks into those that the optimiser may see, and those that it never does."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from agentctl.core.signature import digest_of
from agentctl.store.journal.verdicts import Trial
from agentctl.store.tasks import TuningTask


class Split(NamedTuple):
    training: list[TuningTask]
    held_out: list[TuningTask]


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
