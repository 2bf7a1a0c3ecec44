"""The fleet's copy of every agent's index. What a connection sees is up to its role."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from agentctl.core.errors import AgentctlError, BadInput
from agentctl.recall.messages import COLUMNS, Match, Message, Scope
from agentctl.recall.words import indexed_terms

if TYPE_CHECKING:
    from psycopg import Connection

VERSION = 1
SECONDS_TO_CONNECT = 3

_MOST_SECONDS = 3600
_ADD = f"""
INSERT INTO messages ({COLUMNS}, terms)
SELECT {COLUMNS}, array_to_tsvector(string_to_array(sent ->> 'words', ' '))
FROM jsonb_array_elements(%s::jsonb) sent, jsonb_populate_record(NULL::messages, sent)
ON CONFLICT (agent, key) DO UPDATE
SET digest = excluded.digest, weight = excluded.weight, text = excluded.text, terms = excluded.terms
WHERE messages.digest <> excluded.digest
"""
_OWN = "agent = (SELECT own_agent())"
# An agent's role may not update these columns.
_DROP_MISREAD = f"""
DELETE FROM messages USING unnest(%s::bigint[], %s::text[], %s::text[]) sent (key, role, kind)
WHERE {_OWN} AND messages.key = sent.key
  AND (messages.role, messages.kind) <> (sent.role, sent.kind)
"""


class Copy(NamedTuple):
    """What the database knows of one agent's index."""

    id: int
    name: str
    origin: str
    shipped: int
    erased: str
    updated: str


class Unavailable(AgentctlError):
    code = "postgres_unavailable"


class Database:
    def __init__(self, connection: "Connection[Any]") -> None:
        self._connection = connection
        self._run = connection.execute
        # The agents that are searched, by id.
        self.names: dict[int, str] = {}
        [(version,)] = self._run("SELECT version FROM about")
        if version != VERSION:
            raise Unavailable(
                f"recall's PostgreSQL has version {version} of its tables, not {VERSION}",
                hint="install the same version of agentctl on every host",
            )

    def copies(self) -> list[Copy]:
        return list(map(Copy._make, self._run(f"SELECT {', '.join(Copy._fields)} FROM agents")))

    def own_copy(self) -> Copy:
        columns = ", ".join(Copy._fields)
        if row := self._run(f"SELECT {columns} FROM agents WHERE id = own_agent()").fetchone():
            return Copy._make(row)
        raise Unavailable(
            "the role in recall.url is no agent's", hint="run `agentctl index connect` again"
        )

    def matching(self, terms: Sequence[str], scope: Scope, most: int | None) -> list[Match]:
        rows = self._run(
            "SELECT * FROM matching(%s::integer[], %s::tsquery, %s, %s, %s, %s, %s)",
            [
                list(self.names),
                " & ".join(f"'{term}'" for term in terms),
                scope.since,
                list(scope.roles),
                scope.session,
                list(scope.hidden),
                most and min(most, 1 << 62),
            ],
        ).fetchall()
        return [(id, self.names[agent], digest, weight) for id, agent, digest, weight in rows]

    def fetch(self, ids: Sequence[int]) -> dict[int, Message]:
        wanted = f"SELECT id, {COLUMNS} FROM messages WHERE id = ANY (%s::bigint[])"
        return {row[0]: Message._make(row[1:]) for row in self._run(wanted, [list(ids)])}

    def holds(self, key: int) -> bool:
        return bool(self._run(f"SELECT 1 FROM messages WHERE {_OWN} AND key = %s", [key]).rowcount)

    def sessions(self) -> set[str]:
        rows = self._run(f"SELECT DISTINCT session_id FROM messages WHERE {_OWN}")
        return {row[0] for row in rows}

    def folders(self) -> list[tuple[str, str | None]]:
        rows = self._run(f"SELECT DISTINCT session_id, cwd FROM messages WHERE {_OWN}")
        return [(row[0], row[1]) for row in rows]

    def add(self, messages: Sequence[Message], origin: str, shipped: int) -> None:
        # Not COPY, which row-level security forbids.
        rows = [{**each._asdict(), "words": indexed_terms(each.text)} for each in messages]
        for row in rows:
            row["is_error"] = bool(row["is_error"])
        with self._connection.transaction():
            self._run(
                _DROP_MISREAD, [[it[name] for it in rows] for name in ("key", "role", "kind")]
            )
            self._run(_ADD, [msgspec.json.encode(rows).decode()])
            self._run("UPDATE agents SET origin = %s, shipped = %s", [origin, shipped])

    def erase(self, sessions: Collection[str], keys: Collection[int], erased: str) -> None:
        with self._connection.transaction():
            self._run(
                f"DELETE FROM messages WHERE {_OWN} "
                "AND (session_id = ANY (%s::text[]) OR key = ANY (%s::bigint[]))",
                [list(sessions), list(keys)],
            )
            self._run("UPDATE agents SET erased = %s", [erased])

    def expire(self, oldest: str) -> None:
        self._run(f"DELETE FROM messages WHERE {_OWN} AND timestamp < %s", [oldest])

    def set_updated(self, updated: str) -> None:
        self._run("UPDATE agents SET updated = %s", [updated])


@contextmanager
def database_at(url: str, seconds: float) -> Iterator[Database]:
    with connected(url, seconds) as connection:
        yield Database(connection)


@contextmanager
def connected(url: str, seconds: float) -> Iterator["Connection[Any]"]:
    """Any failure of the server inside the block is raised as Unavailable."""
    parameters = parameters_of(url)
    import psycopg

    milliseconds = max(1, int(min(seconds, _MOST_SECONDS) * 1000))
    defaults = {"connect_timeout": SECONDS_TO_CONNECT, "tcp_user_timeout": 30_000}
    options: dict[str, Any] = {**defaults, **parameters, "client_encoding": "UTF8"}
    try:
        with psycopg.connect(autocommit=True, prepare_threshold=None, **options) as connection:
            connection.execute(
                "SELECT set_config('search_path', 'agentctl', false), "
                "set_config('statement_timeout', %s, false)",
                [str(milliseconds)],
            )
            yield connection
    except psycopg.Error as error:
        cause = str(error).strip().partition("\n")[0].removeprefix("connection failed: ")
        raise Unavailable(
            f"cannot use recall's PostgreSQL: {' '.join(cause.split())}",
            hint="check the server and its pg_hba.conf; `agentctl index connect` makes a new URL",
        ) from error


def parameters_of(url: str) -> dict[str, Any]:
    try:
        from psycopg import ProgrammingError
        from psycopg.conninfo import conninfo_to_dict
    except ImportError as error:
        raise Unavailable(
            "recall on PostgreSQL needs psycopg, which is not installed",
            hint="install agentctl with its extra: `uv tool install '.[postgres]'`",
        ) from error
    try:
        return conninfo_to_dict(url)
    except (ProgrammingError, UnicodeError):
        # libpq's own message quotes the URL, password and all.
        raise BadInput(
            "cannot read the URL of recall's PostgreSQL",
            hint="write it as postgresql://USER:PASSWORD@HOST/DATABASE, with %XX for odd signs",
        ) from None
