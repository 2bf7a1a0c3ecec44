"""What a store holds, and what ranking asks of it."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from agentctl.core.events import Kind, Lane, Role


class Message(NamedTuple):
    """One event, redacted. The fields are the columns of both stores."""

    # The same in each copy of the event.
    key: int
    # The same for the same text.
    digest: int
    # How likely it is to be what somebody looks for, whatever the query: above 0, and up to 1.
    weight: float
    timestamp: str
    session_id: str
    role: Role
    kind: Kind
    runtime: str
    event_id: str
    lane: Lane
    cwd: str | None
    path: str
    line: int | None
    tool: str | None
    is_error: bool
    text: str


COLUMNS = ", ".join(Message._fields)


class Scope(NamedTuple):
    since: str = ""
    # Empty for all.
    roles: Sequence[Role] = ()
    # The start of an id, in lower case.
    session: str = ""
    # Sessions that were forgotten, but may not have been erased yet.
    hidden: Sequence[str] = ()
    # Only a home's own index is asked for this.
    until: str = ""


# A message's id in its store, its agent, its digest and its weight.
Match = tuple[int, str, int, float]


class Store(Protocol):
    def matching(self, terms: Sequence[str], scope: Scope, most: int | None) -> list[Match]:
        """The latest messages that have all of the terms."""

    def sessions(self) -> set[str]:
        """The ids of the caller's own."""

    def fetch(self, ids: Sequence[int]) -> dict[int, Message]: ...
