"""Dividing tasks into those that the optimiser may see, and those that it never does."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from agentctl.core.signature import digest_of
from agentctl.store.tasks import Task
from agentctl.store.trials import Trial


class Split(NamedTuple):
    training: list[Task]
    held_out: list[Task]


def hash_of(task: Task) -> str:
    return digest_of(str(task.task_id), _text_of(task))


def split(tasks: Sequence[Task], earlier: Iterable[Trial]) -> Split:
    """The half with the lowest hashes is held out, but a task that has had a side keeps it."""
    is_held_out: dict[str, bool] = {}
    for trial in earlier:
        is_held_out |= dict.fromkeys(trial.training, False) | dict.fromkeys(trial.held_out, True)
    ordered = sorted(tasks, key=hash_of)
    room = (len(tasks) + 1) // 2 - sum(is_held_out.get(hash_of(task), False) for task in tasks)
    new = [hash_of(task) for task in ordered if hash_of(task) not in is_held_out]
    is_held_out |= {digest: place < room for place, digest in enumerate(new)}
    held_out = [task for task in ordered if is_held_out[hash_of(task)]]
    # A copy under another id would show the optimiser a held-out task.
    hidden = set(map(_text_of, held_out))
    return Split([task for task in ordered if _text_of(task) not in hidden], held_out)


def _text_of(task: Task) -> str:
    return " ".join(task.task.casefold().split())
