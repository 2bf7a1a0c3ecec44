"""A session's events as a conversation."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

from agentctl.cli.render.table import Screen
from agentctl.cli.render.text import (
    clip,
    local_time,
    one_line,
    short_event_ids,
    short_path,
    width_of,
    wrap,
)
from agentctl.cli.streams import BOLD, CYAN, DIM, GREEN, RED, YELLOW, escape
from agentctl.core.figures import counted
from agentctl.runtimes.speakers import as_typed
from agentctl.verbs.rows import EventRow

_ROLE_STYLES = {"user": GREEN, "assistant": CYAN, "tool": YELLOW, "system": DIM}
# In brief, more folded lines in a row than this become one.
_MOST_FOLDED = 5


def speaker(event: EventRow) -> str:
    """Who or what an event comes from, in a word or two."""
    if event.kind == "tool_call":
        return f"{event.tool or 'tool'} call"
    if event.kind == "tool_result":
        return f"{event.tool or 'tool'} {'error' if event.is_error else 'result'}"
    return event.role if event.kind == "message" else event.kind


def speaker_style(event: EventRow) -> str:
    return RED if event.is_error else _ROLE_STYLES[event.role]


def text_of(event: EventRow) -> str:
    return (as_typed(event.text) if event.role == "user" else event.text).rstrip("\r\n")


def is_folded(event: EventRow) -> bool:
    """Whether `--brief` gives it as one line."""
    return event.kind != "message"


class Conversation:
    """It remembers what it has shown, so a session can be given to it a part at a time."""

    def __init__(self, screen: Screen, brief: bool = False) -> None:
        self._screen, self._brief = screen, brief
        self._last: EventRow | None = None

    def lines(self, events: Sequence[EventRow]) -> Iterator[str]:
        ids = [it.event_id for it in events]
        short = dict(zip(ids, short_event_ids(ids), strict=True))
        for (*_, is_run), group in groupby(events, self._part):
            run = list(group)
            if is_run:
                is_going_on = self._last and self._part(self._last) == self._part(run[0])
                yield from self._headings(run[0], gap=not is_going_on)
                yield from self._folded(run)
                continue
            for event in run:
                yield from self._headings(event)
                yield from self._whole(event, short[event.event_id])

    def _part(self, event: EventRow) -> tuple[str, str, bool]:
        return event.agent, event.session_id, self._brief and is_folded(event)

    def _headings(self, event: EventRow, gap: bool = True) -> Iterator[str]:
        last, self._last = self._last, event
        day = local_time(event.timestamp, "%Y-%m-%d")
        if not last or (last.agent, last.session_id) != (event.agent, event.session_id):
            agent = "" if event.agent == "self" else event.agent
            lane = "" if event.lane == "unknown" else event.lane
            facts = filter(None, (agent, event.runtime, lane, day, short_path(event.cwd)))
            yield from [""] if last else []
            yield from self._wrapped(f"session {event.session_id}", BOLD)
            yield from self._wrapped(" · ".join(facts), DIM)
        elif day != local_time(last.timestamp, "%Y-%m-%d"):
            yield from ("", *self._wrapped(f"── {day} ──", DIM))
        yield from [""] * gap

    def _whole(self, event: EventRow, event_id: str) -> Iterator[str]:
        paint, width = self._screen.paint, self._screen.width
        who = escape(speaker(event) + (" (subagent)" if event.lane == "subagent" else ""))
        details = escape(f"{local_time(event.timestamp, '%H:%M:%S')}  {event_id}")
        style = f"{BOLD};{speaker_style(event)}"
        if width_of(f"{who}  {details}") <= width:
            yield f"{paint(who, style)}  {paint(details, DIM)}"
        else:
            yield from (*self._wrapped(who, style), *self._wrapped(details, DIM))
        is_aside = event.kind in ("thinking", "tool_result") or event.role == "system"
        for line in wrap(text_of(event), width - 2, is_hanging=True):
            yield f"  {paint(line, DIM if is_aside and not event.is_error else '')}".rstrip(" ")

    def _folded(self, run: list[EventRow]) -> Iterator[str]:
        calls = Counter(it.tool or "tool" for it in run if it.kind == "tool_call")
        if len(run) > _MOST_FOLDED and calls:
            failed = sum(it.is_error for it in run)
            count = counted(calls.total(), "tool call") + f", {failed} failed" * bool(failed)
            tools = ", ".join(f"{tool} {times}" for tool, times in calls.most_common())
            yield self._line("▸", f"{count}:", YELLOW, tools)
            run = [it for it in run if it.kind == "summary"]
        for event in run:
            if event.kind == "tool_call":
                yield self._line("▸", event.tool or "tool", YELLOW, event.text)
            else:
                mark = "✗" if event.is_error else "▸"
                yield self._line(mark, speaker(event), speaker_style(event), event.text)

    def _line(self, mark: str, label: str, style: str, text: str) -> str:
        paint, width = self._screen.paint, self._screen.width - 2
        start = clip(one_line(f"{mark} {label}"), width)
        rest = clip(one_line(text), width - width_of(start) - 1)
        return f"  {paint(start, style)} {paint(rest, DIM)}".rstrip(" ")

    def _wrapped(self, text: str, style: str) -> Iterator[str]:
        return (self._screen.paint(line, style) for line in wrap(escape(text), self._screen.width))
