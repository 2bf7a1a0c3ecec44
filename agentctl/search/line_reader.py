"""Reading a transcript that is a JSON Lines file."""

import os
import re
import time
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from functools import cache, cached_property
from typing import TYPE_CHECKING, TypeVar, cast

import msgspec

from agentctl.core.events import Event, Kind
from agentctl.core.files import MIB
from agentctl.core.home import Home
from agentctl.core.jsonl import salvage
from agentctl.core.problems import UNKNOWN_FORMAT, Problems
from agentctl.core.times import from_epoch
from agentctl.runtimes.transcripts import (
    COMPRESSED,
    STILL_WRITING_SECONDS,
    UNDECODABLE,
    LineSessions,
    Link,
    LinkedSessions,
    Stamp,
    Transcript,
)
from agentctl.search.lines import EVERY_LINE, GLANCE, LineFile
from agentctl.search.prefilter import Prefilter
from agentctl.search.reader import Reader, whole_record
from agentctl.store.journal.lanes import Lanes

if TYPE_CHECKING:
    from agentctl.runtimes.meter import Charge, Meter

T = TypeVar("T")

# A call and its result are nearly always this close. Past that, the file is indexed once.
_NEARBY = (16 << 10, 512 << 10)
# One read of this much holds a first line that has a vendor's prompt in it.
_OPENING_WINDOW = 2 * GLANCE
_HEAD_BYTES = 4 << 20
_STEP_BACK_BYTES = MIB
# Records that say nothing and name no folder. A session that never began may have no others.
_BOOKKEEPING = (
    rb'"type": ?"(summary|file-history-[a-z]+|queue-operation|last-prompt|[a-z]+-title|agent-name'
    rb'|(permission-)?mode|session|session_meta|session\.start|session_info|turn_ended)"'
)
# One of these stands in the first bytes of nearly every transcript, which spares decoding any.
_FAMILIAR = re.compile(rb'"parentUuid"|' + _BOOKKEEPING)
_FIRST_BYTES = 256
_marked = cache(Prefilter.for_markers)


def is_familiar(opening: bytes | memoryview) -> bool:
    return _FAMILIAR.search(opening, 0, _FIRST_BYTES) is not None


class LineReader(LineFile, Reader):
    def __init__(
        self,
        transcript: Transcript,
        home: Home,
        problems: Problems,
        lanes: Callable[[], Lanes],
        enough: float,
    ) -> None:
        LineFile.__init__(self, transcript.path, problems, enough)
        Reader.__init__(self, transcript, home, problems, lanes)
        self._format = cast(LineSessions, self.sessions)
        self._head: Stamp | None = None
        self._is_format_checked = False
        self._index: dict[tuple[Kind, str], int] | None = None

    @cached_property
    def _link(self) -> Link | None:
        if not hasattr(self._format, "linker"):
            return None
        return cast(LinkedSessions, self._format).linker(self.transcript, self._lines_for_link)

    def _lines_for_link(
        self, markers: tuple[str, ...] | None = None, path: str | None = None
    ) -> Iterator[tuple[int, bytes]]:
        if markers is None:
            markers = cast(LinkedSessions, self._format).LINK_MARKERS
        if path is None:
            yield from self.lines(_marked(markers), window=None if markers else _OPENING_WINDOW)
        else:
            # Its damage is reported when it is itself read, whatever passes in this one.
            with closing(LineFile(path, self._problems.aside())) as other:
                yield from other.lines(_marked(markers))

    def events(
        self, prefilter: Prefilter = EVERY_LINE, start: int = 0, end: int | None = None
    ) -> Iterator[Event]:
        decode, is_linked = self._format.events, hasattr(self._format, "linker")
        for offset, line in self.lines(prefilter, start, end):
            # A whole record that stands alone needs none of the care below.
            if self._is_format_checked and not is_linked:
                try:
                    events = decode(line)
                except UNDECODABLE:
                    pass
                else:
                    for event in events:
                        event.offset = offset
                        yield event
                    continue
            yield from self._events_of(offset, line, prefilter)
        if not start:
            self._check_format()

    def charges(self, meter: "Meter") -> Iterable["Charge"]:
        return meter.in_lines(self, self._problems)

    def decoded(
        self, markers: tuple[str, ...], decode: Callable[[bytes], Sequence[T]]
    ) -> Iterator[T]:
        for offset, line in self.lines(_marked(markers)):
            yield from self._salvaged(decode, offset, line)
        self._check_format()

    def mostly(
        self, marker: str, usual: Callable[[bytes], T], decode: Callable[[bytes], Sequence[T]]
    ) -> Iterator[list[T]]:
        for offsets, lines in self.lines_with(marker):
            found: list[T] = []
            rest, done = iter(lines), 0
            while done < len(lines):
                before = len(found)
                try:
                    found += map(usual, rest)
                    break
                except UNDECODABLE:
                    done += len(found) - before + 1
                    found += self._salvaged(decode, offsets[done - 1], lines[done - 1])
            yield found
        self._check_format()

    def _salvaged(
        self, decode: Callable[[bytes], Sequence[T]], offset: int, line: bytes
    ) -> Sequence[T]:
        found, damaged = self._decode(decode, line)
        if damaged and self._is_finished(line):
            self._report_damage(offset)
        return found

    def records(self) -> Iterator[Event]:
        for offset, line in self.lines():
            record = whole_record(line, offset)
            for stamp in self._decode(lambda it: [self._format.stamp(it)], line)[0]:
                record.timestamp, record.session_id = stamp.timestamp, stamp.session_id
            linked = self._link(record) if self._link else None
            yield from (record,) if linked is None else linked

    def close(self) -> None:
        # The link refers back to this reader, and a cycle would outlive the scan of its file.
        self.__dict__.pop("_link", None)
        super().close()

    def head(self) -> Stamp:
        """What the file's first records say of its session. The time is the first in the file."""
        if self._head is None:
            timestamp, lane = "", None
            session_id, cwd = self.transcript.session_id, self.transcript.cwd
            for stamp in self._stamps(0, _HEAD_BYTES):
                timestamp, session_id = timestamp or stamp.timestamp, session_id or stamp.session_id
                cwd, lane = cwd or stamp.cwd, lane or stamp.lane
                if cwd and timestamp and (lane or not self._format.NAMES_LANE_LATE):
                    break
            timestamp = timestamp or from_epoch(self.transcript.mtime)
            self._head = Stamp(timestamp, session_id or self._stem(), cwd, lane)
        return self._head

    def name(self) -> str | None:
        def marked(markers: Sequence[str]) -> Iterator[dict[str, object]]:
            for _, line in self.lines(Prefilter.for_markers(markers)):
                records, _ = self._decode(lambda record: [msgspec.json.decode(record)], line)
                yield from (record for record in records if isinstance(record, dict))

        beside = self.sessions.name_beside(self.transcript, self.head().session_id, self._problems)
        return beside or self.sessions.name_within(marked)

    def last_time(self) -> str:
        """The latest time among the file's last records."""
        reach = _NEARBY[0]
        while True:
            stamps = self._stamps(self.size - reach, self.size)
            latest = max((stamp.timestamp for stamp in stamps), default="")
            if latest or reach >= self.size:
                return latest or self.head().timestamp
            reach *= 16

    def last_events(self, count: int, max_bytes: int) -> tuple[list[Event], int]:
        events: list[Event] = []
        end = reach = self.size
        while end and len(events) < count and self.size - reach < max_bytes:
            # Short steps first, since a few events may be all that is wanted.
            reach -= min(_STEP_BACK_BYTES, max(_STEP_BACK_BYTES // 64, self.size - reach))
            start = self.line_start_from(reach)
            events[:0] = self.events(start=start, end=end)
            end = start
        return events[-count:], self.size - end

    def bytes_stored(self) -> int:
        return self.size

    def partner(self, event: Event) -> Event | None:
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

    def _events_between(self, prefilter: Prefilter, start: int, end: int) -> Iterator[Event]:
        return self.events(prefilter, self.line_start_from(start), self.line_start_from(end))

    def _stamps(self, start: int, end: int) -> Iterator[Stamp]:
        stamp, window = self._format.stamp, GLANCE if start else _OPENING_WINDOW
        for offset, line in self.lines(start=self.line_start_from(start), window=window):
            if offset >= end:
                return
            yield from self._decode(lambda record: [stamp(record)], line)[0]

    def _events_of(
        self, offset: int, line: bytes, prefilter: Prefilter = EVERY_LINE
    ) -> Sequence[Event]:
        events, damaged = self._decode(self._format.events, line)
        if damaged:
            self.damaged.add(offset)
        for event in events:
            event.offset = offset
        if events and (link := self._link):
            linked: list[Event] = []
            for event in events:
                others = link(event)
                linked += (event,) if others is None else others
            events = linked
        if damaged and self._is_finished(line) and self._passes_openly(prefilter, line):
            self._report_damage(offset)
        if not self._is_format_checked:
            if events or not self._is_foreign:
                self._is_format_checked = True
            elif self._passes_openly(prefilter, line):
                self._is_format_checked = True
                self._report_format()
        return events

    def _is_finished(self, line: bytes) -> bool:
        return line.endswith(b"\n") or time.time() - self.transcript.mtime > STILL_WRITING_SECONDS

    def _report_damage(self, offset: int) -> None:
        self._problems.warn(
            "damaged_line",
            f"line {self.line_number(offset)} of {self.path} is not one valid record; "
            "any whole records on it were read",
        )

    def _check_format(self) -> None:
        if not self._is_format_checked:
            self._is_format_checked = True
            if not is_familiar(self._read(_FIRST_BYTES, 0)) and self._is_foreign:
                self._report_format()

    def _passes_openly(self, prefilter: Prefilter, line: bytes) -> bool:
        return not (self.hide and prefilter.finders) or prefilter.may_match(self.hide(line))

    @cached_property
    def _is_foreign(self) -> bool:
        """Only for a file that has given no event, so a search pays little for it."""
        has_records = False
        for _, line in self.lines(window=GLANCE):
            if re.search(_BOOKKEEPING, line) or self._decode(self._format.events, line)[0]:
                return False
            stamps, damaged = self._decode(lambda it: [self._format.stamp(it)], line)
            if any(stamp.cwd and stamp.lane for stamp in stamps):
                return False
            has_records = has_records or bool(not damaged and line.removeprefix(BOM_UTF8).strip())
        return has_records

    def _report_format(self) -> None:
        self.has_unknown_format = True
        self._problems.warn(
            UNKNOWN_FORMAT,
            f"not read: {self.path} is in no format of {self.transcript.runtime} that this "
            "agentctl knows; upgrade it, or use `grep`",
        )

    @staticmethod
    def _decode(decode: Callable[[bytes], Sequence[T]], line: bytes) -> tuple[Sequence[T], bool]:
        try:
            return decode(line), False
        except UNDECODABLE:
            records, damaged = salvage(line)
        found: list[T] = []
        for record in records:
            try:
                found += decode(record)
            except UNDECODABLE:
                damaged = True
        return found, damaged

    def _stem(self) -> str:
        return os.path.basename(self.path).removesuffix(COMPRESSED).removesuffix(".jsonl")
