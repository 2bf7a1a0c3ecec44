"""Which tasks an agent has, and which of them are for one skill or memory."""

from collections.abc import Sequence

from agentctl.core.words import words_of
from agentctl.learn.learner import Learner
from agentctl.learn.lessons.learned import Lesson
from agentctl.learn.tune.harvest import harvest
from agentctl.store.journal.withdrawals import withdrawn_sessions
from agentctl.store.tasks import TuningTask, imported_tasks

SHARED_WORDS = 2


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
