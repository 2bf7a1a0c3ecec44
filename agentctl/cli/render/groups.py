"""The columns of `candidates --group` and `lessons --group`."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from agentctl.cli.render.table import Column
from agentctl.cli.streams import BOLD
from agentctl.verbs.groups import IdeaGroup, LessonGroup


def columns_of(groups: Sequence[Any]) -> list[Column]:
    return _of_ideas(groups) if isinstance(groups[0], IdeaGroup) else _of_lessons(groups)


def _of_ideas(groups: Sequence[IdeaGroup]) -> list[Column]:
    return [
        Column("agents", [len(it.agents) for it in groups]),
        Column("count", [it.count for it in groups], drop=1),
        Column("title", [it.title for it in groups], least=20),
        Column("status", [_statuses(it) for it in groups], least=12, drop=3),
        Column("who", [" ".join(it.agents) for it in groups], least=12, drop=2),
    ]


def _of_lessons(groups: Sequence[LessonGroup]) -> list[Column]:
    return [
        Column("agents", [len(it.agents) for it in groups]),
        Column("name", [it.name for it in groups], least=20, style=BOLD),
        Column("sessions", [it.sessions for it in groups], drop=1),
        Column("repeats", [it.repeats for it in groups], drop=2),
        Column("who", [" ".join(it.agents) for it in groups], least=12, drop=3),
        Column("state", [_statuses(it) for it in groups], least=12, drop=5),
        Column("about", [it.title for it in groups], least=20, drop=4),
    ]


def _statuses(group: IdeaGroup | LessonGroup) -> str:
    counts = Counter(it.status for it in group.members).most_common()
    return ", ".join(f"{n} {word}" if len(counts) > 1 else word for word, n in counts)
