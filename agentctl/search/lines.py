"""Reading the lines of a large file that pass a prefilter, in constant memory.

The file is read into one small buffer, not mapped: a file that is cut short under a map kills the
process, and the copy leaves the bytes in the CPU's cache for the prefilter's passes.
"""

import os
from collections.abc import Iterator, Sequence
from math import inf
from mmap import MAP_PRIVATE, mmap
from typing import Any

import stringzilla

from agentctl.core.errors import Unreadable
from agentctl.core.files import MIB, not_utf8, open_regular
from agentctl.core.problems import Problems
from agentctl.runtimes.transcripts import COMPRESSED
from agentctl.search.needles import Finder
from agentctl.search.prefilter import Prefilter

Span = tuple[int, int]

WINDOW = 256 * 1024
# For a look at a few lines.
GLANCE = 16 * 1024
MAX_LINE = 64 * MIB
EVERY_LINE = Prefilter()

_NO_WINDOW = (0, memoryview(b""))
_count: Any = stringzilla.count
_find: Any = stringzilla.find
# Buffers are kept for reuse: zeroing a new one costs as much as scanning it.
# They are anonymous maps, which start on a page. A bytearray of this size starts 16 bytes past one,
# and there AMD's Zen copies from the page cache three times as slowly.
_spare_buffers: list[mmap] = []


class LineFile:
    def __init__(self, path: str, problems: Problems, enough: float = inf) -> None:
        """Of a compressed file, no more than `enough` bytes need be had."""
        self.path = path
        self._problems = problems
        self._descriptor, status = open_regular(path)
        # What is appended from now on is left for the next query.
        self.size = status.st_size
        self._counted = (0, 1)
        # The offset and bytes of the window whose lines are being given out.
        self._window = _NO_WINDOW
        self._inflated: memoryview | None = None
        if path.endswith(COMPRESSED):
            from agentctl.search.compressed import inflate

            try:
                self._inflated = memoryview(inflate(path, self._descriptor, problems, enough))
            except BaseException:
                self.close()
                raise
            self.size = len(self._inflated)

    def close(self) -> None:
        os.close(self._descriptor)
        self._inflated = None

    def lines(
        self,
        prefilter: Prefilter = EVERY_LINE,
        start: int = 0,
        end: int | None = None,
        window: int | None = None,
    ) -> Iterator[tuple[int, bytes]]:
        """Each line that passes, with its offset and its newline, if it has one yet."""
        finders = prefilter.finders
        for first, buffer, data in self._windows(start, end, window):
            if isinstance(data, int):
                yield from self._long_line(prefilter, first, data)
                continue
            spans = _passing(finders, buffer, data) if finders else _all(buffer, len(data))
            current = (first, data)
            for line_start, line_end in spans:
                self._window = current
                yield first + line_start, buffer[line_start:line_end]

    def lines_with(self, marker: str) -> Iterator[tuple[list[int], list[bytes]]]:
        """A window's offsets and lines at once, for a marker so common that each step counts."""
        needle = marker.encode()
        for first, buffer, data in self._windows(0, None, None):
            if isinstance(data, int):
                for offset, line in self._long_line(Prefilter.for_markers([marker]), first, data):
                    yield [offset], [line]
                continue
            offsets, lines = [], []
            end, size, before, after = 0, len(data), buffer.rfind, buffer.find
            while end < size and (found := _find(data, needle, end)) >= 0:
                start, end = before(b"\n", 0, found) + 1, after(b"\n", found, size) + 1 or size
                offsets.append(first + start)
                lines.append(buffer[start:end])
            yield offsets, lines

    def _windows(
        self, start: int, end: int | None, window: int | None
    ) -> Iterator[tuple[int, mmap, memoryview | int]]:
        """Each offset, with the whole lines that the buffer holds, or a longer line's length."""
        end = self.size if end is None else min(end, self.size)
        buffer = _spare_buffers.pop() if _spare_buffers else mmap(-1, WINDOW, MAP_PRIVATE)
        view = memoryview(buffer)[:window]
        try:
            while start < end:
                self._problems.check_deadline()
                filled = self._read_into(view[: end - start], start)
                if start == 0 and buffer[: min(2, filled)] in (b"\xff\xfe", b"\xfe\xff"):
                    raise not_utf8(self.path)
                is_last = filled < len(view) or start + filled == end
                whole = filled if is_last else buffer.rfind(b"\n", 0, filled) + 1
                if not whole and not is_last:
                    length = self._line_length(start, end)
                    yield start, buffer, length
                    start += length
                    continue
                data = view[:whole]
                yield start, buffer, data
                self._window = _NO_WINDOW
                if is_last:
                    return
                position, number = self._counted
                if end == self.size and position and start <= position < start + whole:
                    # Where one hit was numbered more will follow: count before the bytes are gone.
                    number += _count(data[position - start :], b"\n")
                    self._counted = (start + whole, number)
                start += whole
        finally:
            self._window = _NO_WINDOW
            _spare_buffers.append(buffer)

    def line_start_from(self, offset: int) -> int:
        """The start of the first line that begins at or after `offset`."""
        before = min(offset, self.size) - 1
        return 0 if before < 0 else before + self._line_length(before, self.size)

    def line_at(self, offset: int) -> bytes:
        return self._read(self._line_length(offset, self.size), offset)

    def line_number(self, offset: int) -> int:
        """Counted on demand, from the last answer, as most files have no hit."""
        position, number = self._counted
        if offset < position:
            number -= self._newlines(offset, position)
        else:
            number += self._newlines(position, offset)
        self._counted = (offset, number)
        return number

    def _read(self, size: int, offset: int) -> bytes:
        if self._inflated is None:
            return os.pread(self._descriptor, size, offset)
        return bytes(self._inflated[offset : offset + size])

    def _read_into(self, view: memoryview, offset: int) -> int:
        if self._inflated is None:
            return os.preadv(self._descriptor, [view], offset)
        data = self._inflated[offset : offset + len(view)]
        view[: len(data)] = data
        return len(data)

    def _newlines(self, start: int, end: int) -> int:
        count = 0
        first, data = self._window
        if first < end <= first + len(data):
            count = _count(data[max(0, start - first) : end - first], b"\n")
            end = first
        for position in range(start, end, WINDOW // 4):
            size = min(WINDOW // 4, end - position)
            count += _count(self._read(size, position), b"\n")
        return count

    def _line_length(self, start: int, end: int) -> int:
        position = start
        while chunk := self._read(min(GLANCE, end - position), position):
            if (newline := chunk.find(b"\n")) >= 0:
                return position + newline + 1 - start
            position += len(chunk)
            self._problems.check_deadline()
        return max(1, position - start)

    def _long_line(
        self, prefilter: Prefilter, offset: int, length: int
    ) -> Iterator[tuple[int, bytes]]:
        if length <= MAX_LINE:
            line = self._read(length, offset)
            if prefilter.may_match(line):
                yield offset, line
            return
        self._problems.error(
            Unreadable(
                f"skipped line {self.line_number(offset)} of {self.path}: "
                f"it is longer than the limit of {MAX_LINE // MIB} MiB",
                hint="read it with another tool, such as `rg` or `jq`",
                code="too_large",
            )
        )


def _passing(finders: Sequence[Finder], buffer: mmap, window: memoryview) -> list[Span]:
    spans = []
    end = len(window)
    for find in finders:
        line_end = 0
        for found in find(window):
            if found >= line_end:
                line_end = buffer.find(b"\n", found, end) + 1 or end
                spans.append((buffer.rfind(b"\n", 0, found) + 1, line_end))
    return spans if len(finders) == 1 else sorted(set(spans))


def _all(buffer: mmap, end: int) -> Iterator[Span]:
    start = 0
    while start < end:
        line_end = buffer.find(b"\n", start, end) + 1 or end
        yield start, line_end
        start = line_end
