"""One of Gemini's session files: JSON Lines or, from older versions, one JSON document.

No line can be read alone, since a later one may replace it. So the file is read as a whole session.
"""

import re
import time
from collections.abc import Iterator
from functools import cached_property
from io import BytesIO

from agentctl.core.events import Event
from agentctl.core.files import MIB, open_regular, read_bytes, too_large
from agentctl.core.jsonl import salvage
from agentctl.core.problems import Problems
from agentctl.core.times import from_epoch
from agentctl.runtimes.gemini.events import events_of
from agentctl.runtimes.gemini.projects import folder_mentioned
from agentctl.runtimes.gemini.records import Messages, Record, decode
from agentctl.runtimes.settings import as_text
from agentctl.runtimes.transcripts import (
    STILL_WRITING_SECONDS,
    UNDECODABLE,
    Sieve,
    Stamp,
    Transcript,
    time_of,
)

MAX_RECORD_BYTES = 64 * MIB
HEADER_BYTES = 1024

_BYTES_AT_ONCE = MIB // 4
_TAIL_BYTES = MIB // 64
_TIME = re.compile(rb'"(?:timestamp|lastUpdated)": ?"([-\dT:.]{23}Z)"')
_SUMMARY = b'"summary"'


def opening_of(path: str, size: int = HEADER_BYTES) -> bytes:
    with open(open_regular(path)[0], "rb", buffering=0) as file:
        return file.read(size)


def header_field(opening: bytes, name: str) -> str:
    found = re.search(rb'"%s": ?"([^"\\]*)"' % name.encode(), opening)
    return found[1].decode(errors="replace") if found else ""


def last_time(transcript: Transcript) -> str:
    """An upgrade copies the files, which makes them all look new."""
    with open(open_regular(transcript.path)[0], "rb") as file:
        file.seek(max(0, transcript.size - _TAIL_BYTES))
        times = (time_of(it.decode()) for it in _TIME.findall(file.read(_TAIL_BYTES)))
    # A call's arguments may hold any time.
    latest = from_epoch(transcript.mtime + 1)
    return max((it for it in times if it <= latest), default="")


class Chat:
    def __init__(self, transcript: Transcript, problems: Problems) -> None:
        self._transcript = transcript
        self._path = transcript.path
        self._problems = problems

    def head(self) -> Stamp:
        transcript, opening = self._transcript, opening_of(self._path)
        cwd = transcript.cwd or folder_mentioned(
            opening_of(self._path, MIB), header_field(opening, "projectHash")
        )
        return Stamp(time_of(header_field(opening, "startTime")), transcript.session_id, cwd)

    def name(self) -> str | None:
        messages = Messages()
        for line in self.records():
            for record in _decoded(line)[0] if _SUMMARY in line else ():
                messages.take(record, is_wanted=False)
        return as_text(messages.summary) or None

    def size(self) -> int:
        return self._transcript.size

    def records(self) -> Iterator[bytes]:
        return (record for batch in self._batches() for record in batch)

    def events(self, sieve: Sieve | None = None, last: int | None = None) -> Iterator[Event]:
        if sieve and not any(True for batch in self._batches() for _ in sieve(batch)):
            return
        for entry in (self._read(sieve) if sieve else self.messages).entries.values():
            if entry.is_wanted:
                yield from events_of(entry, self._transcript.is_subagent)

    @cached_property
    def messages(self) -> Messages:
        return self._read(None)

    def _read(self, sieve: Sieve | None) -> Messages:
        messages, before = Messages(), 0
        for batch in self._batches():
            wanted = set(sieve(batch)) if sieve else range(len(batch))
            for number, line in enumerate(batch):
                records, is_damaged = _decoded(line)
                if is_damaged and number in wanted:
                    self._report(line, before + number + 1)
                for record in records:
                    self._problems.check_deadline()
                    messages.take(record, number in wanted)
            before += len(batch)
        return messages

    def _report(self, record: bytes, number: int) -> None:
        is_line = self._path.endswith(".jsonl")
        is_fresh = time.time() - self._transcript.mtime < STILL_WRITING_SECONDS
        if not (is_line and is_fresh) or record.endswith(b"\n"):
            what = f"line {number} of {self._path}" if is_line else self._path
            said = f"{what} is not one valid record; any whole records on it were read"
            self._problems.warn("damaged_line", said)

    def _batches(self) -> Iterator[list[bytes]]:
        if not self._path.endswith(".jsonl"):
            yield [read_bytes(self._path, MAX_RECORD_BYTES)]
            return
        with open(open_regular(self._path)[0], "rb") as file:
            while data := file.read(_BYTES_AT_ONCE):
                self._problems.check_deadline()
                if len(rest := file.readline(MAX_RECORD_BYTES)) == MAX_RECORD_BYTES:
                    raise too_large(f"a line of {self._path}", MAX_RECORD_BYTES)
                yield BytesIO(data + rest).readlines()


def _decoded(line: bytes) -> tuple[list[Record], bool]:
    """With whether it is damaged."""
    try:
        return [decode(line)], False
    except UNDECODABLE:
        pieces, is_damaged = salvage(line)
    records = []
    for piece in pieces:
        try:
            records.append(decode(piece))
        except UNDECODABLE:
            is_damaged = True
    return records, is_damaged
