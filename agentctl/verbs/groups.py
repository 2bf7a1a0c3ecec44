"""`--group`: the ideas and lessons that several agents came to by themselves.

It is done to an answer, by whoever asked, so that a host of any version can take part.
"""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from agentctl.core.errors import BadInput
from agentctl.core.signature import grouped_by_gist
from agentctl.store.withdrawn import HIDDEN
from agentctl.verbs.answer import Answer
from agentctl.verbs.lesson_rows import EXCLUDED, LessonRow
from agentctl.verbs.queries import ListCandidates, ListLessons, Query
from agentctl.verbs.rows import CandidateRow, doc

T = TypeVar("T")


class GroupMember(Struct, kw_only=True):
    """One agent's candidate or lesson in a group."""

    agent: Annotated[str, doc("The ledger name, else `self`.")]
    id: Annotated[str, doc("A candidate's id, or a lesson's name.")]
    kind: Annotated[str, doc("`skill` or `memory`.")]
    status: Annotated[str, doc("A candidate's status, or a lesson's state.")]
    title: Annotated[str, doc("In that agent's words, which may say the opposite of another's.")]


class IdeaGroup(Struct, kw_only=True):
    """An item of `candidates --group`: one idea across agents."""

    title: Annotated[str, doc("That of the member that came up most.")]
    agents: Annotated[list[str], doc("Those that found it by themselves.")]
    count: Annotated[int, doc("How often it came up, among them all.")]
    members: Annotated[list[GroupMember], doc("Their candidates.")]


class LessonGroup(Struct, kw_only=True):
    """An item of `lessons --group`: one lesson across agents."""

    name: Annotated[str, doc("That of the member with the most sessions.")]
    title: Annotated[str, doc("Its description, or else its name.")]
    agents: Annotated[list[str], doc("Those that learned it by themselves.")]
    count: Annotated[int, doc("The number of members.")]
    sessions: Annotated[int, doc("The sum of theirs.")]
    repeats: Annotated[int, doc("The sum of theirs.")]
    members: Annotated[list[GroupMember], doc("Their lessons.")]


def ask_grouped(ask: Callable[[Query], Answer[Any]], query: Query) -> Answer[Any]:
    """Those of the most agents come first, and the query's limit is on the groups."""
    if not isinstance(query, ListCandidates | ListLessons):
        raise BadInput("only `candidates` and `lessons` can be grouped", hint="leave `group` out")
    answer = ask(replace(query, limit=0))
    groups: list[IdeaGroup | LessonGroup] = []
    if isinstance(query, ListCandidates):
        # A shared one was given, a tuned one is an edit, and a withdrawn one has no words left.
        ideas = [
            it for it in answer.items if it.source not in ("shared", "tune") and it.title != HIDDEN
        ]
        groups += map(_of_ideas, alike_candidates(ideas))
    else:
        lessons = [it for it in answer.items if not it.shared]
        groups += map(_of_lessons, _alike(lessons, lambda it: it.name, _description))
    groups.sort(key=lambda it: (-len(it.agents), -it.count, it.title))
    is_cut = 0 < query.limit < len(groups)
    return replace(answer, items=groups[: query.limit or None], truncated=is_cut)


def alike_candidates(rows: Sequence[CandidateRow]) -> list[list[CandidateRow]]:
    """Each row is in one group. Likeness only nominates, so show each member's own words."""
    return _alike(rows, lambda it: it.title, lambda it: it.idea)


def _alike(items: Sequence[T], *texts: Callable[[T], str]) -> list[list[T]]:
    """Two are together if any of their texts is alike: two models seldom pick one title."""
    leaders = list(range(len(items)))

    def leader_of(place: int) -> int:
        while leaders[place] != place:
            leaders[place] = leaders[leaders[place]]
            place = leaders[place]
        return place

    for text_of in texts:
        words = [text_of(it) for it in items]
        for first, *rest in grouped_by_gist(range(len(items)), words.__getitem__):
            for place in rest:
                leaders[leader_of(place)] = leader_of(first)
    groups: dict[int, list[T]] = {}
    for place, item in enumerate(items):
        groups.setdefault(leader_of(place), []).append(item)
    return list(groups.values())


def _description(row: LessonRow) -> str:
    return "" if row.description in (HIDDEN, EXCLUDED) else row.description or ""


def _of_ideas(rows: list[CandidateRow]) -> IdeaGroup:
    rows.sort(key=lambda it: (-it.count, it.agent, it.id))
    return IdeaGroup(
        title=rows[0].title,
        agents=sorted({it.agent for it in rows}),
        count=sum(it.count for it in rows),
        members=[
            GroupMember(agent=it.agent, id=it.id, kind=it.kind, status=it.status, title=it.title)
            for it in rows
        ],
    )


def _of_lessons(rows: list[LessonRow]) -> LessonGroup:
    rows.sort(key=lambda it: (-it.sessions, it.agent, it.name))
    members = [
        GroupMember(
            agent=it.agent,
            id=it.name,
            kind=it.kind,
            status=it.state,
            title=_description(it) or it.name,
        )
        for it in rows
    ]
    return LessonGroup(
        name=rows[0].name,
        title=members[0].title,
        agents=sorted({it.agent for it in rows}),
        count=len(rows),
        sessions=sum(it.sessions for it in rows),
        repeats=sum(it.repeats for it in rows),
        members=members,
    )
