"""Adding the tasks that a person has reviewed to those in use, and taking them back."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import count

from msgspec.structs import replace

from agentctl.core.errors import BadInput
from agentctl.core.figures import counted
from agentctl.core.locks import locked
from agentctl.learn.learner import Learner
from agentctl.learn.results import Listing
from agentctl.learn.tune.task_sets import hash_of, not_withdrawn
from agentctl.store.tasks import MAX_TASKS, TuningTask, imported_tasks, store_tasks

# That of a harvested or drafted task. A person's own ids, such as 1, recur from file to file.
_OUR_ID = re.compile(r"[td]-[0-9a-f]{10}")


def add(learner: Learner, tasks: Sequence[TuningTask], replaces: bool) -> Listing:
    home, problems = learner.home.path, learner.problems
    # Erasing a session holds this lock, so its tasks are not written back.
    with locked(home, "writes"):
        usable = not_withdrawn(learner, tasks)
        skills = set(map(_skill_of, tasks))
        known = {mark for task in usable for mark in _marks(task)}
        earlier = imported_tasks(home, problems)
        kept = [
            it
            for it in earlier
            if known.isdisjoint(_marks(it)) and not (replaces and _skill_of(it) in skills)
        ]
        added = _with_free_ids(usable, kept)
        sizes = Counter(map(_skill_of, [*not_withdrawn(learner, kept), *added]))
        if (most := max(sizes[it] for it in skills)) > MAX_TASKS:
            raise BadInput(
                f"that would make {most} tasks for one skill, and the most is {MAX_TASKS}",
                hint="import fewer, or use --replace; nothing was imported",
                code="bad_tasks",
            )
        store_tasks(home, [*kept, *added], problems)
    if left_out := len(tasks) - len(usable):
        cause = "from a session that is withdrawn or excluded"
        problems.warn("withdrawn", f"left out {counted(left_out, 'task')} {cause}")
    gone = len(earlier) - len(kept)
    summary = f"imported {counted(len(added), 'task')}" + f" in place of {gone}" * bool(gone)
    total = sum(sizes[it] for it in skills)
    summary += f", which makes {total}" * (total > len(added))
    return Listing(tasks=added, summary=summary, warnings=problems.warnings)


def forget(learner: Learner, name: str | None) -> Listing:
    home, problems = learner.home.path, learner.problems
    with locked(home, "writes"):
        earlier = imported_tasks(home, problems)
        kept = [it for it in earlier if name and _skill_of(it) != name.lower()]
        store_tasks(home, kept, problems)
    summary = f"forgot {counted(len(earlier) - len(kept), 'imported task')}"
    return Listing(tasks=[], summary=summary, warnings=problems.warnings)


def _skill_of(task: TuningTask) -> str:
    return (task.skill or "").lower()


def _marks(task: TuningTask) -> list[tuple[str, str]]:
    """Two tasks that share one are versions of one task."""
    ids = [str(task.task_id)] if _OUR_ID.fullmatch(str(task.task_id)) else []
    return [(_skill_of(task), it) for it in (hash_of(task), *ids)]


def _with_free_ids(tasks: Sequence[TuningTask], kept: Sequence[TuningTask]) -> list[TuningTask]:
    """So that an export of them all can be imported again."""
    taken, renamed = {(_skill_of(it), it.task_id) for it in kept}, []
    for task in tasks:
        ids = (f"{task.task_id}-{number}" if number > 1 else task.task_id for number in count(1))
        free = next(it for it in ids if (_skill_of(task), it) not in taken)
        taken.add((_skill_of(task), free))
        renamed.append(replace(task, task_id=free))
    return renamed
