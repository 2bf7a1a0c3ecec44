"""Turning events into rows."""

from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any

from agentctl.core.events import Event
from agentctl.core.redaction import redact
from agentctl.search.reader import Reader
from agentctl.verbs.rows import SNIPPET_CHARS, EventRow, Hit


def place_of(reader: Reader, event: Event) -> dict[str, Any]:
    """Every field of an event's row but its text."""
    return {
        "agent": reader.home.agent,
        "runtime": reader.transcript.runtime,
        "session_id": reader.session_id(event),
        "event_id": event.id,
        "lane": reader.lane(event),
        "cwd": reader.cwd(event),
        "path": reader.path,
        "line": reader.line_number(event.offset),
        "timestamp": reader.timestamp(event),
        "role": event.role,
        "kind": event.kind,
        "tool": reader.tool(event),
        "is_error": event.is_error,
    }


def event_row(reader: Reader, event: Event, redacted: bool, width: int | None = None) -> EventRow:
    reader.load_spill(event)
    parts = event.parts
    if redacted:
        parts = [(redact(key), redact(text, key)) for key, text in parts]
    text = "\n".join(f"{key}: {text}" if key and len(parts) > 1 else text for key, text in parts)
    return EventRow(**place_of(reader, event), text=text[:width])


def with_tools(events: Iterator[Event]) -> Iterator[Event]:
    """In a pass over every event, a result's call has just gone by: no look-up is needed."""
    tools: dict[str | None, str | None] = {}
    for event in events:
        if event.kind == "tool_call":
            tools[event.call_id] = event.tool
        elif event.kind == "tool_result" and event.call_id:
            event.tool = event.tool or tools.pop(event.call_id, None)
        yield event


def add_context(reader: Reader, hits: Mapping[str, Hit], size: int, redacted: bool) -> None:
    """Fill in `before` and `after` of one transcript's hits, which are keyed by event id."""
    rows: dict[str, EventRow] = {}

    def row(event: Event) -> EventRow:
        if event.id not in rows:
            rows[event.id] = event_row(reader, event, redacted, SNIPPET_CHARS)
        return rows[event.id]

    waiting = dict(hits)
    recent: deque[Event] = deque(maxlen=size)
    filling: list[list[EventRow]] = []
    for event in with_tools(reader.events()):
        if hit := waiting.pop(event.id, None):
            hit.before = [row(earlier) for earlier in recent]
        for after in filling:
            after.append(row(event))
        filling = [after for after in filling if len(after) < size]
        if hit:
            hit.after = []
            filling.append(hit.after)
        if not (waiting or filling):
            return
        recent.append(event)
