"""The parts of opencode's messages, and the events in them."""

import re
from collections.abc import Iterator
from hashlib import blake2s
from typing import Any, NamedTuple

from msgspec import Struct, field

from agentctl.core.events import Decision, Event, Lane, said, strings_in
from agentctl.core.times import recorded_time
from agentctl.runtimes.settings import as_object
from agentctl.runtimes.speakers import apart, disown, is_template, offered, with_answers

# A typed `/name` is stored as the skill's text, then this, then the words that followed it.
SKILL_FOOTER = "Base directory for this skill: "
TYPED_SKILL = re.compile(rf"^{SKILL_FOOTER}(.+)\nRelative paths in this skill .*", re.MULTILINE)
REFUSAL_MARKERS: tuple[str, ...] = ("rejected permission", "specified a rule")

_EDITOR_CONTEXT = re.compile(r"<(system-reminder)>")
_FEEDBACK = " with the following feedback: "
_BARE_QUOTE = re.compile(r'(?<!\\)"')


class State(Struct, gc=False):
    status: Any = None
    input: Any = None
    output: Any = None
    error: Any = None
    metadata: Any = None
    time: Any = None


class Part(Struct, gc=False):
    type: Any = None
    text: Any = None
    synthetic: Any = None
    time: Any = None
    tool: Any = None
    call_id: Any = field(default=None, name="callID")
    state: State | None = None


class Message(Struct, gc=False):
    role: Any = None
    # True in the reply that a compaction made.
    summary: Any = None
    error: Any = None


class Setting(NamedTuple):
    """Where a part stands."""

    message: Message
    created: object
    lane: Lane
    is_subagent: bool


def part_events(part: Part, setting: Setting) -> list[Event]:
    if part.type == "tool" and part.state:
        return _stamped(_tool(part, part.state, setting), setting, part.call_id)
    if part.type not in ("text", "reasoning") or not isinstance(part.text, str):
        return []
    events = list(_text(part, setting))
    for event in events:
        event.timestamp = _time(part.time, "start")
        if setting.is_subagent or (setting.lane == "headless" and is_template(event.parts[0][1])):
            disown(event)
    return _stamped(iter(events), setting, part.type + part.text)


def failure_events(setting: Setting) -> list[Event]:
    text = as_object(as_object(setting.message.error).get("data")).get("message")
    events = _stamped(said("assistant", text), setting, text)
    for event in events:
        event.is_error = True
    return events


def _stamped(found: Iterator[Event], setting: Setting, content: object) -> list[Event]:
    """A fork copies rows under new ids, so an event's id is made of what the copy keeps."""
    record_id = blake2s(f"{setting.created} {content}".encode(), digest_size=6).hexdigest()
    events = list(found)
    for index, event in enumerate(events):
        event.id = f"{record_id}:{index}"
        if event.origin == "answer":
            event.timestamp = events[index - 1].timestamp
        event.timestamp = event.timestamp or recorded_time(setting.created) or ""
    return events


def _text(part: Part, setting: Setting) -> Iterator[Event]:
    text, message = part.text, setting.message
    if part.type == "reasoning":
        yield from said("assistant", text, "thinking")
    elif message.role != "user":
        is_summary = message.summary is True
        yield from said("system", text, "summary") if is_summary else said("assistant", text)
    elif part.synthetic:
        yield from said("system", text)
    else:
        if skill := TYPED_SKILL.search(text):
            yield from said("system", text[: skill.end()])
            text = text[skill.end() :].lstrip("\n")
        text = text if setting.lane == "interactive" else _unquoted(text)
        for role, piece in apart(text, _EDITOR_CONTEXT):
            yield from said(role, piece)


def _unquoted(text: str) -> str:
    """`opencode run` puts quotes around an argument that has a space in it."""
    inner = text[1:-1]
    is_quoted = " " in inner and text[0] == text[-1] == '"' and not _BARE_QUOTE.search(inner)
    return inner.replace('\\"', '"') if is_quoted else text


def _tool(part: Part, state: State, setting: Setting) -> Iterator[Event]:
    """One part holds the call and, once there is one, its result."""
    tool, call_id = (it if isinstance(it, str) else None for it in (part.tool, part.call_id))
    if state.status == "pending":
        return
    yield Event(
        id="",
        role="assistant",
        kind="tool_call",
        parts=list(strings_in(state.input)),
        timestamp=_time(state.time, "start"),
        tool=tool,
        call_id=call_id,
        input=state.input,
    )
    if state.status not in ("completed", "error"):
        return
    failed, metadata = state.status == "error", as_object(state.metadata)
    text = state.error if failed else state.output
    text = text if isinstance(text, str) else ""
    spill = metadata.get("outputPath")
    result = Event(
        id="",
        role="tool",
        kind="tool_result",
        parts=[("", text)],
        timestamp=_time(state.time, "end"),
        tool=tool,
        call_id=call_id,
        is_error=failed or bool(metadata.get("exit")),
        decision=_refusal(text, setting.lane) if failed else None,
        spill=spill if isinstance(spill, str) else None,
    )
    answers = metadata.get("answers") if tool == "question" else None
    if result.decision == Decision(False, "user"):
        yield from with_answers(result, [text.partition(_FEEDBACK)[2]])
    elif isinstance(answers, list):
        labels = offered(as_object(state.input).get("questions"))
        typed = [words for _, words in strings_in(answers) if words not in labels]
        yield from with_answers(result, typed)
    else:
        yield result


def _refusal(error: str, lane: Lane) -> Decision | None:
    if error.startswith("The user has specified a rule"):
        return Decision(False, "rule")
    if error.startswith("The user rejected permission"):
        # `opencode run` asks nobody, and words its own refusal as the user's.
        return Decision(False, "unattended" if lane in ("headless", "cron") else "user")
    return None


def _time(times: object, name: str) -> str:
    return recorded_time(as_object(times).get(name)) or ""
