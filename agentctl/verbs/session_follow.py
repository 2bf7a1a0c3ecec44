"""`sessions show --follow`: the events that a session has gained since a cursor.

A query waits for some, and meanwhile only looks at the sizes and times of the session's files.
"""

import heapq
import os
import time
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from zlib import crc32

import msgspec
from msgspec import Struct

from agentctl.core.errors import BadInput
from agentctl.core.events import Event
from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.runtimes.transcripts import Transcript
from agentctl.search.choosing import choose_session
from agentctl.search.history import CLOCK_SLACK_SECONDS, History, key_of
from agentctl.search.line_reader import LineReader
from agentctl.search.reader import Reader
from agentctl.verbs.brief import is_in_brief, shown_row
from agentctl.verbs.event_rows import with_tools
from agentctl.verbs.queries import FollowSession
from agentctl.verbs.rows import EventRow, NewEvents

# Short, since a worker whose caller has left holds a follower's place until then.
WAIT_SECONDS = 10
_SECONDS_BETWEEN_LOOKS = 0.2
_RESTING_SHARE = 10
# A database puts a result beside its call, which may be this far behind the last event.
_UNSETTLED_EVENTS = 64


class _Mark(Struct, array_like=True):
    """How far one transcript has been read."""

    files: int = 0
    # In a file, where its first unread line starts.
    offset: int = 0
    # In a database, numbers of events, each with a checksum of so many.
    known: list[tuple[int, int]] = []


class _Cursor(Struct, array_like=True):
    # The session's latest change. A transcript that has appeared since is no older.
    at: float = 0
    marks: dict[str, _Mark] = {}


def run(home: Home, query: FollowSession, problems: Problems) -> list[NewEvents]:
    cursor = _decoded(query.cursor)
    marks = cursor.marks
    give_up_at = time.monotonic() + min(WAIT_SECONDS, problems.seconds_left() / 2)
    session = query.session
    while True:
        oldest = cursor.at - CLOCK_SLACK_SECONDS
        history = History(home, problems)
        # Some runtimes' files must be opened to tell whose they are, and that was done before.
        history.transcripts = [
            it
            for it in history.transcripts
            if it.session_id or it.mtime >= oldest or _name(it) in marks
        ]
        choose_session(history, session)
        session = history.session_id(history.transcripts[0])
        # The audit log names it once for many queries, so it must not come to mean another.
        if query.cursor and session.lower() != query.session.strip().lower():
            raise BadInput(
                f"a cursor needs a session's whole id, and {query.session!r} is not one",
                hint="give the `session_id` of the last answer",
            )
        cursor.at = min(time.time(), max(it.mtime for it in history.transcripts))
        watched = {it.path for it in history.transcripts}
        before = _state(watched)
        began, parts = time.monotonic(), []
        for transcript in history.transcripts:
            mark = marks.setdefault(_name(transcript), _Mark())
            if (files := _state([transcript.path])) != mark.files:
                read = history.read(transcript, partial(_read, mark=mark, query=query))
                if read is not None:
                    mark.files = files
                    parts.append(read)
        rows = list(heapq.merge(*parts, key=lambda row: row.timestamp))
        # Other sessions may keep a database changing, and reading this one may take long.
        rest = max(_SECONDS_BETWEEN_LOOKS, _RESTING_SHARE * (time.monotonic() - began))
        if rows or query.cursor is None or not _changes(watched, before, rest, give_up_at):
            break
    rows = rows if query.cursor else rows[-query.limit :]
    encoded = msgspec.json.encode(cursor).decode()
    return [NewEvents(agent=home.agent, session_id=session, cursor=encoded, events=rows)]


def _decoded(cursor: str | None) -> _Cursor:
    try:
        return _Cursor() if cursor is None else msgspec.json.decode(cursor, type=_Cursor)
    except (msgspec.DecodeError, RecursionError):
        raise BadInput(
            "cannot use this cursor", hint="give that of the last answer, or none"
        ) from None


def _name(transcript: Transcript) -> str:
    """A file that was replaced is a new one. And its path may hold a secret."""
    with suppress(OSError):
        return f"{os.stat(transcript.path).st_ino:x}.{crc32(os.fsencode(transcript.key or '')):x}"
    return ""


def _state(paths: Iterable[str]) -> int:
    state = 0
    for path in paths:
        for name in (path, f"{path}-wal"):
            with suppress(OSError):
                status = os.stat(name)
                state = crc32(f"{status.st_size} {status.st_mtime_ns}".encode(), state)
    return state


def _changes(paths: set[str], before: int, rest: float, give_up_at: float) -> bool:
    while (left := give_up_at - time.monotonic()) > 0:
        time.sleep(min(rest, left))
        if _state(paths) != before:
            return True
    return False


def _read(reader: Reader, mark: _Mark, query: FollowSession) -> list[EventRow]:
    events = _appended(reader, mark) if isinstance(reader, LineReader) else _added(reader, mark)
    wanted = (
        event
        for event in events
        if reader.timestamp(event) >= (query.since or "")
        and (not query.brief or is_in_brief(reader, event))
    )
    kept = deque(wanted, maxlen=None if query.cursor else query.limit or None)
    return [shown_row(reader, event, query.redact, query.brief) for event in kept]


def _appended(reader: LineReader, mark: _Mark) -> Iterable[Event]:
    """A line that is still being written is left for the next time."""
    start = mark.offset if 0 <= mark.offset <= reader.size else 0
    end = reader.size
    for offset, line in reader.lines(start=start):
        if not (line.endswith(b"\n") or _is_whole(line)):
            end = offset
    yield from with_tools(reader.events(start=start, end=end))
    mark.offset = end


def _is_whole(line: bytes) -> bool:
    with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return bool(msgspec.json.decode(line, type=msgspec.Raw))
    return False


def _added(reader: Reader, mark: _Mark) -> Iterable[Event]:
    """Those after the longest start that is as it was. Some of them may have been given before."""
    events = list(with_tools(reader.events()))
    sums = [0]
    for event in events:
        sums.append(crc32(repr(key_of(event)).encode(), sums[-1]))
    kept = (count for count, it in mark.known if 0 <= count < len(sums) and sums[count] == it)
    start = max(kept, default=0)
    mark.known = [(n, sums[n]) for n in (len(events), max(0, len(events) - _UNSETTLED_EVENTS))]
    return events[start:]
