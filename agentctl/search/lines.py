"""Reading the lines of a large file that pass a prefilter, in constant memory.

The file is read into one small buffer, not mapped: a file that is cut short under a map kills the
process, and the copy leaves the bytes in the CPU's cache for the prefilter's passes.
"""

import os
from collections.abc import Iterator, Sequence
from typing import Any

import stringzilla

from agentctl.core.errors import Unreadable
from agentctl.core.files import MIB, not_utf8, open_regular
from agentctl.core.problems import Problems
from agentctl.search.prefilter import Finder, Prefilter

Span = tuple[int, int]

WINDOW = 128 * 1024
MAX_LINE = 64 * MIB
EVERY_LINE = Prefilter(())

_count: Any = stringzilla.count
# Buffers are kept for reuse: zeroing a new one costs as much as scanning it.
_spare_buffers: list[bytearray] = []


class LineFile:
    def __init__(self, path: str, problems: Problems) -> None:
        self.path = path
        self._problems = problems
        self._descriptor, status = open_regular(path)
        # What is appended from now on is left for the next query.
        self.size = status.st_size
        self._counted = (0, 1)

    def close(self) -> None:
        os.close(self._descriptor)

    def lines(
        self, prefilter: Prefilter = EVERY_LINE, start: int = 0, end: int | None = None
    ) -> Iterator[tuple[int, bytes]]:
        """Each line that passes, with its offset and its newline, if it has one yet."""
        end = self.size if end is None else min(end, self.size)
        buffer = _spare_buffers.pop() if _spare_buffers else bytearray(WINDOW)
        view, finders = memoryview(buffer), prefilter.finders
        try:
            while start < end:
                self._problems.check_deadline()
                filled = os.preadv(self._descriptor, [view[: end - start]], start)
                if start == 0 and buffer.startswith((b"\xff\xfe", b"\xfe\xff"), 0, filled):
                    raise not_utf8(self.path)
                is_last = filled < len(buffer) or start + filled == end
                whole = filled if is_last else buffer.rfind(b"\n") + 1
                if not whole and not is_last:
                    length = self._line_length(start, end)
                    if length <= MAX_LINE:
                        line = os.pread(self._descriptor, length, start)
                        if prefilter.may_match(line):
                            yield start, line
                    else:
                        self._report_long_line(start)
                    start += length
                    continue
                spans = _passing(finders, buffer, view[:whole]) if finders else _all(buffer, whole)
                for line_start, line_end in spans:
                    yield start + line_start, bytes(view[line_start:line_end])
                if is_last:
                    return
                start += whole
        finally:
            _spare_buffers.append(buffer)

    def line_start_from(self, offset: int) -> int:
        """The start of the first line that begins at or after `offset`."""
        before = min(offset, self.size) - 1
        return 0 if before < 0 else before + self._line_length(before, self.size)

    def line_at(self, offset: int) -> bytes:
        return os.pread(self._descriptor, self._line_length(offset, self.size), offset)

    def line_number(self, offset: int) -> int:
        """Counted on demand and onwards from the last answer, as most files have no hit."""
        position, number = self._counted if self._counted[0] <= offset else (0, 1)
        while chunk := os.pread(self._descriptor, min(WINDOW // 2, offset - position), position):
            number += _count(chunk, b"\n")
            position += len(chunk)
        self._counted = (position, number)
        return number

    def _line_length(self, start: int, end: int) -> int:
        position = start
        while chunk := os.pread(self._descriptor, min(WINDOW // 8, end - position), position):
            if (newline := chunk.find(b"\n")) >= 0:
                return position + newline + 1 - start
            position += len(chunk)
            self._problems.check_deadline()
        return max(1, position - start)

    def _report_long_line(self, offset: int) -> None:
        self._problems.error(
            Unreadable(
                f"skipped line {self.line_number(offset)} of {self.path}: "
                f"it is longer than the limit of {MAX_LINE // MIB} MiB",
                hint="read it with another tool, such as `rg` or `jq`",
                code="too_large",
            )
        )


def _passing(finders: Sequence[Finder], buffer: bytearray, window: memoryview) -> list[Span]:
    spans = set()
    end = len(window)
    for find in finders:
        found = find(window, 0)
        while found >= 0:
            line_end = buffer.find(b"\n", found, end) + 1 or end
            spans.add((buffer.rfind(b"\n", 0, found) + 1, line_end))
            found = find(window, line_end) if line_end < end else -1
    return sorted(spans)


def _all(buffer: bytearray, end: int) -> Iterator[Span]:
    start = 0
    while start < end:
        line_end = buffer.find(b"\n", start, end) + 1 or end
        yield start, line_end
        start = line_end
