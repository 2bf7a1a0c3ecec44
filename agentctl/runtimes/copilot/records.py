"""The lines of Copilot's `events.jsonl`, and the events in them."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import msgspec
from msgspec import Struct

from agentctl.core.events import Cause, Decision, Event, Lane, said, strings_in
from agentctl.runtimes.settings import Settings, as_object, as_text
from agentctl.runtimes.speakers import disown
from agentctl.runtimes.transcripts import Lines, Stamp, content_id, time_of, typed_in, whole_records

_QUESTION_TOOL = "ask_user"
_DECISION_MARKER = '"permission.completed"'
LINK_MARKERS: tuple[str, ...] = ('"permission.requested"', _DECISION_MARKER, f'"{_QUESTION_TOOL}"')
REFUSAL_MARKERS: tuple[str, ...] = (_DECISION_MARKER, '"denied"')
SKILL_TYPE = "skill.invoked"

_INJECTED = ("<skill-context", "<system_reminder>", "<system_notification>")
_SENDERS = ("skill", "agent-", "system", "schedule-", "autopilot", "hook")
_TYPED_ANSWER = "User responded:"
# A command's last line. Early versions name no shell in it.
_EXIT = re.compile(r"<(?:exited|[\w ]*[iI]d: .+ (?:completed|exited)) with exit code (-?\d{1,10})>")
# By words in the kind of a result. The first that is there decides.
_CAUSES: dict[str, Cause] = {
    "could-not-request": "unattended",
    "hook": "hook",
    "rule": "rule",
    "policy": "rule",
}
_LANES: dict[str, Lane] = {
    "running in non-interactive mode": "headless",
    "an interactive tool": "interactive",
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
    session_id = as_text(start.get("sessionId"))
    return Stamp(time_of(record.timestamp), session_id, cwd or None, _lane(record))


def _lane(record: Line) -> Lane | None:
    """Only its system prompt says. That comes before the first reply, if it is stored."""
    if record.type != "system.message":
        return "unknown" if as_text(record.type).startswith("assistant.") else None
    opening = as_text(as_object(record.data).get("content"))[:300]
    return next((lane for words, lane in _LANES.items() if words in opening), "unknown")


def events(line: bytes) -> Sequence[Event]:
    record = _decode(line)
    data = as_object(record.data)
    found = list(_events(record.type, data))
    for index, event in enumerate(found):
        event.id = f"{as_text(record.id) or content_id(line)}:{index}"
        event.timestamp = time_of(record.timestamp)
        if record.agent_id or data.get("parentToolCallId"):
            event.lane = "subagent"
            disown(event)
    return found


def _events(kind: object, data: Settings) -> Iterator[Event]:
    """`transformedContent` and `toolRequests` are copies, and are not read."""
    content, call_id = data.get("content"), as_text(data.get("toolCallId")) or None
    if kind == "user.message":
        is_injected = (
            as_text(data.get("source")).startswith(_SENDERS)
            or data.get("isAutopilotContinuation")
            or as_text(content).startswith(_INJECTED)
        )
        yield from said("system" if is_injected else "user", content)
    elif kind == "tool.user_requested":
        yield from said("user", as_object(data.get("arguments")).get("command"))
    elif kind == "assistant.message":
        yield from said("assistant", data.get("reasoningText"), "thinking")
        yield from said("assistant", content)
    elif kind == "tool.execution_start":
        arguments = data.get("arguments")
        call = Event(id="", role="assistant", kind="tool_call", parts=list(strings_in(arguments)))
        call.tool, call.call_id, call.input = as_text(data.get("toolName")), call_id, arguments
        yield call
    elif kind == "tool.execution_complete":
        yield _result(data, call_id)
    elif kind == "permission.completed":
        yield from _decided(data, call_id)
    elif kind == SKILL_TYPE:
        for use in said("system", content or data.get("name")):
            use.input = {"name": data.get("name"), "path": data.get("path")}
            yield use
    elif kind == "session.compaction_complete":
        yield from said("system", data.get("summaryContent"), "summary")
    elif kind == "session.error":
        for failure in said("assistant", data.get("message")):
            failure.is_error = True
            yield failure


def _result(data: Settings, call_id: str | None) -> Event:
    """`success` says only that a command was run."""
    output, error = as_object(data.get("result")), as_object(data.get("error"))
    parts = list(strings_in([output.get("content"), error.get("message")]))
    result = Event(id="", role="tool", kind="tool_result", parts=parts, call_id=call_id)
    status = as_object(data.get("shellExecution")).get("exitCode")
    if status is None and parts:
        ending = _EXIT.fullmatch(parts[0][1][-300:].rstrip().rpartition("\n")[2])
        status = ending and int(ending[1])
    result.is_error = data.get("success") is False or bool(status)
    if data.get("isUserRequested"):
        result.tool, result.call_id = "bash", None
    if error.get("code") == "denied":
        by_hook = re.match(r"[^`:]*\bhook\b", as_text(error.get("message")))
        result.decision = Decision(False, "hook" if by_hook else "rule")
    return result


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


def _answer_in(event: Event) -> str:
    text = event.parts[0][1] if event.role == "tool" and event.parts else ""
    return text.removeprefix(_TYPED_ANSWER).lstrip() if text.startswith(_TYPED_ANSWER) else ""


class Linker:
    """A decision names its request, and a result its call. Only those say what was asked."""

    def __init__(self, lines: Lines) -> None:
        self._lines = lines

    def __call__(self, event: Event) -> Sequence[Event] | None:
        if event.decision and event.kind == "message":
            event.input = request = self._requests.get(event.input["requestId"], {})
            event.call_id = event.call_id or as_text(request.get("toolCallId")) or None
            event.tool = as_text(request.get("toolName") or request.get("kind")) or None
        elif event.decision and event.call_id in self._refused_calls:
            event.decision = None
        # Any other tool could print the same, so the call is looked up.
        elif (answer := _answer_in(event)) and event.call_id in self._questions:
            event.parts = [("", _TYPED_ANSWER)]
            return [event, typed_in(event, answer)]
        return None

    @cached_property
    def _marked(self) -> list[Settings]:
        return [as_object(record.data) for _, record in whole_records(self._lines(), _decode)]

    @cached_property
    def _requests(self) -> dict[str, Settings]:
        return {
            as_text(data.get("requestId")): as_object(data["permissionRequest"])
            for data in self._marked
            if "permissionRequest" in data
        }

    @cached_property
    def _refused_calls(self) -> set[str]:
        """Those whose refusal is a record of its own, which gives the cause."""
        return {
            as_text(data.get("toolCallId") or request.get("toolCallId"))
            for data in self._marked
            if as_text(as_object(data.get("result")).get("kind")).startswith("denied")
            for request in [self._requests.get(as_text(data.get("requestId")), {})]
        }

    @cached_property
    def _questions(self) -> set[str]:
        asked = (data for data in self._marked if data.get("toolName") == _QUESTION_TOOL)
        return {as_text(data.get("toolCallId")) for data in asked}
