"""The lines of a Cursor transcript. They have no ids, no results, and a time only in a prompt."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, timedelta, timezone
from functools import cache, cached_property
from typing import Any

import msgspec
from msgspec import Struct

from agentctl.core.events import Event, Role, strings_in
from agentctl.core.files import MIB, read_text
from agentctl.core.jsonl import salvage
from agentctl.core.times import format_time
from agentctl.runtimes.settings import Settings, as_object, as_text
from agentctl.runtimes.speakers import apart, disown
from agentctl.runtimes.transcripts import Sieve, Stamp, Transcript, content_id

LINK_MARKERS: tuple[str, ...] = ("<timestamp>",)

_OPENING, _CLOSING = "<user_query>", "</user_query>"
_ADDED = re.compile(r"<([a-z]+(?:_[a-z]+)+|rules)(?=[\s>])")
_TAG = re.compile(r"<timestamp>([^<]{0,100})</timestamp>")
# Such as `Saturday, May 23, 2026, 10:15 AM (UTC+5:30)`.
_TIME = re.compile(
    r"(?P<month>[a-z]{3})[a-z]* (?P<day>\d+), (?P<year>\d{4}),? (?:at )?"
    r"(?P<hour>\d+):(?P<minute>\d+)\s*(?P<half>[ap]m)? "
    r"\(utc(?:(?P<sign>[-+])(?P<hours>\d\d?)(?::(?P<minutes>\d\d))?)?\)"
)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
MAX_BYTES = 64 * MIB

_TURN = re.compile(r"^(user|assistant|A):[ \t]*$", re.MULTILINE)
_MARK = re.compile(r"^\[(Thinking|Tool call|Tool result)\] ?", re.MULTILINE)
_ARGUMENT = re.compile(r"^  (\w+): ?", re.MULTILINE)


class Line(Struct, gc=False):
    role: Any = None
    message: Any = None


_decode = msgspec.json.Decoder(Line).decode


def stamp(line: bytes) -> Stamp:
    record = _decode(line)
    texts = (as_text(block.get("text")) for block in _blocks(record) if record.role == "user")
    return Stamp(next(filter(None, map(time_in, texts)), ""))


def events(line: bytes) -> Sequence[Event]:
    record = _decode(line)
    found: list[Event] = []
    for block in _blocks(record):
        if isinstance(text := block.get("text"), str) and block.get("type") == "text":
            found += prompt(text) if record.role == "user" else said("assistant", text)
        elif block.get("type") == "tool_use":
            found.append(call(as_text(block.get("name")), block.get("input")))
    for index, event in enumerate(found):
        event.id = f"{content_id(line)}:{index}"
    return found


def _blocks(record: Line) -> list[Settings]:
    content = as_object(record.message).get("content")
    if record.role not in ("user", "assistant"):
        return []
    if isinstance(content, list):
        return list(map(as_object, content))
    return [{"type": "text", "text": content}]


def prompt(text: str) -> list[Event]:
    """Around what was typed stands what Cursor added: rules, open files, attached skills."""
    before, opened, rest = text.partition(_OPENING)
    typed, closed, after = rest.rpartition(_CLOSING)
    added = _TAG.split(before)[::2]
    if not opened:
        spoken = (each for piece in added for each in apart(piece.strip(), _ADDED))
        return [event for role, piece in spoken for event in said(role, piece)]
    typed, after = (typed, after) if closed else (rest, "")
    pieces = [event for piece in added for event in said("system", piece)]
    # Prompts that were queued share a message.
    first, *others = typed.split(_CLOSING)
    pieces += said("user", first)
    for other in others:
        between, reopened, words = other.partition(_OPENING)
        pieces += [*said("system" if reopened else "user", between), *said("user", words)]
    return [*pieces, *said("system", after)]


def said(role: Role, text: str) -> list[Event]:
    text = text.strip()
    return [Event(id="", role=role, kind="message", parts=[("", text)])] if text else []


def call(tool: str, arguments: object) -> Event:
    parts = list(strings_in(arguments))
    return Event(id="", role="assistant", kind="tool_call", parts=parts, tool=tool, input=arguments)


def time_in(prompt: str) -> str:
    tag = _TAG.search(prompt.partition(_OPENING)[0])
    if not (time := tag and _TIME.search(tag[1].lower())):
        return ""
    hour = int(time["hour"])
    hour = hour % 12 + 12 * (time["half"] == "pm") if time["half"] else hour
    ahead = timedelta(hours=int(time["hours"] or 0), minutes=int(time["minutes"] or 0))
    try:
        day = int(time["year"]), _MONTHS.index(time["month"]) + 1, int(time["day"])
        zone = timezone(-ahead if time["sign"] == "-" else ahead)
        return format_time(datetime(*day, hour, int(time["minute"]), tzinfo=zone))
    except (ValueError, OverflowError):
        return ""


def event_id(transcript: Transcript, offset: int, within: str) -> str:
    """By its place, since the same words in two sessions are two events."""
    record, _, index = within.rpartition(":")
    name = transcript.path.rpartition("/")[2] + record
    return f"{offset:08x}{content_id(name.encode(errors='replace'))}:{index}"


def linker(
    transcript: Transcript, lines: Callable[[], Iterator[tuple[int, bytes]]]
) -> Callable[[Event], None]:
    """Each event has the time of the prompt before it."""

    @cache
    def times() -> list[tuple[int, str]]:
        return [
            (offset, time)
            for offset, line in lines()
            for record in salvage(line).records
            if (time := stamp(record).timestamp)
        ]

    def link(event: Event) -> None:
        event.id = event_id(transcript, event.offset, event.id)
        place = bisect_right(times(), event.offset, key=lambda entry: entry[0])
        event.timestamp = times()[place - 1][1] if place else ""
        if transcript.is_subagent:
            disown(event)

    return link


class PlainText:
    """An older transcript: text under `user:` and `assistant:`, with bracketed marks."""

    def __init__(self, transcript: Transcript) -> None:
        self._transcript = transcript

    @cached_property
    def _turns(self) -> list[tuple[str, str]]:
        _, *pieces = _TURN.split(read_text(self._transcript.path, MAX_BYTES))
        return list(zip(pieces[::2], pieces[1::2], strict=True))

    def head(self) -> Stamp:
        times = (time_in(text) for speaker, text in self._turns if speaker == "user")
        return Stamp(next(filter(None, times), ""), cwd=self._transcript.cwd)

    def name(self) -> None:
        return None

    def size(self) -> int:
        return self._transcript.size

    def records(self) -> Iterator[bytes]:
        yield read_text(self._transcript.path, MAX_BYTES).encode()

    def events(self, sieve: Sieve | None = None, last: int | None = None) -> Iterator[Event]:
        timestamp = ""
        for number, (speaker, text) in enumerate(self._turns):
            timestamp = (speaker == "user" and time_in(text)) or timestamp
            for index, event in enumerate(prompt(text) if speaker == "user" else _reply(text)):
                event.id = event_id(self._transcript, number, str(index))
                event.offset, event.timestamp = number, timestamp
                if self._transcript.is_subagent:
                    disown(event)
                yield event


def _reply(text: str) -> Iterator[Event]:
    opening, *pieces = _MARK.split(text)
    yield from said("assistant", opening)
    for mark, body in zip(pieces[::2], pieces[1::2], strict=True):
        # Nothing marks where a thought or a result ends, and what the agent says begins.
        tool, _, rest = body.partition("\n")
        if mark == "Tool call":
            _, *fields = _ARGUMENT.split(rest)
            arguments = dict(zip(fields[::2], map(str.strip, fields[1::2]), strict=True))
            yield call(tool.strip(), arguments or rest.strip())
        elif mark == "Tool result" and rest.strip():
            parts = [("", rest.strip())]
            yield Event(id="", role="tool", kind="tool_result", parts=parts, tool=tool.strip())
        elif mark == "Thinking" and body.strip():
            yield Event(id="", role="assistant", kind="thinking", parts=[("", body.strip())])
