"""Hermes's messages, and the events in them. The database and the older files share one shape."""

import json
import re
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct

from agentctl.core.events import Event, said, strings_in
from agentctl.core.jsonl import valid_utf8
from agentctl.runtimes.hermes.permissions import decision_of
from agentctl.runtimes.settings import as_object
from agentctl.runtimes.speakers import with_answers

SKILL_OPENING = "[IMPORTANT: The user has invoked the "
SPILL_MARKER = "<persisted-output>"

_PARTS_PREFIX = "\0json:"
_SUMMARY_OPENINGS = ("[CONTEXT COMPACTION", "[CONTEXT SUMMARY]", "[PRIOR CONTEXT")
_INJECTED_OPENINGS = (
    "[IMPORTANT: ",
    "[SYSTEM: ",
    "[System: ",
    "[System note: ",
    "[ASYNC DELEGATION ",
    "[Background process ",
    "[Continuing toward ",
    "[The work looks complete, but",
    "[Session was just handed off",
    "[Delivered from ",
    "[Your active task list was preserved",
    "Review the conversation above and update the skill library",
    "Review the conversation above and consider saving to memory",
)
# What Hermes puts before, and among, the words that a person typed.
_PREAMBLE = re.compile(
    r"\[(?:IMPORTANT: You are running as a scheduled|System note: |Replying to[: ]"
    r"|The user (?:sent|attached) an? (?!voice)|Triggering message id|USER INITIATED SKILLS RELOAD)"
    r".*?\]\n\n|\[Observed Telegram group context.*?\n\[Current addressed message[^\]]*\]\s*",
    re.S,
)
# What `@file:` and `@diff` stand for.
_ATTACHED = re.compile(r"\n\n--- (?:Attached Context|Context Warnings) ---\n")
# A message typed mid-turn is added to the end of a tool's result.
_STEER, _STEER_END = "\n\n[OUT-OF-BAND USER MESSAGE", "\n[/OUT-OF-BAND USER MESSAGE]"
_REASON = re.compile(r' Reason given by the user: "(.*)"\.', re.S)
_UNANSWERED = ("The user did not provide a", "[user did not respond", "[oneshot mode", "[clarify ")
_INSTRUCTION = re.compile(
    r"\n(?:The user has provided the following instruction alongside the skill invocation|"
    r"User instruction): (.*?)(?=\n\n\[Runtime note:|\n\n\[Loaded as part of the |\Z)",
    re.S,
)
_WRAPPER = re.compile(r'<untrusted_tool_result source="[^\n]*\n[^\n]*\n\n')
_WRAPPER_END = "\n</untrusted_tool_result>"


class Message(Struct, gc=False):
    role: Any = None
    content: Any = None
    tool_calls: Any = None
    reasoning: Any = None
    tool_call_id: Any = None
    tool_name: Any = None
    name: Any = None
    timestamp: Any = None


def events_of(message: Message, record_id: str, timestamp: str, offset: int = 0) -> list[Event]:
    events = list(_events(message))
    for index, event in enumerate(events):
        event.id, event.timestamp, event.offset = f"{record_id}:{index}", timestamp, offset
    return events


def is_summary(message: Message) -> bool:
    return message.role != "tool" and any(
        text.startswith(_SUMMARY_OPENINGS) for text in _texts(message.content)
    )


def identity(message: Message) -> int:
    """The same in a copy, in which Hermes may have shortened a result or a call's arguments."""
    calls = tuple(str(call.get("id")) for call in _calls(message))
    ids = calls or _text(message.tool_call_id)
    return hash((_text(message.role), ids or tuple(_texts(message.content))))


def _events(message: Message) -> Iterator[Event]:
    texts = _texts(message.content)
    if message.role == "tool":
        yield from _result(message, texts)
    elif message.role == "assistant":
        yield from said("assistant", _text(message.reasoning), "thinking")
        for text in texts:
            is_recap = text.startswith(_SUMMARY_OPENINGS)
            yield from said("system", text, "summary") if is_recap else said("assistant", text)
        yield from map(_call, _calls(message))
    elif message.role == "user":
        for text in texts:
            yield from _typed(text)


def _typed(text: str) -> Iterator[Event]:
    if text.startswith(_SUMMARY_OPENINGS):
        yield from said("system", text, "summary")
        return
    if SKILL_OPENING in text and text.startswith("[IMPORTANT: "):
        typed = _INSTRUCTION.search(text)
        yield from said("system", text[: typed.start()] if typed else text)
        if typed:
            yield from _after_preamble(typed[1])
            yield from said("system", text[typed.end() :].lstrip("\n"))
        return
    yield from _after_preamble(text)


def _after_preamble(text: str) -> Iterator[Event]:
    start = 0
    while preamble := _PREAMBLE.match(text, start):
        yield from said("system", preamble[0].rstrip())
        start = preamble.end()
    if text.startswith(_INJECTED_OPENINGS, start):
        yield from said("system", text[start:])
        return
    end = attached.start() if (attached := _ATTACHED.search(text, start)) else len(text)
    yield from said("user", text[start:end])
    yield from said("system", text[end:].lstrip("\n"))


def _calls(message: Message) -> list[dict[str, Any]]:
    calls = message.tool_calls
    calls = _leading_json(calls)[0] if isinstance(calls, str) else calls
    return [call for call in calls if isinstance(call, dict)] if isinstance(calls, list) else []


def _call(call: dict[str, Any]) -> Event:
    function = as_object(call.get("function")) or call
    arguments = function.get("arguments")
    if isinstance(arguments, str):
        # A model's arguments need not be JSON.
        value, rest = _leading_json(arguments)
        arguments = arguments if rest else value
    return Event(
        id="",
        role="assistant",
        kind="tool_call",
        parts=list(strings_in(arguments)),
        tool=_text(function.get("name")) or None,
        call_id=_text(call.get("id")) or None,
        input=arguments,
    )


def _result(message: Message, texts: list[str]) -> list[Event]:
    event = Event(
        id="",
        role="tool",
        kind="tool_result",
        parts=[],
        tool=_text(message.tool_name) or _text(message.name) or None,
        call_id=_text(message.tool_call_id) or None,
    )
    typed: list[object] = []
    for text in texts:
        # Only after JSON or a wrapper, where the tool's own output cannot have put it.
        is_steered = text.endswith(_STEER_END) and text.startswith(("{", "<untrusted_tool_"))
        if wrapper := _WRAPPER.match(text):
            text = text[wrapper.end() :].replace(_WRAPPER_END, "", 1)
        # Hermes appends hints to a result's JSON.
        value, rest = _leading_json(text)
        event.parts += [part for part in (*strings_in(value), ("", rest)) if part[1]]
        fields = as_object(value)
        if is_steered:
            *_, last = f"\n\n{rest}".split(_STEER)
            typed.append(last.partition("]\n")[2].removesuffix(_STEER_END))
        typed += _typed_into(fields, event.tool)
        event.decision = event.decision or decision_of(fields)
        event.is_error |= bool(
            fields.get("exit_code")
            or fields.get("error")
            or fields.get("success") is False
            or text.startswith("Error executing tool")
        )
        if text.startswith(SPILL_MARKER) and (named := re.search("saved to: (.+)", text)):
            event.spill = named[1]
    return with_answers(event, typed)


def _typed_into(fields: dict[str, Any], tool: str | None) -> list[str]:
    """The answer to a question, or the reason for a refusal."""
    if tool in ("clarify", None) and (answer := _text(fields.get("user_response"))):
        choices = fields.get("choices_offered")
        is_picked = isinstance(choices, list) and answer in choices
        return [] if is_picked or answer.startswith(_UNANSWERED) else [answer]
    error = _text(fields.get("error"))
    return _REASON.findall(error) if error.startswith("BLOCKED") else []


def _texts(content: object) -> list[str]:
    if isinstance(content, str):
        if not content.startswith(_PARTS_PREFIX):
            return [content]
        content = _leading_json(content.removeprefix(_PARTS_PREFIX))[0]
    if isinstance(content, dict):
        content = content.get("content") or [content]
    blocks = content if isinstance(content, list) else [content]
    return [text for it in blocks if (text := _text(it) or _text(as_object(it).get("text")))]


def _text(value: object) -> str:
    return value if isinstance(value, str) else ""


def _leading_json(text: str) -> tuple[Any, str]:
    """The object or list that opens the text, if one does, and the rest."""
    if not text.startswith(("{", "[")):
        return None, text
    try:
        return msgspec.json.decode(text), ""
    except (msgspec.DecodeError, RecursionError):
        pass
    try:
        value, end = json.JSONDecoder(parse_constant=lambda _: None).raw_decode(text)
        rest = text[end:]
        # `[1] started` is a line of text.
        if rest.strip() and not (isinstance(value, dict) and rest.startswith("\n")):
            return None, text
        return json.loads(valid_utf8(json.dumps(value, ensure_ascii=False))), rest.strip()
    except (ValueError, RecursionError):
        return None, text
