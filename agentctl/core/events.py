"""One thing said or done in a session, in one shape for every runtime."""

import re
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

    # Of a message: a prompt that a program or a parent agent sent, or words that a person typed
    # into a tool's result.
    origin: Literal["script", "answer"] | None = None

    tool: str | None = None
    call_id: str | None = None
    input: Any = None
    is_error: bool = False
    decision: Decision | None = None
    # How long a result's command ran, where the runtime timed it.
    seconds: float | None = None
    # The side file that holds a result's whole text, as the record names it.
    spill: str | None = None
    # A `whole` call is a script. Each `step` is a call that it made, and lies before its result.
    script: Literal["whole", "step"] | None = None
    # Where the record's line starts in its file; in a database, the record's place in its session.
    offset: int = 0


def strings_in(value: object) -> Iterator[tuple[str, str]]:
    """Each string value in decoded JSON, in order, with its nearest key."""
    stack: list[tuple[str, object]] = [("", value)]
    while stack:
        key, item = stack.pop()
        if isinstance(item, str):
            yield key, item
        elif isinstance(item, dict | list):
            stack += reversed([(name, item[place]) for place, name in named_places(item, key)])


def named_places(parent: dict[str, Any] | list[Any], key: str) -> Iterator[tuple[Any, str]]:
    """Each key or index of a container, with the name that says what its value is.

    That is how a secret is known: `{"name": "PASSWORD", "value": ...}`, `["--password", ...]`.
    """
    if isinstance(parent, dict):
        label = next((parent[it] for it in ("name", "key") if isinstance(parent.get(it), str)), key)
        for name in parent:
            yield name, (label[:100] or name) if name == "value" else name
        return
    for index, before in enumerate([None, *parent][:-1]):
        is_flag = isinstance(before, str) and re.fullmatch(r"--[\w-]{1,100}", before)
        yield index, str(before) if is_flag else key
