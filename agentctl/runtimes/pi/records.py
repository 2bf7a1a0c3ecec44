"""pi's session entries, and the events in them."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
from msgspec import Struct

from agentctl.core.events import Event, said, strings_in
from agentctl.runtimes.speakers import apart, shell_command, with_answers
from agentctl.runtimes.transcripts import Stamp, blank_unknown_blocks, content_id, time_of

SKILL_OPENING = '<skill name="'
_SKILL_CLOSING = "\n</skill>"
# `pi @notes.md words` puts the file before the words.
_ATTACHED = re.compile(r'<(file) name="')
# pi has no tool for questions. These are those of the extensions that come with it.
_WRITTEN = {
    "question": re.compile(r"\AUser wrote: (.+)", re.DOTALL),
    "questionnaire": re.compile(r": user wrote: (.+)"),
}
_BLOCKS = ("text", "thinking", "toolCall")


class Block(Struct, gc=False):
    type: str = ""
    text: str | None = None
    thinking: str | None = None
    id: str | None = None
    name: str | None = None
    arguments: Any = None


Content = str | list[Block] | None


class Message(Struct, rename="camel", gc=False):
    role: str = ""
    content: Content = None
    timestamp: Any = None
    error_message: str | None = None
    tool_call_id: str | None = None
    tool_name: str | None = None
    is_error: bool | None = None
    details: Any = None
    command: str | None = None
    output: str | None = None
    exit_code: int | None = None
    full_output_path: str | None = None


class Envelope(Struct, gc=False):
    type: Any = None
    id: str | None = None
    timestamp: Any = None
    cwd: str | None = None


class Entry(Envelope, gc=False):
    message: Message | None = None
    summary: str | None = None
    content: Content = None


_decode_entry = msgspec.json.Decoder(Entry).decode
_decode_envelope = msgspec.json.Decoder(Envelope).decode


def stamp(line: bytes) -> Stamp:
    entry = _decode_envelope(line)
    if entry.type == "session":
        return Stamp(time_of(entry.timestamp), entry.id or "", entry.cwd, "unknown")
    return Stamp(time_of(entry.timestamp))


def events(line: bytes) -> Sequence[Event]:
    try:
        entry = _decode_entry(line)
    except msgspec.ValidationError:
        if _decode_envelope(line).type != "message":
            return ()
        entry = _decode_entry(blank_unknown_blocks(line, _BLOCKS))
    found = list(_events(entry))
    if found:
        # The first format has no ids.
        entry_id = entry.id or content_id(line)
        timestamp = time_of(entry.timestamp or (entry.message and entry.message.timestamp))
        for index, event in enumerate(found):
            event.id, event.timestamp = f"{entry_id}:{index}", timestamp
    return found


def _events(entry: Entry) -> Iterator[Event]:
    message = entry.message if entry.type == "message" else None
    if entry.type in ("compaction", "branch_summary"):
        yield from said("system", entry.summary, "summary")
    elif entry.type == "custom_message":
        yield from _injected(entry.content)
    elif message is None:
        return
    elif message.role in ("custom", "hookMessage"):
        yield from _injected(message.content)
    elif message.role == "user":
        for text in _texts(message.content):
            yield from _typed(text)
    elif message.role == "assistant":
        yield from _reply(message)
    elif message.role == "toolResult":
        details = message.details if isinstance(message.details, dict) else {}
        result = _result(_texts(message.content), message.tool_name, details.get("fullOutputPath"))
        result.call_id, result.is_error = message.tool_call_id, bool(message.is_error)
        written = _WRITTEN.get(message.tool_name or "")
        answers = (
            [it for _, text in result.parts for it in written.findall(text)] if written else []
        )
        yield from with_answers(result, answers)
    elif message.role == "bashExecution":
        yield from shell_command(message.command)
        result = _result(_texts(message.output), "bash", message.full_output_path)
        result.is_error = bool(message.exit_code)
        yield result


def _texts(content: Content) -> list[str]:
    if isinstance(content, str):
        return [content]
    return [block.text for block in content or () if block.type == "text" and block.text]


def _injected(content: Content) -> Iterator[Event]:
    for text in _texts(content):
        yield from said("system", text)


def _typed(text: str) -> Iterator[Event]:
    """`/skill:name words` is stored as the skill's whole text, then the words."""
    if text.startswith(SKILL_OPENING) and _SKILL_CLOSING in text:
        end = text.index(_SKILL_CLOSING) + len(_SKILL_CLOSING)
        yield from said("system", text[:end])
        text = text[end:].lstrip("\n")
    for role, piece in apart(text, _ATTACHED):
        yield from said(role, piece)


def _reply(message: Message) -> Iterator[Event]:
    content = message.content
    for block in [Block("text", content)] if isinstance(content, str) else content or ():
        if block.type == "text":
            yield from said("assistant", block.text)
        elif block.type == "thinking":
            yield from said("assistant", block.thinking, "thinking")
        elif block.type == "toolCall":
            yield Event(
                id="",
                role="assistant",
                kind="tool_call",
                parts=list(strings_in(block.arguments)),
                tool=block.name,
                call_id=block.id,
                input=block.arguments,
            )
    for failure in said("assistant", message.error_message):
        failure.is_error = True
        yield failure


def _result(texts: list[str], tool: str | None, spill: object) -> Event:
    return Event(
        id="",
        role="tool",
        kind="tool_result",
        parts=[("", text) for text in texts],
        tool=tool,
        spill=spill if isinstance(spill, str) else None,
    )
