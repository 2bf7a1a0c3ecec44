"""The sessions in opencode's database."""

import heapq
import os
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import cached_property
from typing import TypeVar

import msgspec

from agentctl.core.events import Event, Lane
from agentctl.core.figures import counted
from agentctl.core.jsonl import salvage
from agentctl.core.problems import UNKNOWN_FORMAT, Problems
from agentctl.core.times import recorded_time
from agentctl.runtimes.database import Database, Row, epoch_of, root_of, text_of
from agentctl.runtimes.opencode import JOB_TITLE
from agentctl.runtimes.opencode.records import Message, Part, Setting, failure_events, part_events
from agentctl.runtimes.transcripts import Sieve, Stamp, Transcript

T = TypeVar("T")

# The same file holds `credential` and `account`.
TABLES = ("session", "message", "part")
# Only its ids are read, to name the sessions that are kept there alone.
_NEWER_TABLE = "session_message"

_UNDECODABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


def transcripts(path: str, has_side_files: bool, problems: Problems) -> list[Transcript]:
    tables = (*TABLES, _NEWER_TABLE)
    with problems.reading(path), closing(Database(path, tables, problems)) as database:
        if database.is_empty():
            return []
        _name_newer_sessions(database, problems)
        # A session's own time stands still while a tool runs.
        rows = database.rows(
            "SELECT id, parent_id, max(time_updated, (SELECT time_updated FROM message "
            "WHERE session_id = session.id ORDER BY time_created DESC LIMIT 1)) FROM session"
        )
        parents = {text_of(name): text_of(parent) for name, parent, _ in rows if parent}
        size = 1 + os.path.getsize(path) // max(1, len(rows))
        return [
            Transcript(
                "opencode",
                path,
                epoch_of(latest) / 1000,
                size,
                root_of(key := text_of(name), parents),
                key in parents,
                has_side_files,
                key,
            )
            for name, _, latest in rows
            if latest is not None
        ]
    return []


def _name_newer_sessions(database: Database, problems: Problems) -> None:
    if database.columns(_NEWER_TABLE, "session_id") == "NULL":
        return
    if unread := database.rows(
        f"SELECT id FROM (SELECT DISTINCT session_id AS id FROM {_NEWER_TABLE}) AS newer "
        "WHERE NOT EXISTS (SELECT 1 FROM message WHERE session_id = newer.id)"
    ):
        problems.warn(
            UNKNOWN_FORMAT,
            f"not read: {counted(len(unread), 'session')} in the table `{_NEWER_TABLE}` of "
            f"{database.path}; upgrade agentctl",
        )


def titled(path: str, title: str, problems: Problems) -> str | None:
    with problems.reading(path), closing(Database(path, TABLES, problems)) as database:
        for (name,) in database.rows("SELECT id FROM session WHERE title = ?", title):
            return text_of(name)
    return None


class StoredSession:
    def __init__(self, database: Database, transcript: Transcript, problems: Problems) -> None:
        self._database = database
        self._key = transcript.key or ""
        self._root = transcript.session_id
        self._problems = problems

    def head(self) -> Stamp:
        created, directory, _, _ = self._session(self._key)
        return Stamp(
            recorded_time(created) or "", self._key, text_of(directory) or None, self._lane
        )

    def name(self) -> str | None:
        title = text_of(self._session(self._key)[2])
        # Until it has made one up, and for a job, the title only tells sessions apart.
        return (
            None if title.startswith(("New session - ", "Child session - ", JOB_TITLE)) else title
        )

    def size(self) -> int:
        return self._database.size("part", ["data"], self._key)

    def records(self) -> Iterator[bytes]:
        for table in TABLES[1:]:
            yield from self._database.values(table, "data", self._key)

    def events(self, sieve: Sieve | None = None, last: int | None = None) -> Iterator[Event]:
        if not any(self._database.may_hold(it, "data", self._key, sieve) for it in TABLES[1:]):
            return
        # A message holds no text of its own, but for the cause of a failed reply.
        order = self._database.rows(
            "SELECT message.rowid, part.rowid FROM message "
            "LEFT JOIN part ON part.message_id = message.id WHERE message.session_id = ? "
            "ORDER BY message.time_created, message.id, part.id",
            self._key,
        )
        first = max(0, len(order) - 2 * last) if last else 0
        places = {part: n for n, (_, part) in enumerate(order) if part is not None and n >= first}
        ends = {message: n for n, (message, _) in enumerate(order) if n >= first}
        parts = self._database.sift("part", "data", list(places), sieve)
        failures = set(self._database.sift("message", "data", list(ends), sieve))
        owners = {order[places[part]][0] for part in parts}
        settings = self._settings([it for it in ends if it in owners or it in failures])
        found = (
            (places[rowid], part_events(part, setting))
            for rowid, data in self._database.fetch("part", "data", parts)
            if (setting := settings.get(order[places[rowid]][0]))
            if (part := self._decode(Part, "part", rowid, data))
        )
        failed = ((ends[n], failure_events(it)) for n, it in settings.items() if it.message.error)
        for place, events in heapq.merge(found, failed, key=lambda entry: entry[0]):
            for event in events:
                event.offset = place
                yield event

    def _settings(self, rowids: Sequence[int]) -> dict[int, Setting]:
        settings = {}
        for rowid, created, data in self._database.fetch("message", "time_created, data", rowids):
            message = self._decode(Message, "message", rowid, data) or Message()
            # A user's message has a summary too: the diffs of its turn.
            message.summary = message.summary is True
            settings[rowid] = Setting(message, created, self._lane, self._key != self._root)
        return settings

    @cached_property
    def _lane(self) -> Lane:
        """For a subagent, its parent's: that says whether anybody could be asked."""
        _, _, title, permission = map(text_of, self._session(self._root))
        if "(fork #" in title:
            return "unknown"
        if title.startswith(JOB_TITLE):
            return "cron"
        # `opencode run` takes away the tool that asks the user a question.
        return "headless" if '"question"' in permission else "interactive"

    def _session(self, key: str) -> Row:
        names = ("time_created", "directory", "title", "permission")
        columns = self._database.columns("session", *names)
        rows = self._database.rows(f"SELECT {columns} FROM session WHERE id = ?", key)
        return rows[0] if rows else (None,) * len(names)

    def _decode(self, form: type[T], table: str, rowid: int, data: object) -> T | None:
        return decoded_row(form, self._database, table, rowid, data, self._problems)


def decoded_row(
    form: type[T], database: Database, table: str, rowid: int, data: object, problems: Problems
) -> T | None:
    data = data if isinstance(data, bytes) else b""
    try:
        try:
            return msgspec.json.decode(data, type=form)
        except _UNDECODABLE:
            # Such as half an emoji.
            records, damaged = salvage(data)
            if damaged or not records:
                raise
            return msgspec.json.decode(records[0], type=form)
    except _UNDECODABLE:
        problems.warn("damaged_row", f"skipped row {rowid} of `{table}` in {database.path}")
        return None
