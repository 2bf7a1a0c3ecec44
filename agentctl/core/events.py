"""One thing said or done in a session, in one shape for every runtime."""

from collections.abc import Iterator
from typing import Any, Literal

from msgspec import Struct

Role = Literal["user", "assistant", "tool", "system"]
Kind = Literal["message", "thinking", "tool_call", "tool_result", "summary"]
Lane = Literal["interactive", "headless", "cron", "subagent", "unknown"]
Cause = Literal["user", "rule", "unattended", "classifier", "hook", "sandbox"]


class Decision(Struct, frozen=True):
    allowed: bool
    cause: Cause


class Event(Struct, kw_only=True, gc=False):
    id: str
    role: Role
    kind: Kind
    # Pieces of text that are matched one by one, each with the input key that it stood under, if
    # any. Each is verbatim from the record: joining them would make text that no scan of the
    # bytes could find.
    parts: list[tuple[str, str]]
    # Empty, or None, where the record does not say; the reader fills in the session's.
    timestamp: str = ""
    session_id: str = ""
    cwd: str | None = None
    lane: Lane | None = None

    tool: str | None = None
    call_id: str | None = None
    input: Any = None
    is_error: bool = False
    decision: Decision | None = None
    # The side file that holds a result's whole text, as the record names it.
    spill: str | None = None
    # Where the record's line starts in its file.
    offset: int = 0


def strings_in(value: object) -> Iterator[tuple[str, str]]:
    """Each string value in decoded JSON, in order, with its nearest key."""
    stack: list[tuple[str, object]] = [("", value)]
    while stack:
        key, item = stack.pop()
        if isinstance(item, str):
            yield key, item
        elif isinstance(item, dict):
            stack.extend(reversed(item.items()))
        elif isinstance(item, list):
            stack.extend((key, member) for member in reversed(item))
