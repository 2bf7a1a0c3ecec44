"""The candidates file: JSON Lines that agentctl and other programs append to."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, NamedTuple

import msgspec
from msgspec import Meta, Struct

from agentctl.core.errors import Unreadable
from agentctl.core.files import MIB, open_regular, too_large
from agentctl.core.jsonl import salvage
from agentctl.core.problems import Problems
from agentctl.core.times import recorded_time
from agentctl.store.journal import JournalEntry, Log, journal

SCHEMA = 1
MAX_FILE_BYTES = 64 * MIB
MAX_LINE_BYTES = MIB

_UTF16_STARTS = (b"\xff\xfe", b"\xfe\xff", b"{\0", b"\0{")


class Candidate(Struct, frozen=True, kw_only=True, gc=False):
    """One line. Fields that it does not know are ignored."""

    schema: int = SCHEMA
    id: Annotated[str, Meta(min_length=1)]
    created_at: str | float
    runtime: str
    kind: str
    title: str
    idea: str
    session_id: str
    anchor: str
    files: tuple[str, ...] | None = ()
    cwd: str | None = None
    # When the anchor was written, which may be months before it was noticed.
    said_at: str | None = None
    source: str | None = None
    status: str | None = None
    reason: str | None = None


class Noticed(JournalEntry, frozen=True, kw_only=True):
    line: Candidate

    @property
    def sighting(self) -> "Sighting":
        return Sighting(recorded_time(self.line.created_at) or self.at, self.line)


class Sighting(NamedTuple):
    # `line.created_at` in the one spelling that sorts.
    time: str
    line: Candidate


class _Version(Struct):
    schema: int = SCHEMA


class _Skipped(NamedTuple):
    cause: str
    code: str = "damaged_line"


def candidates_path(home: Path) -> Path:
    return home / ".cache/agentctl/turn-review-candidates.jsonl"


def noticed_log(home: Path) -> Log[Noticed]:
    return journal(home, "candidates", Noticed)


def all_sightings(home: Path, problems: Problems) -> Iterator[Sighting]:
    """The journal's lines, then the file's, which repeat them and may add other programs'."""
    yield from (entry.sighting for entry in noticed_log(home).read(problems))
    with problems.reading(path := candidates_path(home)):
        yield from read_candidates(path, problems)


def read_candidates(path: Path, problems: Problems) -> Iterator[Sighting]:
    """Every usable line, in the file's order. Each other line is a warning."""
    descriptor, _ = open_regular(path)
    try:
        yield from (sighting for sighting, _ in placed_candidates(path, descriptor, problems))
    finally:
        os.close(descriptor)


def placed_candidates(
    path: Path, descriptor: int, problems: Problems
) -> Iterator[tuple[Sighting, tuple[int, int] | None]]:
    """With the start and length of each line, but for what was saved from a damaged one."""
    if os.fstat(descriptor).st_size > MAX_FILE_BYTES:
        raise too_large(path, MAX_FILE_BYTES)
    if os.pread(descriptor, 2, 0) in _UTF16_STARTS:
        raise Unreadable(
            f"cannot read {path}: it is UTF-16, not UTF-8",
            hint="convert it with `iconv -f utf-16 -t utf-8`",
            code="not_utf8",
        )
    for number, (start, line) in enumerate(_lines(descriptor), 1):
        problems.check_deadline()
        outcomes = _read_line(line)
        if isinstance(outcomes, Sighting):
            yield outcomes, (start, len(line))
            continue
        for outcome in outcomes:
            if isinstance(outcome, Sighting):
                yield outcome, None
            else:
                problems.warn(outcome.code, f"{path}:{number}: {outcome.cause}")


def _lines(descriptor: int) -> Iterator[tuple[int, bytes]]:
    """Each with its start, and with any line end as LF. Of one over the limit, only enough."""
    start = 0
    # Latin-1 keeps each byte, and text mode knows every line end.
    with open(descriptor, encoding="latin-1", newline="", closefd=False) as file:
        while line := file.readline(MAX_LINE_BYTES + 2):
            text = line.rstrip("\r\n")
            yield start, (text if text == line else f"{text}\n").encode("latin-1")
            start += len(line)
            while line and not line.endswith(("\r", "\n")) and len(line) > MAX_LINE_BYTES:
                start += len(line := file.readline(MAX_LINE_BYTES + 2))


def _read_line(line: bytes) -> Sighting | list[Sighting | _Skipped]:
    if line.isspace():
        return []
    if len(line) > MAX_LINE_BYTES:
        return [_Skipped(f"skipped: it is longer than the limit of {MAX_LINE_BYTES // MIB} MiB")]
    try:
        whole = _read_record(line)
        return whole if isinstance(whole, Sighting) else [whole]
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        cause = "it is not UTF-8" if isinstance(error, UnicodeDecodeError) else str(error)
    records, damaged = salvage(line)
    outcomes = [_read_record(record) for record in records]
    is_being_written = (
        not line.endswith(b"\n") and line.lstrip().startswith(b"{") and "truncated" in cause
    )
    if not damaged or is_being_written:
        return outcomes
    # What else a damaged line yields is a fragment of some record, and needs no warning of its own.
    kept = [item for item in outcomes if isinstance(item, Sighting) or item.code != "damaged_line"]
    return [*kept, _Skipped(f"{'kept its whole records' if kept else 'skipped'}: {cause}")]


def _read_record(record: bytes) -> Sighting | _Skipped:
    try:
        if (schema := msgspec.json.decode(record, type=_Version, strict=False).schema) > SCHEMA:
            cause = f"skipped: its schema is {schema}, and this agentctl reads up to {SCHEMA}"
            return _Skipped(cause, "newer_schema")
        line = msgspec.json.decode(record, type=Candidate, strict=False)
    except msgspec.ValidationError as error:
        return _Skipped(f"skipped: {error}")
    if time := recorded_time(line.created_at):
        return Sighting(time, line)
    return _Skipped("skipped: `created_at` is not a time such as 2026-12-25T03:10:00Z")
