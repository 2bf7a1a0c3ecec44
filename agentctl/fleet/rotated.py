"""A log together with the files that logrotate has made of it."""

import bz2
import gzip
import heapq
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from agentctl.core.errors import Unreadable
from agentctl.core.files import list_folder
from agentctl.core.problems import Problems
from agentctl.store.journal import E, JournalEntry, Log

_UNPACKERS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
}
# A number, or a date such as -20261225 or .2026-12-25-03; then a compressor's ending.
_ENDING = r"(?:\.(?P<number>\d{1,5})|[-._](?P<date>\d[-._\dT]+))(?P<packed>\.[a-zA-Z]\w*)?"


class RotatedLog(Log[E]):
    """One of the files, which may be compressed."""

    @contextmanager
    def _opened(self) -> Iterator[IO[bytes]]:
        with super()._opened() as file:
            if self.path.suffix in (".zst", ".lz4", ".Z", ".zip"):
                raise self._unreadable("only gzip, bzip2 and xz are read")
            unpack = _UNPACKERS.get(self.path.suffix)
            try:
                yield unpack(file) if unpack else file
            except (EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile) as error:
                raise self._unreadable(str(error)) from error

    def _unreadable(self, cause: str) -> Unreadable:
        return Unreadable(
            f"cannot read all of {self.path}: {cause}",
            hint="unpack it where it is, or restore it from a backup",
        )


def files_of(path: Path, problems: Problems) -> list[Path]:
    """Newest first, so the log itself leads."""
    pattern = re.compile(re.escape(path.name) + _ENDING)
    numbered: dict[int, Path] = {}
    dated: dict[str, Path] = {}
    # A file sorts before its compressed copy, which may be only half made.
    for name in sorted(entry.name for entry in list_folder(path.parent, problems)):
        if not (found := pattern.fullmatch(name)):
            continue
        if found["number"]:
            numbered.setdefault(int(found["number"]), path.with_name(name))
        else:
            dated.setdefault(re.sub(r"\D", "", found["date"]), path.with_name(name))
    by_number = [numbered[key] for key in sorted(numbered)]
    by_date = [dated[key] for key in sorted(dated, reverse=True)]
    if by_number and by_date:
        # The rule was changed at some time, and only the lines say which kind came first.
        return [path, *heapq.merge(by_number, by_date, key=first_time, reverse=True)]
    return [path, *by_number, *by_date]


def first_time(path: Path) -> str:
    """For a file with no line, later than any."""
    first = next(RotatedLog(path, JournalEntry).read(Problems("self")), None)
    return first.at if first else "9"


def arrangement(path: Path) -> set[tuple[str, int]]:
    """It changes with each step of a rotation."""
    entries = list_folder(path.parent, Problems("self"))
    return {(it.name, it.inode()) for it in entries if it.name.startswith(path.name)}
