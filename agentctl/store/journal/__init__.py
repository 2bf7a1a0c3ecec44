"""The journal: what agentctl saw and did in one home, as append-only files, one for each topic."""

import os
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import IO, BinaryIO, Generic, TypeVar

import msgspec
from msgspec import Struct, field

from agentctl.core.files import open_regular
from agentctl.core.problems import Problems
from agentctl.core.times import now
from agentctl.core.versions import NewerSchema, schema_in
from agentctl.store.places import state_dir

SCHEMA = 1

_BLOCK_BYTES = 1 << 16
_REMEDY = "`agentctl doctor` says how to clear it"


class JournalEntry(Struct, frozen=True, kw_only=True):
    schema: int = SCHEMA
    at: str = field(default_factory=now)


E = TypeVar("E", bound=JournalEntry)


class Log(Generic[E]):
    """One JSON Lines file of entries."""

    def __init__(self, path: Path, entry_type: type[E]) -> None:
        self.path = path
        self._type = entry_type

    def append(self, *entries: E) -> None:
        from agentctl.core.writes import append_lines

        append_lines(self.path, msgspec.json.Encoder().encode_lines(entries))

    def read(self, problems: Problems) -> Iterator[E]:
        """Oldest first. A line that cannot be used is a warning, and the rest are still read."""
        return self._usable(self.lines(problems), problems)

    def _usable(
        self, lines: Iterable[tuple[int, E | Exception]], problems: Problems
    ) -> Iterator[E]:
        for number, entry in lines:
            if isinstance(entry, Exception):
                problems.warn("damaged_line", f"{self.path}:{number}: skipped: {entry}; {_REMEDY}")
            else:
                yield entry

    def lines(self, problems: Problems) -> Iterator[tuple[int, E | Exception]]:
        """By its number, each line's entry, or what is wrong with it."""
        with problems.reading(self.path), self._opened() as file:
            yield from self._decoded(file, problems)

    def _opened(self) -> AbstractContextManager[IO[bytes]]:
        return open(open_regular(self.path)[0], "rb")

    def placed(self, descriptor: int, problems: Problems) -> Iterator[tuple[E, tuple[int, int]]]:
        """As `read`, of the file once it is open, with the start and length of each line."""
        start = length = 0

        def measured(file: BinaryIO) -> Iterator[bytes]:
            nonlocal start, length
            for line in file:
                start, length = start + length, len(line)
                yield line

        with open(descriptor, "rb", closefd=False) as file:
            for entry in self._usable(self._decoded(measured(file), problems), problems):
                yield entry, (start, length)

    def newest_first(self, problems: Problems) -> Iterator[E]:
        """For a reader that stops early: the cost is that of the lines it takes."""
        with problems.reading(self.path), open(open_regular(self.path)[0], "rb") as file:
            for _, entry in self._decoded(_lines_backwards(file), problems):
                if isinstance(entry, Exception):
                    problems.warn("damaged_line", f"{self.path}: skipped a line; {_REMEDY}")
                else:
                    yield entry

    def _decoded(
        self, lines: Iterable[bytes], problems: Problems
    ) -> Iterator[tuple[int, E | Exception]]:
        decode = msgspec.json.Decoder(self._type).decode
        for number, line in enumerate(lines, 1):
            entry: E | Exception
            try:
                entry = decode(line)
                schema = entry.schema
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
                if not line.endswith(b"\n") or line.isspace():
                    continue
                # A later version may have another shape, which is no damage.
                entry, schema = error, schema_in(line)
            if schema <= SCHEMA:
                yield number, entry
                continue
            newer = NewerSchema(f"a line of {self.path}", schema, SCHEMA)
            if problems.is_writer:
                raise newer
            problems.warn(newer.code, newer.message)


def _lines_backwards(file: BinaryIO) -> Iterator[bytes]:
    position, lines = file.seek(0, os.SEEK_END), [b""]
    while position:
        size = min(position, _BLOCK_BYTES)
        position = file.seek(position - size)
        # The first line of a block may have begun in the block before it.
        lines = (file.read(size) + lines[0]).splitlines(keepends=True) or [b""]
        yield from reversed(lines[1:])
    yield lines[0]


def journal(home: Path, topic: str, entry_type: type[E]) -> Log[E]:
    return Log(state_dir(home) / "journal" / f"{topic}.jsonl", entry_type)
