"""Sessions from before `state.db`: `ID.jsonl` from the gateway, and `session_ID.json`."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from agentctl.core.errors import Unreadable
from agentctl.core.events import Event
from agentctl.core.files import MIB, list_folder, read_bytes
from agentctl.core.jsonl import salvage
from agentctl.core.problems import Problems
from agentctl.core.times import format_time, recorded_time
from agentctl.runtimes.hermes.records import Message, events_of
from agentctl.runtimes.hermes.store import SCRIPTED_SOURCES, lane_of
from agentctl.runtimes.settings import as_text
from agentctl.runtimes.speakers import disown
from agentctl.runtimes.transcripts import Sieve, Stamp, Transcript, content_id

MAX_SNAPSHOT_BYTES = 64 * MIB

# Not `request_dump_*`, a debugging copy of a request, nor `sessions.json`, an index.
_NAME = re.compile(r"(?!request_dump_)(?P<log>.+)\.jsonl|session_(?P<snapshot>.+)\.json")


class _Line(Message, gc=False):
    platform: Any = None


class _Snapshot(Struct):
    messages: list[Message]
    platform: Any = None
    session_start: Any = None


_decode_line = msgspec.json.Decoder(_Line).decode


def transcripts(folder: Path, stored: Collection[str], problems: Problems) -> list[Transcript]:
    """A session may be in all three places. The database counts first, then the log."""
    found: dict[str, Transcript] = {}
    for entry in list_folder(folder, problems):
        if not (name := _NAME.fullmatch(entry.name)):
            continue
        session_id = name["log"] or name["snapshot"]
        if session_id not in stored and (name["log"] or session_id not in found):
            with problems.reading(entry.path):
                status = entry.stat()
                found[session_id] = Transcript(
                    "hermes",
                    entry.path,
                    status.st_mtime,
                    status.st_size,
                    session_id,
                    key=name["snapshot"],
                )
    return list(found.values())


def stamp(line: bytes) -> Stamp:
    record = _decode_line(line)
    lane = lane_of(record.platform) if isinstance(record.platform, str) else None
    return Stamp(_time(record.timestamp), lane=lane)


def events(line: bytes) -> Sequence[Event]:
    record = _decode_line(line)
    return events_of(record, content_id(line), _time(record.timestamp))


class Snapshot:
    """Its messages have no times, so each has the session's start."""

    def __init__(self, transcript: Transcript) -> None:
        self._path = transcript.path
        self._id = transcript.session_id
        self._data = read_bytes(transcript.path, MAX_SNAPSHOT_BYTES)
        self._decoded: _Snapshot | None = None

    def head(self) -> Stamp:
        snapshot = self._snapshot()
        source = "cron" if self._id.startswith("cron_") else as_text(snapshot.platform)
        lane = lane_of(source)
        return Stamp(_time(snapshot.session_start), self._id, None, lane)

    def name(self) -> None:
        return None

    def size(self) -> int:
        return len(self._data)

    def records(self) -> Iterator[bytes]:
        yield self._data

    def events(self, sieve: Sieve | None = None, last: int | None = None) -> Iterator[Event]:
        if sieve and not any(True for _ in sieve([self._data])):
            return
        started, prefix = self.head().timestamp, content_id(os.fsencode(self._id))
        for place, message in enumerate(self._snapshot().messages):
            timestamp = _time(message.timestamp) or started
            for event in events_of(message, f"{prefix}{place:06}", timestamp, place):
                if self._snapshot().platform in SCRIPTED_SOURCES:
                    disown(event)
                yield event

    def _snapshot(self) -> _Snapshot:
        self._decoded = self._decoded or self._decode()
        return self._decoded

    def _decode(self) -> _Snapshot:
        try:
            try:
                return msgspec.json.decode(self._data, type=_Snapshot)
            except (msgspec.DecodeError, UnicodeDecodeError):
                # Such as a BOM, or half an emoji.
                if len(records := salvage(self._data).records) != 1:
                    raise
                return msgspec.json.decode(records[0], type=_Snapshot)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise Unreadable(
                f"cannot read {self._path}: it is not a whole session ({error})",
                hint="`jq . FILE` shows where it breaks; fix it or move it away",
            ) from error


def _time(value: object) -> str:
    """Hermes wrote these in local time, with no zone."""
    try:
        return format_time(datetime.fromisoformat(value))  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        return recorded_time(value) or ""
