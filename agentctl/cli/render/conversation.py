"""A session's events, whole, as a conversation."""

from collections.abc import Iterator, Sequence

from agentctl.cli.render.table import Screen
from agentctl.cli.render.text import local_time, short_path, width_of, wrap
from agentctl.cli.streams import BOLD, CYAN, DIM, GREEN, RED, YELLOW, escape
from agentctl.verbs.rows import EventRow

_ROLE_STYLES = {"user": GREEN, "assistant": CYAN, "tool": YELLOW, "system": DIM}


def speaker(event: EventRow) -> str:
    """Who or what an event comes from, in a word or two."""
    if event.kind == "tool_call":
        return f"{event.tool or 'tool'} call"
    if event.kind == "tool_result":
        return f"{event.tool or 'tool'} {'error' if event.is_error else 'result'}"
    return event.role if event.kind == "message" else event.kind


def speaker_style(event: EventRow) -> str:
    return RED if event.is_error else _ROLE_STYLES[event.role]


def conversation(events: Sequence[EventRow], screen: Screen) -> Iterator[str]:
    session = None
    for event in events:
        if session != (event.agent, event.session_id):
            if session:
                yield ""
            session = (event.agent, event.session_id)
            yield from _session_heading(event, screen)
        yield ""
        yield from _event_heading(event, screen)
        style = DIM if event.kind == "thinking" else ""
        for line in wrap(event.text.rstrip("\r\n"), screen.width - 2):
            yield f"  {screen.paint(line, style)}".rstrip(" ")


def _session_heading(event: EventRow, screen: Screen) -> Iterator[str]:
    agent = "" if event.agent == "self" else event.agent
    day = local_time(event.timestamp, "%Y-%m-%d")
    facts = " · ".join(filter(None, (agent, event.runtime, event.lane, day, short_path(event.cwd))))
    for text, style in ((f"session {event.session_id}", BOLD), (facts, DIM)):
        yield from (screen.paint(line, style) for line in wrap(escape(text), screen.width))


def _event_heading(event: EventRow, screen: Screen) -> Iterator[str]:
    who = escape(speaker(event) + (" (subagent)" if event.lane == "subagent" else ""))
    details = escape(f"{local_time(event.timestamp, '%H:%M:%S')}  {event.event_id}")
    style = f"{BOLD};{speaker_style(event)}"
    if width_of(f"{who}  {details}") <= screen.width:
        yield f"{screen.paint(who, style)}  {screen.paint(details, DIM)}"
    else:
        yield from (screen.paint(line, style) for line in wrap(who, screen.width))
        yield from (screen.paint(line, DIM) for line in wrap(details, screen.width))
