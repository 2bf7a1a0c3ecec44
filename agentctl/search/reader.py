"""Reading the events of one transcript, and looking things up around them."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import TypeVar

import msgspec

from agentctl.core.errors import Unreadable
from agentctl.core.events import Event, Kind, Lane
from agentctl.core.files import read_bytes
from agentctl.core.home import Home
from agentctl.core.jsonl import salvage
from agentctl.core.problems import Problems
from agentctl.core.times import from_epoch
from agentctl.runtimes import RUNTIMES
from agentctl.runtimes.transcripts import Sessions, Stamp, Transcript
from agentctl.search.lines import EVERY_LINE, GLANCE, MAX_LINE, LineFile
from agentctl.search.prefilter import Prefilter
from agentctl.store.lanes import Lanes

T = TypeVar("T")

# A call and its result are nearly always this close. Past that, the file is indexed once.
_NEARBY = (16 << 10, 512 << 10)
_HEAD_BYTES = 4 << 20
# A last line with no newline is taken to be on its way for this long, and damaged after that.
_STILL_WRITING_SECONDS = 300
_UNDECODABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


class Reader(LineFile):
    def __init__(
        self, transcript: Transcript, home: Home, problems: Problems, lanes: Callable[[], Lanes]
    ) -> None:
        super().__init__(transcript.path, problems)
        self.transcript = transcript
        self.home = home
        self._lanes = lanes
        self._head: Stamp | None = None
        self._index: dict[tuple[Kind, str], int] | None = None

    @property
    def sessions(self) -> Sessions:
        return sessions_of(self.transcript.runtime)

    def events(
        self, prefilter: Prefilter = EVERY_LINE, start: int = 0, end: int | None = None
    ) -> Iterator[Event]:
        for offset, line in self.lines(prefilter, start, end):
            yield from self._events_of(offset, line)

    def head(self) -> Stamp:
        """What the file's first records say of its session. The time is the first in the file."""
        if self._head is None:
            timestamp, session_id, cwd, lane = "", self.transcript.session_id, None, None
            for stamp in self._stamps(0, _HEAD_BYTES):
                timestamp, session_id = timestamp or stamp.timestamp, session_id or stamp.session_id
                cwd, lane = cwd or stamp.cwd, lane or stamp.lane
                if cwd and timestamp:
                    break
            timestamp = timestamp or from_epoch(self.transcript.mtime)
            self._head = Stamp(timestamp, session_id or self._stem(), cwd, lane)
        return self._head

    def last_time(self) -> str:
        """The latest time among the file's last records."""
        reach = _NEARBY[0]
        while True:
            stamps = self._stamps(self.size - reach, self.size)
            latest = max((stamp.timestamp for stamp in stamps), default="")
            if latest or reach >= self.size:
                return latest or self.head().timestamp
            reach *= 16

    def timestamp(self, event: Event) -> str:
        return event.timestamp or self.head().timestamp

    def session_id(self, event: Event) -> str:
        return event.session_id or self.transcript.session_id or self.head().session_id

    def cwd(self, event: Event) -> str | None:
        return event.cwd or self.head().cwd

    def lane(self, event: Event | None = None) -> Lane:
        if self.transcript.is_subagent:
            return "subagent"
        session_id = self.session_id(event) if event else self.head().session_id
        journaled = self._lanes().get((self.transcript.runtime, session_id))
        return journaled or (event and event.lane) or self.head().lane or "unknown"

    def tool(self, event: Event) -> str | None:
        if event.kind == "tool_result" and event.tool is None:
            call = self.partner(event)
            event.tool = call.tool if call else None
        return event.tool

    def partner(self, event: Event) -> Event | None:
        """A result's call, or a call's result."""
        if not (call_id := event.call_id):
            return None
        kind: Kind = "tool_result" if event.kind == "tool_call" else "tool_call"

        def first(events: Iterator[Event] | Sequence[Event]) -> Event | None:
            return next((e for e in events if e.kind == kind and e.call_id == call_id), None)

        if self._index is None:
            mentions = Prefilter.for_markers([call_id])
            for reach in _NEARBY:
                start = event.offset - reach * (kind == "tool_call")
                if partner := first(self._events_between(mentions, start, start + reach)):
                    return partner
            self._index = {(e.kind, e.call_id): e.offset for e in self.events() if e.call_id}
        offset = self._index.get((kind, call_id))
        return None if offset is None else first(self._events_of(offset, self.line_at(offset)))

    def load_spill(self, event: Event, prefilter: Prefilter = EVERY_LINE) -> None:
        """Put a side file's text in place of its preview, or no text if it cannot match."""
        named, event.spill = event.spill, None
        if named is None:
            return
        try:
            if path := self.sessions.spill_path(self.home, self.transcript, named):
                data = read_bytes(path, MAX_LINE, os.O_NOFOLLOW)
                may_match = prefilter.may_match(data)
                event.parts = [("", data.decode(errors="replace"))] if may_match else []
        except (OSError, Unreadable) as error:
            self._problems.cannot_read(named, error)

    def _events_between(self, prefilter: Prefilter, start: int, end: int) -> Iterator[Event]:
        return self.events(prefilter, self.line_start_from(start), self.line_start_from(end))

    def _stamps(self, start: int, end: int) -> Iterator[Stamp]:
        stamp = self.sessions.stamp
        for offset, line in self.lines(start=self.line_start_from(start), window=GLANCE):
            if offset >= end:
                return
            yield from self._decode(lambda record: [stamp(record)], line)[0]

    def _events_of(self, offset: int, line: bytes) -> Sequence[Event]:
        events, damaged = self._decode(self.sessions.events, line)
        for event in events:
            event.offset = offset
        if damaged and (
            line.endswith(b"\n") or time.time() - self.transcript.mtime > _STILL_WRITING_SECONDS
        ):
            self._problems.warn(
                "damaged_line",
                f"line {self.line_number(offset)} of {self.path} is not one valid record; "
                "any whole records on it were read",
            )
        return events

    @staticmethod
    def _decode(decode: Callable[[bytes], Sequence[T]], line: bytes) -> tuple[Sequence[T], bool]:
        try:
            return decode(line), False
        except _UNDECODABLE:
            records, damaged = salvage(line)
        found: list[T] = []
        for record in records:
            try:
                found += decode(record)
            except _UNDECODABLE:
                damaged = True
        return found, damaged

    def _stem(self) -> str:
        return os.path.basename(self.path).removesuffix(".jsonl")


@cache
def sessions_of(runtime: str) -> Sessions:
    return RUNTIMES[runtime].sessions
