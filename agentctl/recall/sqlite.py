"""The index in an agent's home. PostgreSQL's copy is made from it, so an outage loses nothing."""

import os
import sqlite3
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from threading import Timer
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from agentctl.core.errors import AgentctlError
from agentctl.core.versions import NewerSchema
from agentctl.core.writes import storing
from agentctl.recall.messages import COLUMNS, Match, Message, Scope
from agentctl.recall.words import indexed_terms
from agentctl.store.places import state_dir

VERSION = 1

_SECONDS_FOR_A_WRITER = 30
# AUTOINCREMENT, since PostgreSQL's copy knows how far it has got by the id.
_SCHEMA = f"""
BEGIN;
CREATE TABLE messages (id INTEGER PRIMARY KEY AUTOINCREMENT, {COLUMNS}, UNIQUE (key));
CREATE INDEX without_text ON messages (id, digest, weight, timestamp, role, session_id);
CREATE INDEX by_time ON messages (timestamp);
CREATE INDEX by_session ON messages (session_id);
CREATE VIRTUAL TABLE terms USING fts5(words, content='', detail=none, columnsize=0, tokenize=ascii);
CREATE TABLE bookmarks (source BLOB PRIMARY KEY, version, session_id, offset, key) WITHOUT ROWID;
CREATE TABLE state (json);
INSERT INTO state VALUES (json_object('origin', hex(randomblob(8))));
PRAGMA user_version = {VERSION};
COMMIT;
"""
_MATCHING = """
SELECT id, :agent, digest, weight
FROM terms CROSS JOIN messages INDEXED BY without_text ON id = terms.rowid
WHERE terms MATCH :terms AND timestamp >= :since AND (:until = '' OR timestamp <= :until)
  AND (:roles = '[]' OR role IN (SELECT value FROM json_each(:roles)))
  AND (:session = '' OR instr(lower(session_id), :session) = 1)
  AND (:hidden = '[]' OR session_id NOT IN (SELECT value FROM json_each(:hidden)))
ORDER BY terms.rowid DESC LIMIT :most
"""
_ADD = f"INSERT INTO messages ({COLUMNS}) VALUES ({','.join('?' * len(Message._fields))})"
_ADD_TERMS = "INSERT INTO terms (rowid, words) VALUES (?, ?)"
_AMONG = "IN (SELECT value FROM json_each(?))"
# A query does not wait for a larger file to be rewritten.
_BYTES_SCRUBBED_AT_ONCE = 8 << 20
_FEW_PAGES = 16
_STUB_CHARS = 4000
_NO_FAULT_OF_THE_FILE = ("FULL", "IOERR", "READONLY", "CANTOPEN", "BUSY", "LOCKED", "PERM", "NOLFS")


class State(Struct, frozen=True):
    # Tells this file from one that was built in its place.
    origin: str
    # When an update last reached the end of every transcript.
    updated: str = ""
    days: int = 0
    # How much of the journal's forgetting has been carried out.
    erased: str = ""
    # A checksum of the list of transcripts, if every one was read to its end.
    listed: int | None = None
    # The number of sessions that began before `days` ago and still have their transcripts.
    outside: int = 0
    # The paths and ids of those that went on since. None until an update has looked for them.
    begun_before: frozenset[tuple[str, str]] | None = None
    # What the clock said at the last update, and the latest time that is taken to have come.
    clock: str = ""
    believed: str = ""
    # The edition of the reader's rules, and whether some transcripts are yet to be read by it.
    rules: int = 0
    is_rereading: bool = False
    # The last id that today's rules have redacted, while stored messages still wait for them.
    redacted_to: int | None = None
    # `exclude_projects` as it was last carried out, and the sessions that it covered.
    excluded_folders: tuple[str, ...] = ()
    excluded: frozenset[str] = frozenset()


class Damaged(AgentctlError):
    code = "bad_index"

    def __init__(self, path: Path | None, cause: object) -> None:
        super().__init__(
            f"cannot use {path}: {cause}",
            hint="as its owner, run `agentctl index update self --rebuild`, which keeps every "
            "message that can be read",
        )


class Bookmark(NamedTuple):
    """How far a transcript has been read: to the event of this key, at this offset."""

    version: str
    session_id: str
    offset: int = 0
    key: int = 0


class Index:
    def __init__(self, connection: sqlite3.Connection, agent: str) -> None:
        self._run = connection.execute
        self._agent = agent
        self._interrupt = connection.interrupt
        self.commit = connection.commit

    def matching(self, terms: Sequence[str], scope: Scope, most: int | None) -> list[Match]:
        values = {
            **scope._asdict(),
            "agent": self._agent,
            "terms": " ".join(f'"{term}"' for term in terms),
            "roles": _json(scope.roles),
            "hidden": _json(scope.hidden),
            "most": min(most or -1, 1 << 62),
        }
        return self._run(_MATCHING, values).fetchall()

    def fetch(self, ids: Sequence[int]) -> dict[int, Message]:
        return self._messages(f"id {_AMONG}", _json(ids))

    def after(self, id: int, most: int) -> dict[int, Message]:
        return self._messages("id > ? ORDER BY id LIMIT ?", id, most)

    def last_id(self) -> int:
        return int(self._run("SELECT coalesce(max(id), 0) FROM messages").fetchone()[0])

    def last_key_up_to(self, id: int) -> int | None:
        last = "SELECT key FROM messages WHERE id <= ? ORDER BY id DESC LIMIT 1"
        row = self._run(last, [id]).fetchone()
        return row[0] if row else None

    def count(self) -> int:
        return int(self._run("SELECT count(*) FROM messages").fetchone()[0])

    def sessions(self) -> set[str]:
        return {row[0] for row in self._run("SELECT DISTINCT session_id FROM messages")}

    def folders(self) -> list[tuple[str, str | None]]:
        """Each session's id, with each folder that it was in."""
        return list(self._run("SELECT DISTINCT session_id, cwd FROM messages"))

    def starts(self) -> list[tuple[str, str, str | None]]:
        """Each session's id and runtime, with the folder of its own first message."""
        first = "SELECT id FROM messages WHERE session_id = it.session_id{} ORDER BY id LIMIT 1"
        own, of_any = first.format(" AND lane <> 'subagent'"), first.format("")
        each = "SELECT DISTINCT session_id FROM messages"
        ids = f"SELECT coalesce(({own}), ({of_any})) FROM ({each}) it"
        return list(self._run(f"SELECT session_id, runtime, cwd FROM messages WHERE id IN ({ids})"))

    def keys_of(self, session_id: str) -> list[int]:
        rows = self._run("SELECT key FROM messages WHERE session_id = ?", [session_id])
        return [row[0] for row in rows]

    def state(self) -> State:
        try:
            return msgspec.json.decode(self._run("SELECT * FROM state").fetchone()[0], type=State)
        except (msgspec.DecodeError, TypeError) as error:
            raise sqlite3.DatabaseError("its note of the last update is damaged") from error

    def check(self, seconds: float) -> bool:
        """Raises if the file is damaged. False if there was no time to read all of it."""
        self.state()
        self.matching(["a"], Scope(), 1)
        # Before 3.41, SQLite calls no progress handler while it walks the pages.
        (timer := Timer(seconds, self._interrupt)).start()
        try:
            [(verdict,)] = self._run("PRAGMA quick_check(1)")
        except sqlite3.OperationalError as error:
            if getattr(error, "sqlite_errorname", "") != "SQLITE_INTERRUPT":
                raise
            return False
        finally:
            timer.cancel()
            timer.join()
        if verdict != "ok":
            raise sqlite3.DatabaseError(verdict.splitlines()[-1])
        return True

    def latest(self, until: str, but: Collection[str]) -> tuple[str, str] | None:
        """The time and session of the last message up to then, in any session but those."""
        last = (
            "SELECT timestamp, session_id FROM messages INDEXED BY by_time "
            f"WHERE timestamp <= ? AND session_id NOT {_AMONG} ORDER BY timestamp DESC LIMIT 1"
        )
        return next(self._run(last, [until, _json(but)]), None)

    def set_state(self, state: State) -> None:
        self._run("UPDATE state SET json = ?", [_json(state)])

    def add(self, message: Message, corrects: bool = False, terms: str | None = None) -> bool:
        """False for a copy. A message that has grown, as one in a database may, is replaced.

        With `corrects`, so is one that reads otherwise now, unless most of it has gone: a runtime
        may have deleted the file that held a long output. `terms` are those of its text.
        """
        held = "SELECT session_id, digest, length(text), role, kind FROM messages WHERE key = ?"
        if old := self._run(held, [message.key]).fetchone():
            session_id, digest, length, role, kind = old
            has_grown = digest != message.digest and length < len(message.text)
            differs = (digest, role, kind) != (message.digest, message.role, message.kind)
            is_stub = kind == "tool_result" and length > max(2 * len(message.text), _STUB_CHARS)
            is_corrected = corrects and differs and not is_stub
            if session_id != message.session_id or not (has_grown or is_corrected):
                return False
            (self._remove if is_corrected else self._delete)("key = ?", message.key)
        id = self._run(_ADD, message).lastrowid
        self._run(_ADD_TERMS, (id, indexed_terms(message.text) if terms is None else terms))
        return True

    def overwrite(self, message: Message) -> None:
        """It gets a new id, so that it is sent to PostgreSQL again."""
        self._remove("key = ?", message.key)
        self.add(message)

    def sessions_before(self, oldest: str) -> list[tuple[str, str]]:
        """The path and id of each."""
        older = "SELECT DISTINCT path, session_id FROM messages WHERE timestamp < ?"
        return list(self._run(older, [oldest]))

    def expire(self, oldest: str) -> int:
        return self._remove("timestamp < ?", oldest)

    def erase(self, sessions: Collection[str], keys: Collection[int]) -> int:
        return self._remove(f"session_id {_AMONG} OR key {_AMONG}", _json(sessions), _json(keys))

    def needs_scrubbing(self) -> bool:
        return bool(self._run("SELECT 1 FROM sqlite_master WHERE name = 'unscrubbed'").fetchone())

    def scrub(self) -> None:
        """Rewrite the file without a trace of what was deleted. It commits."""
        self._drop_deleted_terms()
        self.commit()
        # secure_delete misses the copies that a row leaves when it moves between pages.
        self._run("VACUUM")
        self._run("DROP TABLE IF EXISTS unscrubbed")

    def versions(self) -> dict[bytes, str]:
        return dict(self._run("SELECT source, version FROM bookmarks"))

    def bookmark(self, source: bytes) -> Bookmark | None:
        row = self._run("SELECT * FROM bookmarks WHERE source = ?", [source]).fetchone()
        return Bookmark(*row[1:]) if row else None

    def set_bookmark(self, source: bytes, bookmark: Bookmark) -> None:
        self._run("REPLACE INTO bookmarks VALUES (?, ?, ?, ?, ?)", [source, *bookmark])

    def drop_bookmarks(self, sources: Iterable[bytes]) -> None:
        for source in sources:
            self._run("DELETE FROM bookmarks WHERE source = ?", [source])

    def drop_bookmarks_of(self, session_id: str) -> None:
        self._run("DELETE FROM bookmarks WHERE session_id = ?", [session_id])

    def _messages(self, condition: str, *values: object) -> dict[int, Message]:
        rows = self._run(f"SELECT id, {COLUMNS} FROM messages WHERE {condition}", values)
        return {row[0]: Message._make(row[1:]) for row in rows}

    def _drop_deleted_terms(self) -> None:
        """FTS5 keeps a deleted word as a marker, and `optimize` drops those only if it finds
        segments on two levels. One large segment and one tiny one always are."""
        optimize = "INSERT INTO terms (terms) VALUES ('optimize')"
        self._run(optimize)
        if self._run("SELECT count(*) FROM terms_data").fetchone()[0] > _FEW_PAGES:
            self._run("INSERT INTO terms (rowid, words) VALUES (0, 'x')")
            self._run("INSERT INTO terms (terms, rowid, words) VALUES ('delete', 0, 'x')")
            self._run(optimize)
            return
        self._run("INSERT INTO terms (terms) VALUES ('delete-all')")
        for id, text in self._run("SELECT id, text FROM messages ORDER BY id"):
            self._run(_ADD_TERMS, [id, indexed_terms(text)])

    def _remove(self, condition: str, *values: object) -> int:
        if removed := self._delete(condition, *values):
            # A table, so that it is committed with the deletion and 0.1.0 leaves it standing.
            self._run("CREATE TABLE IF NOT EXISTS unscrubbed (unused)")
        return removed

    def _delete(self, condition: str, *values: object) -> int:
        ids = self._run(f"SELECT id FROM messages WHERE {condition}", values).fetchall()
        # In order, or FTS5 writes a segment for each.
        for (id,) in sorted(ids):
            [(text,)] = self._run("DELETE FROM messages WHERE id = ? RETURNING text", [id])
            forget = "INSERT INTO terms (terms, rowid, words) VALUES ('delete', ?, ?)"
            self._run(forget, [id, indexed_terms(text)])
        return len(ids)


def index_path(home: Path) -> Path:
    return state_dir(home) / "recall.db"


def draft_path(home: Path) -> Path:
    """Where a rebuild writes."""
    return state_dir(home) / "recall.new"


def drop_draft(home: Path) -> None:
    for path in (draft := draft_path(home), Path(f"{draft}-journal")):
        if os.path.lexists(path):
            with storing(path):
                path.unlink()


@contextmanager
def reading(home: Path, agent: str) -> Iterator[Index | None]:
    """None where there is no index yet. Nothing is written, so a read-only mount will do."""
    path = index_path(home)
    if not path.is_file():
        yield None
        return
    with _connected(f"{path.as_uri()}?mode=ro", path) as connection:
        yield Index(connection, agent) if _version(connection, path) else None


def writing(home: Path | None, agent: str) -> AbstractContextManager[Index]:
    """With no home, an index in memory. What is not committed is dropped."""
    if home:
        # One that a killed rebuild left would keep what is about to be erased.
        drop_draft(home)
    return writing_at(home and index_path(home), agent)


@contextmanager
def writing_at(path: Path | None, agent: str) -> Iterator[Index]:
    if path:
        with storing(path):
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not path.exists():
                os.close(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600))
    with _connected(path.as_uri() if path else "file::memory:", path) as connection:
        # Not WAL: a worker under a read-only mount could not make its side files, and erased text
        # would linger in them.
        connection.executescript("PRAGMA secure_delete = ON; PRAGMA cache_size = -65536")
        if not _version(connection, path):
            connection.executescript(_SCHEMA)
        yield (index := Index(connection, agent))
        connection.rollback()
        if path and index.needs_scrubbing() and path.stat().st_size <= _BYTES_SCRUBBED_AT_ONCE:
            index.scrub()


@contextmanager
def _connected(uri: str, path: Path | None) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(uri, uri=True, timeout=_SECONDS_FOR_A_WRITER)) as connection:
            try:
                connection.execute("SELECT 1 FROM sqlite_master LIMIT 1").fetchall()
            except UnicodeDecodeError as error:
                # SQLite's own message quotes the damage.
                raise Damaged(path, "its list of tables is damaged") from error
            yield connection
    except sqlite3.DatabaseError as error:
        name = getattr(error, "sqlite_errorname", "").removeprefix("SQLITE_")
        if not name.startswith(_NO_FAULT_OF_THE_FILE):
            raise Damaged(path, error) from error
        hint = "check the space with `df`; then, as its owner, run `agentctl index update self`"
        raise AgentctlError(f"cannot use {path}: {error}", hint=hint, code="bad_index") from error


def _version(connection: sqlite3.Connection, path: Path | None) -> int:
    version: int = connection.execute("PRAGMA user_version").fetchone()[0]
    if version > VERSION:
        raise NewerSchema(path, version, VERSION)
    return version


def _json(value: Any) -> str:
    return msgspec.json.encode(value).decode()
