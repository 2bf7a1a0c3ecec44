"""The sessions in Hermes's `state.db`."""

import os
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import cached_property

from agentctl.core.events import Decision, Event, Lane
from agentctl.core.problems import UNKNOWN_FORMAT, Problems
from agentctl.core.times import recorded_time
from agentctl.runtimes.database import Database, Row, epoch_of, root_of, text_of
from agentctl.runtimes.hermes import OWN_QUERY, OWN_SOURCE
from agentctl.runtimes.hermes.copies import Original, copies_in
from agentctl.runtimes.hermes.records import Message, events_of, identity, is_summary
from agentctl.runtimes.speakers import disown
from agentctl.runtimes.transcripts import Sieve, Stamp, Transcript

USAGE_TABLE = "session_model_usage"
TABLES = ("sessions", "messages", USAGE_TABLE)
MAX_ANCESTORS = 50

_TEXTS = ("content", "tool_calls", "reasoning")
_FIELDS = ("role", *_TEXTS, "tool_call_id", "tool_name", "timestamp")
# Any other source is a chat platform or a screen. `cli` is also that of `hermes chat -q`.
_LANES: dict[str, Lane] = {
    "cron": "cron",
    "subagent": "subagent",
    **dict.fromkeys(("tool", "batch", "api_server", "webhook", "curator"), "headless"),
    **dict.fromkeys(("cli", "unknown", ""), "unknown"),
}
# Not `api_server`, which chat front ends use, nor `cron`, whose prompts a person wrote.
SCRIPTED_SOURCES = ("subagent", "tool", "batch", "webhook", "curator")
_UNWATCHED = ("cron", "headless")


def lane_of(source: str) -> Lane:
    return _LANES.get(source, "interactive")


def transcripts(
    path: str, has_side_files: bool, problems: Problems
) -> tuple[list[Transcript], set[str]]:
    """The agent's sessions, and the ids of those that our own model calls left.

    Indexes answer most of this: a session's own row holds a long system prompt.
    """
    with problems.reading(path), closing(Database(path, TABLES, problems)) as database:
        if database.is_empty():
            return [], set()
        if "NULL" in database.columns("messages", "role", "content"):
            problems.warn(
                UNKNOWN_FORMAT,
                f"not read: {path} is in no format of hermes that this agentctl knows; upgrade it",
            )
            return [], set()
        rows = database.rows(
            "SELECT id, (SELECT max(timestamp) FROM messages WHERE session_id = sessions.id) "
            "FROM sessions"
        )
        parents, ours = _delegators(database), _own_calls(database)
        size = 1 + os.path.getsize(path) // max(1, len(rows))
        return [
            Transcript(
                "hermes",
                path,
                epoch_of(latest),
                size,
                root_of(key := text_of(name), parents),
                key in parents,
                has_side_files,
                key,
            )
            for name, latest in rows
            if latest is not None and text_of(name) not in ours
        ], ours
    return [], set()


def _own_calls(database: Database) -> set[str]:
    rows = database.rows(
        "SELECT id FROM sessions WHERE source = ? AND ? = (SELECT content FROM messages "
        "WHERE session_id = sessions.id AND role = 'user' ORDER BY timestamp LIMIT 1)",
        OWN_SOURCE,
        OWN_QUERY,
    )
    return {text_of(name) for (name,) in rows}


def _delegators(database: Database) -> dict[str, str]:
    """Each subagent's parent. A branch, or what goes on after a compaction, has one too."""
    rows = database.rows(
        f"SELECT id, parent_session_id, source, {database.columns('sessions', 'model_config')} "
        "FROM sessions WHERE parent_session_id > ''"
    )
    return {
        text_of(name): text_of(parent)
        for name, parent, source, config in rows
        if source == b"subagent" or "_delegate_from" in text_of(config)
    }


class StoredSession:
    def __init__(self, database: Database, key: str) -> None:
        self._database = database
        self._key = key
        self._copies: dict[int, Original] | None = None

    def head(self) -> Stamp:
        columns = self._database.columns("sessions", "started_at", "cwd", "source")
        rows = self._database.rows(f"SELECT {columns} FROM sessions WHERE id = ?", self._key)
        started, cwd, source = rows[0] if rows else (None, None, None)
        lane = lane_of(text_of(source))
        return Stamp(recorded_time(started) or "", self._key, text_of(cwd) or None, lane)

    def name(self) -> str | None:
        column = self._database.columns("sessions", "title")
        rows = self._database.rows(f"SELECT {column} FROM sessions WHERE id = ?", self._key)
        return text_of(rows[0][0]) if rows else None

    def size(self) -> int:
        return self._database.size("messages", _TEXTS, self._key)

    def records(self) -> Iterator[bytes]:
        columns = self._database.columns("messages", *_TEXTS)
        return self._database.values("messages", columns, self._key)

    def events(self, sieve: Sieve | None = None, last: int | None = None) -> Iterator[Event]:
        texts = self._database.columns("messages", *_TEXTS)
        if not self._database.may_hold("messages", texts, self._key, sieve):
            return
        rowids = self._rowids(self._key)
        wanted = self._database.sift("messages", texts, rowids[-last:] if last else rowids, sieve)
        if not wanted:
            return
        if self._copies is None:
            self._copies = self._find_copies()
        for rowid, message in self._messages(wanted):
            original = self._copies.get(rowid) or Original(rowid, message.timestamp)
            if original.is_repeat:
                continue
            # Of one width, so that no id is the start of another.
            record_id, timestamp = f"{original.rowid:08}", recorded_time(original.timestamp)
            for event in events_of(message, record_id, timestamp or "", rowid):
                # Hermes words a question that nobody answered as the user's refusal.
                if event.decision == Decision(False, "user") and self.head().lane in _UNWATCHED:
                    event.decision = Decision(False, "unattended")
                if event.role == "user" and self._is_scripted:
                    disown(event)
                yield event

    @cached_property
    def _is_scripted(self) -> bool:
        columns = self._database.columns("sessions", "source", "model_config")
        return any(
            text_of(source) in SCRIPTED_SOURCES or "_delegate_from" in text_of(config)
            for source, config in self._database.rows(
                f"SELECT {columns} FROM sessions WHERE id = ?", self._key
            )
        )

    def _rowids(self, key: str) -> list[int]:
        rows = self._database.rows("SELECT rowid FROM messages WHERE session_id = ?", key)
        return sorted(row[0] for row in rows)

    def _messages(self, rowids: Sequence[int]) -> Iterator[tuple[int, Message]]:
        columns = self._database.columns("messages", *_FIELDS)
        for row in self._database.fetch("messages", columns, rowids):
            yield row[0], _message(row)

    def _find_copies(self) -> dict[int, Original]:
        """Most sessions have neither a parent nor a compaction, and need not be read for this."""
        database, lineage = self._database, [self._key]
        while len(lineage) < MAX_ANCESTORS and (parent := self._copied_from(lineage[0])):
            if parent in lineage:
                break
            lineage.insert(0, parent)
        set_aside = (
            "SELECT 1 FROM messages WHERE session_id = ? "
            f"AND {database.columns('messages', 'active')} = 0 LIMIT 1"
        )
        if len(lineage) == 1 and not database.rows(set_aside, self._key):
            return {}
        return copies_in(
            [
                (rowid, message.timestamp, identity(message), is_summary(message))
                for rowid, message in self._messages(self._rowids(key))
            ]
            for key in lineage
        )

    def _copied_from(self, key: str) -> str:
        rows = self._database.rows(
            "SELECT parent_session_id FROM sessions WHERE id = ? AND source != 'subagent'", key
        )
        return text_of(rows[0][0]) if rows else ""


def _message(row: Row) -> Message:
    role, content, calls, reasoning, call_id, tool = map(text_of, row[1:7])
    return Message(role, content, calls, reasoning, call_id, tool, timestamp=row[7])
