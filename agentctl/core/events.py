"""One thing said or done in a session, in one shape for every runtime."""

import re
from collections.abc import Iterator
from typing import Any, Literal

from msgspec import Struct

from agentctl.core.redaction_commands import program_named, secret_arguments
from agentctl.core.redaction_names import MAX_NAME_CHARS, name_of

Role = Literal["user", "assistant", "tool", "system"]
Kind = Literal["message", "thinking", "tool_call", "tool_result", "summary"]
Lane = Literal["interactive", "headless", "cron", "subagent", "unknown"]
Cause = Literal["user", "rule", "unattended", "classifier", "hook", "sandbox"]

# Fields that hold a value, each with the fields that may hold its name.
_NAMED_BY = {
    "value": ("label", "field", "selector", "element"),
    "Value": ("Name", "Key"),
    "ParameterValue": ("ParameterKey",),
    "secret_value": ("secret_name",),
    "text": ("element", "selector"),
}
_RENAMED = frozenset((*_NAMED_BY, "args"))


class Decision(Struct, frozen=True):
    allowed: bool
    cause: Cause
    # The runtime's own code for why it asked, where it gives one.
    reason: str = ""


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

    # Of a message: a prompt that a program or a parent agent sent, words that a person typed
    # into a tool's result, or a `!command` that is stored with no mark of being one.
    origin: Literal["script", "answer", "shell"] | None = None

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


def said(role: Role, text: object, kind: Kind = "message") -> Iterator[Event]:
    """The event for one piece of a record, if that is text. Its reader gives it an id."""
    if text and isinstance(text, str):
        yield Event(id="", role=role, kind=kind, parts=[("", text)])


def strings_in(value: object) -> Iterator[tuple[str, str]]:
    """Each string value in decoded JSON, in order, with its nearest key."""
    stack: list[tuple[str, object]] = [("", value)]
    while stack:
        key, item = stack.pop()
        if isinstance(item, str):
            yield key, item
        elif isinstance(item, dict) and _RENAMED.isdisjoint(item):
            stack += reversed(item.items())
        elif isinstance(item, dict | list):
            stack += reversed([(name, item[place]) for place, name in named_places(item, key)])


def named_places(parent: dict[str, Any] | list[Any], key: str) -> Iterator[tuple[Any, str]]:
    """Each key or index of a container, with the name that says what its value is.

    That is how a secret is known: `{"name": "PASSWORD", "value": ...}`, `["--password", ...]`.
    """
    if isinstance(parent, dict):
        for name in parent:
            yield name, _label(parent, name, key) if name in _RENAMED else name
        return
    secrets = _secret_places(parent, key)
    for index, before in enumerate([None, *parent][:-1]):
        is_name = isinstance(before, str) and (
            re.fullmatch(r"--[\w-]{1,100}", before)
            or (len(parent) == 2 and before.isupper() and _names_a_secret(before))
        )
        yield index, "password" if index in secrets else str(before) if is_name else key


def _label(parent: dict[str, Any], name: str, key: str) -> str:
    if name == "args":
        command = parent.get("command")
        return command if isinstance(command, str) and program_named(command) == command else name
    for field in _NAMED_BY[name]:
        if _names_a_secret(parent.get(field)):
            return str(parent[field])
    if name != "value":
        return name
    label = next((parent[it] for it in ("name", "key") if isinstance(parent.get(it), str)), key)
    return label[:100] or name


def _names_a_secret(label: object) -> bool:
    return isinstance(label, str) and len(label) <= MAX_NAME_CHARS and name_of(label) is not None


def _secret_places(items: list[Any], key: str) -> set[int]:
    """Of a command's arguments. The program is the first of them, or else the list's own name."""
    if len(items) < 2 or not all(isinstance(item, str) for item in items):
        return set()
    program = program_named(items[0]) or program_named(key)
    return {place for place, _, _ in secret_arguments(program, items)} if program else set()
