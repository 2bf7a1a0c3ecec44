"""Reading a runtime's SQLite database while the runtime may be writing it, and writing nothing.

Each query is a transaction of its own, so a long scan never holds up the runtime's checkpoints.
"""

import os
import sqlite3
import stat
import time
from abc import abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import chain, count
from pathlib import Path
from typing import Any, Protocol

import msgspec

from agentctl.core.errors import Unreadable
from agentctl.core.files import MIB
from agentctl.core.problems import Problems
from agentctl.runtimes.transcripts import Conversation, Sessions, Sieve, Transcript

# Text comes as bytes: most of it is only scanned, and some of it is not valid UTF-8.
Row = tuple[Any, ...]

MAX_VALUE_BYTES = 64 * MIB
ROWS_AT_ONCE = 128
MAX_SUBAGENT_DEPTH = 32
MAX_TRIES = 5
BUSY_SECONDS = 5

_STEPS_BETWEEN_LOOKS_AT_THE_CLOCK = 1_000_000
# An older `group_concat` may end its result at a NUL, with which some of Hermes's values begin.
_JOINS_PAST_A_NUL = sqlite3.sqlite_version_info >= (3, 40)
_MAPPED_BYTES = 2048 * MIB
_NOT_WORTH_A_RETRY = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_TOOBIG)
_OWN_TABLES = ("json_each", "sqlite_master")


class Database:
    """Nothing can be read but `tables`, not even through a view: others may hold credentials."""

    def __init__(self, path: str, tables: Collection[str], problems: Problems) -> None:
        self.path = path
        self._tables = {*tables, *_OWN_TABLES}
        self._problems = problems
        self._connection: sqlite3.Connection | None = None
        # How the files stood when a connection that takes no locks was made.
        self._watched: dict[str, tuple[int, ...]] = {}
        self._columns: dict[tuple[str, tuple[str, ...]], str] = {}

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def rows(self, sql: str, *values: object) -> list[Row]:
        failure, give_up_at = "it keeps changing", time.monotonic() + BUSY_SECONDS
        for tries in count(1):
            self._problems.check_deadline()
            try:
                self._connection = self._connection or self._connect()
                rows = self._connection.execute(sql, values).fetchall()
                if not self._has_changed():
                    return rows
            except sqlite3.Error as error:
                # The runtime may have opened or closed the database since we looked at its files.
                failure = str(error)
                if getattr(error, "sqlite_errorcode", None) in _NOT_WORTH_A_RETRY:
                    break
            self.close()
            if has_changed := self._has_changed():
                # A read that a write tore can look like damage.
                failure = "it keeps changing"
            if tries >= MAX_TRIES and (not has_changed or time.monotonic() > give_up_at):
                break
        raise Unreadable(
            f"cannot read {self.path}: {failure}",
            hint="try again; `sqlite3 -readonly FILE 'PRAGMA quick_check'` looks for damage",
        )

    def is_empty(self) -> bool:
        """As it is while the runtime first starts."""
        return not self.rows("SELECT 1 FROM sqlite_master LIMIT 1")

    def size(self, table: str, columns: Sequence[str], session_id: str) -> int:
        names = self.columns(table, *columns).split(", ")
        sums = " + ".join(f"total(length(CAST({name} AS BLOB)))" for name in names)
        return int(self.rows(f"SELECT {sums} FROM {table} WHERE session_id = ?", session_id)[0][0])

    def columns(self, table: str, *names: str) -> str:
        """A list to select, with NULL for each column that this version of the runtime lacks."""
        if (table, names) not in self._columns:
            known = {text_of(row[1]) for row in self.rows(f"PRAGMA table_info({table})")}
            self._columns[table, names] = ", ".join(it if it in known else "NULL" for it in names)
        return self._columns[table, names]

    def fetch(self, table: str, columns: str, rowids: Sequence[int]) -> Iterator[Row]:
        """In the order given, each with its rowid first. One that was deleted since is left out."""
        for start in range(0, len(rowids), ROWS_AT_ONCE):
            batch = rowids[start : start + ROWS_AT_ONCE]
            found = {row[0]: row for row in self._select(table, columns, batch)}
            yield from (found[rowid] for rowid in batch if rowid in found)

    def values(self, table: str, columns: str, session_id: str) -> Iterator[bytes]:
        """Each text that a session has in these columns."""
        rowids = self.rows(f"SELECT rowid FROM {table} WHERE session_id = ?", session_id)
        for row in self.fetch(table, columns, sorted(it for (it,) in rowids)):
            yield from (value for value in row if isinstance(value, bytes))

    def may_hold(self, table: str, columns: str, session_id: str, sieve: Sieve | None) -> bool:
        """A first look at a whole session, which spares Python an object for each of its values."""
        if sieve is None or not _JOINS_PAST_A_NUL:
            return True
        joined = ", ".join(f"group_concat({name}, '')" for name in columns.split(", "))
        try:
            (texts,) = self.rows(f"SELECT {joined} FROM {table} WHERE session_id = ?", session_id)
        except Unreadable:
            # It may only be too long to join.
            return True
        return any(True for text in texts if text for _ in sieve([text]))

    def sift(
        self, table: str, columns: str, rowids: Sequence[int], sieve: Sieve | None
    ) -> Sequence[int]:
        """Those of the rows, in order, of which the sieve keeps one of these columns."""
        if sieve is None:
            return rowids
        names = [name for name in columns.split(", ") if name != "NULL"]
        texts = ", ".join(f"ifnull({name}, '')" for name in names)
        kept: set[int] = set()
        for start in range(0, len(rowids), ROWS_AT_ONCE):
            rows = self._select(table, texts, rowids[start : start + ROWS_AT_ONCE])
            pieces = list(chain.from_iterable(rows))
            del pieces[:: len(names) + 1]
            kept.update(rows[place // len(names)][0] for place in sieve(pieces))
        return [rowid for rowid in rowids if rowid in kept] if kept else ()

    def _select(self, table: str, columns: str, rowids: Sequence[int]) -> list[Row]:
        return self.rows(
            f"SELECT rowid, {columns} FROM {table} WHERE rowid IN (SELECT value FROM json_each(?))",
            msgspec.json.encode(rowids).decode(),
        )

    def _has_changed(self) -> bool:
        return any(_state(path) != state for path, state in self._watched.items())

    def _connect(self) -> sqlite3.Connection:
        path = os.path.realpath(self.path)
        # Not `open_regular`: closing any descriptor of the file drops the whole process's locks.
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise Unreadable(
                f"cannot read {self.path}: it is not a regular file",
                hint="move it away; `ls -ld` shows what it is",
            )
        states = {path + end: _state(path + end) for end in ("", "-wal", "-shm", "-journal")}
        _, wal, shm, journal = states.values()
        if not (wal or journal):
            # Nobody has it open. A read-only open would make -wal and -shm, or fail to.
            options = "&immutable=1"
        elif wal and not shm and not os.access(os.path.dirname(path), os.W_OK):
            # SQLite keeps the WAL's index in memory only for a connection that is exclusive.
            options = "&vfs=unix-none"
        else:
            options = ""
        self._watched = {name: it for name, it in states.items() if it and options}
        uri = f"{Path(path).as_uri()}?mode=ro{options}"
        connection = sqlite3.connect(uri, timeout=BUSY_SECONDS, uri=True)
        if "vfs" in options:
            connection.execute("PRAGMA locking_mode = EXCLUSIVE")
        elif wal and not options:
            # Only under SQLite's locks: a file that shrinks under a map ends the process.
            connection.execute(f"PRAGMA mmap_size = {_MAPPED_BYTES}")
        connection.text_factory = bytes
        connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES)
        connection.set_authorizer(self._authorize)
        connection.set_progress_handler(
            lambda: self._problems.seconds_left() < 0, _STEPS_BETWEEN_LOOKS_AT_THE_CLOCK
        )
        return connection

    def _authorize(self, action: int, table: str | None, *_: str | None) -> int:
        is_barred = action == sqlite3.SQLITE_READ and table not in self._tables
        return sqlite3.SQLITE_DENY if is_barred else sqlite3.SQLITE_OK


class Databases:
    """Those that are open. Connecting costs more than reading a session."""

    def __init__(self, problems: Problems) -> None:
        self._problems = problems
        self._open: dict[str, Database] = {}

    def get(self, path: str, tables: Collection[str]) -> Database:
        if path not in self._open:
            self._open[path] = Database(path, tables, self._problems)
        return self._open[path]

    def close(self) -> None:
        for database in self._open.values():
            database.close()


def text_of(value: object) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else ""


def epoch_of(value: object) -> float:
    return value if isinstance(value, int | float) else 0


def root_of(session_id: str, parents: Mapping[str, str]) -> str:
    """The session at the top of a chain of subagents."""
    for _ in range(MAX_SUBAGENT_DEPTH):
        if session_id not in parents:
            break
        session_id = parents[session_id]
    return session_id


def _state(path: str) -> tuple[int, ...] | None:
    try:
        status = os.stat(path)
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


class StoredSessions(Sessions, Protocol):
    """What a runtime adds for its transcripts that have a `key`."""

    @abstractmethod
    def conversation(
        self, transcript: Transcript, databases: Databases, problems: Problems
    ) -> Conversation: ...
