"""The lines of Copilot's `events.jsonl`, and the events in them."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

import msgspec
from msgspec import Struct

from agentctl.core.events import Cause, Decision, Event, Kind, Role, strings_in
from agentctl.core.jsonl import salvage
from agentctl.runtimes.settings import Settings, as_object, as_text
from agentctl.runtimes.transcripts import Stamp, Transcript, content_id, time_of

LINK_MARKERS: tuple[str, ...] = ('"permission.requested"',)
DECISION_MARKER = '"permission.completed"'
SKILL_TYPE = "skill.invoked"

_INJECTED = ("<skill-context", "<system_reminder>", "<system_notification>")
# By words in the kind of a result. The first that is there decides.
_CAUSES: dict[str, Cause] = {
    "could-not-request": "unattended",
    "hook": "hook",
    "rule": "rule",
    "policy": "rule",
}


class Line(Struct, rename="camel", gc=False):
    type: Any = None
    id: Any = None
    timestamp: Any = None
    agent_id: Any = None
    data: Any = None


_decode = msgspec.json.Decoder(Line).decode


def stamp(line: bytes) -> Stamp:
    record = _decode(line)
    start = as_object(record.data) if record.type == "session.start" else {}
    cwd = as_text(as_object(start.get("context")).get("cwd"))
    return Stamp(time_of(record.timestamp), as_text(start.get("sessionId")), cwd or None)


def events(line: bytes) -> Sequence[Event]:
    record = _decode(line)
    data = as_object(record.data)
    found = list(_events(record.type, data))
    for index, event in enumerate(found):
        event.id = f"{as_text(record.id) or content_id(line)}:{index}"
        event.timestamp = time_of(record.timestamp)
        event.lane = "subagent" if record.agent_id or data.get("parentToolCallId") else None
    return found


def _events(kind: object, data: Settings) -> Iterator[Event]:
    """`transformedContent` and `toolRequests` are copies, and are not read."""
    content, call_id = data.get("content"), as_text(data.get("toolCallId")) or None
    if kind == "user.message":
        is_skill = as_text(data.get("source")).startswith("skill")
        is_injected = is_skill or as_text(content).startswith(_INJECTED)
        yield from _said("system" if is_injected else "user", content)
    elif kind == "assistant.message":
        yield from _said("assistant", data.get("reasoningText"), "thinking")
        yield from _said("assistant", content)
    elif kind == "tool.execution_start":
        arguments = data.get("arguments")
        call = Event(id="", role="assistant", kind="tool_call", parts=list(strings_in(arguments)))
        call.tool, call.call_id, call.input = as_text(data.get("toolName")), call_id, arguments
        yield call
    elif kind == "tool.execution_complete":
        output, error = as_object(data.get("result")), as_object(data.get("error"))
        parts = list(strings_in([output.get("content"), error.get("message")]))
        result = Event(id="", role="tool", kind="tool_result", parts=parts, call_id=call_id)
        result.is_error = data.get("success") is False
        yield result
    elif kind == "permission.completed":
        yield from _decided(data, call_id)
    elif kind == SKILL_TYPE:
        for use in _said("system", content or data.get("name")):
            use.input = {"name": data.get("name"), "path": data.get("path")}
            yield use
    elif kind == "session.compaction_complete":
        yield from _said("system", data.get("summaryContent"), "summary")
    elif kind == "session.error":
        for failure in _said("assistant", data.get("message")):
            failure.is_error = True
            yield failure


def _decided(data: Settings, call_id: str | None) -> Iterator[Event]:
    """A request that was cancelled was not decided."""
    result = as_object(data.get("result"))
    kind = as_text(result.get("kind"))
    if kind.startswith(("approved", "denied")):
        cause: Cause = next((it for words, it in _CAUSES.items() if words in kind), "user")
        yield Event(
            id="",
            role="system",
            kind="message",
            parts=list(strings_in([kind, result.get("feedback"), result.get("message")])),
            call_id=call_id,
            input={"requestId": as_text(data.get("requestId"))},
            decision=Decision(kind.startswith("approved"), cause),
        )


def _said(role: Role, text: object, kind: Kind = "message") -> Iterator[Event]:
    if text and isinstance(text, str):
        yield Event(id="", role=role, kind=kind, parts=[("", text)])


def linker(
    transcript: Transcript, lines: Callable[[], Iterator[tuple[int, bytes]]]
) -> Callable[[Event], None]:
    """A decision names its request, and only the request says what was asked."""

    @cache
    def requests() -> dict[str, Settings]:
        records = (record for _, line in lines() for record in salvage(line).records)
        asked = (as_object(_decode(record).data) for record in records)
        return {
            as_text(data.get("requestId")): as_object(data["permissionRequest"])
            for data in asked
            if "permissionRequest" in data
        }

    def link(event: Event) -> None:
        if event.decision:
            event.input = request = requests().get(event.input["requestId"], {})
            event.call_id = event.call_id or as_text(request.get("toolCallId")) or None
            event.tool = as_text(request.get("toolName") or request.get("kind")) or None

    return link
