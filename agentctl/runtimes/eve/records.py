"""The lines that `agent/hooks/agentctl.ts` writes, and the events in them. See docs/eve.md."""

from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct

from agentctl.core.events import Cause, Decision, Event, Kind, Lane, Role, strings_in
from agentctl.runtimes.meter import Count
from agentctl.runtimes.settings import as_object
from agentctl.runtimes.speakers import disown
from agentctl.runtimes.transcripts import Stamp, time_of

# A later one must not add to an earlier one's file, or the reader would not report its lines.
SCHEMA = 1
SKILL_TOOL = "eve__skill"

_SAID: dict[str, tuple[Role, Kind]] = {
    "prompt": ("user", "message"),
    "continuation": ("user", "message"),
    "reply": ("assistant", "message"),
    "thinking": ("assistant", "thinking"),
    "error": ("assistant", "message"),
}


class Usage(Struct, rename="camel", gc=False):
    # With those that were read from the cache, and written to it.
    input_tokens: Count = 0
    output_tokens: Count = 0
    cache_read_tokens: Count = 0
    cache_write_tokens: Count = 0
    cost_usd: float | None = None


class _Versioned(Struct, gc=False):
    schema: Any = None


class Record(_Versioned, gc=False):
    type: str = ""
    id: str = ""
    time: str = ""
    cwd: str | None = None
    lane: Lane | None = None
    speaker: str | None = None
    text: str = ""
    call: str | None = None
    tool: str | None = None
    skill: str | None = None
    input: Any = None
    outcome: str = ""
    output: Any = None
    refused: Cause | None = None
    model: str = ""
    usage: Usage | None = None


_decode = msgspec.json.Decoder(Record).decode
_decode_version = msgspec.json.Decoder(_Versioned).decode


def records(line: bytes) -> Sequence[Record]:
    """None of another version. The reader reports a file that has only those."""
    try:
        record = _decode(line)
    except msgspec.ValidationError:
        if _decode_version(line).schema == SCHEMA:
            raise
        return ()
    return (record,) if record.schema == SCHEMA else ()


def stamp(line: bytes) -> Stamp:
    return next((Stamp(time_of(it.time), "", it.cwd, it.lane) for it in records(line)), Stamp())


def events(line: bytes) -> Sequence[Event]:
    return [event for record in records(line) if (event := _event(record))]


def _event(record: Record) -> Event | None:
    if record.type in _SAID and record.text:
        role, kind = _SAID[record.type]
        event = Event(id=record.id, role=role, kind=kind, parts=[("", record.text)])
        event.is_error = record.type == "error"
    elif record.type == "call":
        given = {"name": record.skill} if record.skill else record.input
        event = Event(id=record.id, role="assistant", kind="tool_call", parts=[*strings_in(given)])
        event.tool, event.input = record.tool, given
    elif record.type == "result":
        event = Event(id=record.id, role="tool", kind="tool_result", parts=_printed(record.output))
        # A command that ran has the outcome `completed`, whatever its status.
        status = as_object(record.output).get("exitCode")
        event.is_error = record.outcome != "completed" or bool(status)
        event.decision = Decision(False, record.refused) if record.refused else None
    else:
        return None
    event.timestamp, event.call_id = time_of(record.time), record.call
    if record.lane == "subagent" or record.type == "continuation":
        disown(event)
    return event


def _printed(output: object) -> list[tuple[str, str]]:
    if "exitCode" in (fields := as_object(output)):
        output = [fields.get("stdout"), fields.get("stderr")]
    return [part for part in strings_in(output) if part[1]]
