"""The lines of a Codex rollout, and the events in them.

Codex writes each message twice: as the item that the model is sent, and as an event for the screen.
Prompts are read from the events, since only those are sure to be typed. All else is read from the
items, but for what a script did, which only the events tell.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
from msgspec import Struct

from agentctl.core.events import Event, Kind, Lane, Role
from agentctl.runtimes.codex import prompts, tools
from agentctl.runtimes.settings import as_object, as_text
from agentctl.runtimes.transcripts import Stamp, content_id, time_of

# The oldest format has these as lines of their own, with no time and no events for the screen.
_BARE_ITEMS = (
    "message",
    "reasoning",
    "local_shell_call",
    "web_search_call",
    "function_call",
    "function_call_output",
    "custom_tool_call",
    "custom_tool_call_output",
)
_FOLDER = re.compile(r"<environment_context>\s*(?:<cwd>|Current working directory: )([^<\n]+)")
_LANES: dict[str, Lane] = {
    "cli": "interactive",
    "vscode": "interactive",
    "exec": "headless",
    "mcp": "headless",
}


class Payload(Struct, gc=False):
    """Each type of record uses these names in its own way."""

    type: Any = None
    id: Any = None
    role: Any = None
    content: Any = None
    summary: Any = None
    message: Any = None
    error: Any = None
    name: Any = None
    namespace: Any = None
    call_id: Any = None
    arguments: Any = None
    input: Any = None
    action: Any = None
    output: Any = None
    started_at_ms: Any = None
    item: tools.Item | None = None
    marks: Any = msgspec.field(name="internal_chat_message_metadata_passthrough", default=None)


class Metadata(Struct, gc=False):
    # On any item that a subagent was given from its parent's history.
    inherited_user_message: Any = None


class Envelope(Struct, gc=False):
    type: Any = None
    timestamp: Any = None


class Line(Envelope, gc=False):
    # Only in the format that also records what a script did.
    ordinal: Any = None
    payload: Payload | None = None
    metadata: Metadata | None = None


class Meta(Struct, gc=False):
    id: Any = None
    session_id: Any = None
    cwd: Any = None
    source: Any = None
    originator: Any = None
    forked_from_id: Any = None
    history_base: Any = None
    # Of the record that opens a turn.
    type: Any = None
    turn_id: Any = None
    started_at: Any = None


class Opening(Envelope, gc=False):
    ordinal: Any = None
    payload: Meta = msgspec.field(default_factory=Meta)


_decode_line = msgspec.json.Decoder(Line).decode
_decode_item = msgspec.json.Decoder(Payload).decode
_decode_envelope = msgspec.json.Decoder(Envelope).decode
decode_opening = msgspec.json.Decoder(Opening).decode


def stamp(line: bytes) -> Stamp:
    # The opening holds the vendor's whole prompt, and is worth decoding only once.
    is_opening = b'"session_meta"' in line[:100]
    envelope = (decode_opening if is_opening else _decode_envelope)(line)
    if envelope.type is None:
        return Stamp(time_of(envelope.timestamp), as_text(_decode_item(line).id))
    if envelope.type == "message":
        told = (_FOLDER.match(text) for text in tools.texts_of(_decode_item(line).content))
        return Stamp(cwd=next((found[1] for found in told if found), None))
    if envelope.type != "session_meta":
        return Stamp(time_of(envelope.timestamp))
    meta = (envelope if isinstance(envelope, Opening) else decode_opening(line)).payload
    subagent = as_object(meta.source).get("subagent")
    parent = as_object(as_object(subagent).get("thread_spawn")).get("parent_thread_id")
    # A subagent's `session_id` is that of the session at the top.
    session_id = (subagent and (as_text(meta.session_id) or as_text(parent))) or as_text(meta.id)
    lane = "subagent" if subagent else _LANES.get(as_text(meta.source), "unknown")
    return Stamp(time_of(envelope.timestamp), session_id, as_text(meta.cwd) or None, lane)


def events(line: bytes) -> Sequence[Event]:
    try:
        record = _decode_line(line)
    except msgspec.ValidationError:
        if _decode_envelope(line).type == "response_item":
            raise
        return ()
    payload = _decode_item(line) if record.type in _BARE_ITEMS else record.payload
    if payload is None or (record.metadata and record.metadata.inherited_user_message):
        return ()
    if not (found := list(_events(record, payload))):
        return ()
    name, timestamp = line, record.timestamp
    # A subagent's copy of injected text is unmarked and stamped anew, but keeps these two.
    is_injected = found[0].role == "system" or payload.role == "user"
    if is_injected and (made := as_object(payload.marks).get("create_time")):
        name, timestamp = f"{payload.id} {made}".encode(), made
    record_id, timestamp = content_id(name), time_of(timestamp)
    for index, event in enumerate(found):
        event.id, event.timestamp = f"{record_id}:{index}", event.timestamp or timestamp
    return found


def _events(record: Line, payload: Payload) -> Iterator[Event]:
    if record.type == "response_item":
        yield from _item(payload, has_steps=record.ordinal is not None)
    elif record.type == "compacted":
        yield from _said("system", tools.texts_of(payload.message), "summary")
    elif record.type == "message" and payload.role == "user":
        for text in tools.texts_of(payload.content):
            yield from (prompts.injected if prompts.INJECTED.match(text) else prompts.prompt)(text)
    elif record.type in _BARE_ITEMS:
        yield from _item(payload, has_steps=False)
    elif record.type != "event_msg":
        return
    elif payload.type == "user_message":
        yield from _prompts(payload.message)
    elif payload.type == "item_completed" and payload.item:
        if payload.item.type == "UserMessage":
            yield from _prompts(payload.item.content)
        else:
            yield from tools.step(payload.item, time_of(payload.started_at_ms))
    elif payload.type == "task_complete":
        for failure in _said("assistant", tools.texts_of(as_object(payload.error).get("message"))):
            failure.is_error = True
            yield failure


def _item(payload: Payload, has_steps: bool) -> Iterator[Event]:
    call_id = as_text(payload.call_id) or None
    if payload.type == "message" and payload.role == "assistant":
        yield from _said("assistant", tools.texts_of(payload.content))
    elif payload.type == "message" and payload.role == "user":
        for text in _injected(payload):
            yield from prompts.injected(text)
    elif payload.type == "agent_message":
        yield from _said("system", tools.texts_of(payload.content))
    elif payload.type == "reasoning":
        texts = tools.texts_of(payload.summary) + tools.texts_of(payload.content)
        yield from _said("assistant", texts, "thinking")
    elif payload.type == "function_call":
        tool, namespace = as_text(payload.name), as_text(payload.namespace)
        tool = f"{namespace.rstrip('_')}__{tool}" if namespace.startswith("mcp__") else tool
        yield tools.call(tool, call_id, tools.decoded(payload.arguments))
    elif payload.type == "custom_tool_call":
        call = tools.call(as_text(payload.name), call_id, payload.input)
        call.script = "whole" if has_steps and call.tool == tools.SCRIPT_TOOL else None
        yield call
    elif payload.type in ("local_shell_call", "web_search_call"):
        action = {key: value for key, value in as_object(payload.action).items() if key != "type"}
        yield tools.call(payload.type.removesuffix("_call"), call_id, action)
    elif payload.type in ("function_call_output", "custom_tool_call_output"):
        wrapped = as_object(payload.output)
        result = tools.result(
            call_id, tools.texts_of(wrapped.get("content", payload.output)), has_steps
        )
        result.is_error |= wrapped.get("success") is False
        yield result


def _prompts(content: object) -> Iterator[Event]:
    for text in tools.texts_of(content):
        yield from prompts.prompt(text)


def _injected(message: Payload) -> Iterator[str]:
    blocks = message.content if isinstance(message.content, list) else [message.content]
    kinds = as_object(message.marks).get("content_item_kinds")
    if not (isinstance(kinds, list) and len(kinds) == len(blocks)):
        kinds = ["unknown"] * len(blocks)
    for block, kind in zip(blocks, map(as_text, kinds), strict=True):
        for text in tools.texts_of([block]):
            if prompts.INJECTED.match(text) if kind == "unknown" else not kind.startswith("user."):
                yield text


def _said(role: Role, texts: list[str], kind: Kind = "message") -> Iterator[Event]:
    for text in texts:
        yield Event(id="", role=role, kind=kind, parts=[("", text)])
