"""Adding candidates. The journal holds them; the file in `~/.cache` is a copy for others."""

import os
from collections.abc import Iterable, Iterator, Sequence
from hashlib import blake2b
from itertools import chain
from pathlib import Path

import msgspec

from agentctl.core.locks import locked
from agentctl.core.problems import Problems
from agentctl.core.writes import append_lines
from agentctl.store.candidates import (
    MAX_FILE_BYTES,
    MAX_LINE_BYTES,
    Candidate,
    Noticed,
    candidates_path,
    noticed_log,
    read_candidates,
)

_BATCH_BYTES = 1 << 20


def add_candidates(home: Path, new: Sequence[Candidate], problems: Problems) -> None:
    """Also brings the journal and the copy into step, so call it with none to do only that.

    Adding a line that is already there changes nothing, so a review that was killed can be redone.
    """
    path, log = candidates_path(home), noticed_log(home)
    with locked(home, "candidates"):
        # Of each line in the journal, whether the copy has it.
        is_copied = {_identity(entry.line): False for entry in log.read(problems)}

        def in_the_copy() -> Iterator[tuple[Candidate, bool]]:
            with problems.reading(path):
                yield from ((line, True) for _, line in read_candidates(path, problems))

        def unjournaled() -> Iterator[bytes]:
            for line, is_there in chain(in_the_copy(), ((line, False) for line in new)):
                if (key := _identity(line)) not in is_copied:
                    yield msgspec.json.encode(Noticed(line=line)) + b"\n"
                is_copied[key] = is_there or is_copied.get(key, False)

        def uncopied() -> Iterator[bytes]:
            for entry in log.read(problems):
                if not is_copied.get(key := _identity(entry.line), True):
                    is_copied[key] = True
                    yield _as_line(entry.line)

        for batch in _batches(unjournaled()):
            append_lines(log.path, batch)
        if not all(is_copied.values()):
            _copy(path, uncopied(), problems)


def _copy(path: Path, lines: Iterable[bytes], problems: Problems) -> None:
    """Past its limit the file is not read, so it keeps room for another program's line."""
    for batch in _batches(lines):
        size = os.path.getsize(path) if os.path.exists(path) else 0
        if size + len(batch) > MAX_FILE_BYTES - MAX_LINE_BYTES:
            problems.warn("too_large", f"{path} is full, so new candidates are only in the journal")
            return
        append_lines(path, batch)


def _batches(lines: Iterable[bytes]) -> Iterator[bytes]:
    batch = bytearray()
    for line in lines:
        batch += line
        if len(batch) >= _BATCH_BYTES:
            yield bytes(batch)
            batch.clear()
    if batch:
        yield bytes(batch)


def _identity(line: Candidate) -> bytes:
    fields = msgspec.json.encode((line.id, line.session_id, line.anchor, line.status, line.said_at))
    return blake2b(fields, digest_size=15).digest()


def _as_line(line: Candidate) -> bytes:
    fields = {name: value for name, value in msgspec.to_builtins(line).items() if value is not None}
    return msgspec.json.encode(fields) + b"\n"
