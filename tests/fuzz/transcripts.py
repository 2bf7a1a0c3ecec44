"""A real home of one runtime, with one record spoiled. Every verb must still answer."""

import json
import sqlite3
from contextlib import closing, contextmanager, suppress

from msgspec.structs import astuple

from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.runtimes import RUNTIMES
from agentctl.search.history import History
from tests.fuzz.values import spoiled_json, value
from tests.runtimes.rows import ROWS

QUERIES = [
    ("sessions.grep", {"pattern": ".", "context": 1}),
    ("sessions.list", {}),
    ("sessions.secrets", {}),
    ("sessions.perms", {"all": True}),
    ("sessions.gaps", {"since": "2020-01-01"}),
    ("skills", {"usage": True}),
]
TABLES = ("sessions", "messages", "session", "message", "part")
KEYS = ("rowid", "id")
# Around the spoiled line, for its call or its result.
NEIGHBOURS = 2


def target(runtime, box):
    ROWS[runtime].fill(box)
    files = {}
    for path in sorted(box.home.rglob("*")):
        if path.suffix in (".jsonl", ".zst") or path.match("agent-transcripts/*.txt"):
            if path.suffix != ".zst" and {runtime, f".{runtime}"} & {*path.parts}:
                files[path] = path.read_bytes().splitlines(keepends=True)
            path.unlink()
    database = next(box.home.rglob("*.db"), None)

    sessions, shapes = RUNTIMES[runtime].sessions, set()

    def ask():
        for verb, options in QUERIES:
            answer = box.ask(verb, **options)
            problems = answer["errors"] + answer["warnings"]
            assert "internal" not in [it["code"] for it in problems], problems

    def ask_if_new(session):
        # As for a line: the verbs see only what the reader makes something new of.
        if new := _stored_shapes(box, session) - shapes:
            shapes.update(new)
            ask()

    def spoil_a_row(data):
        with _in_a_row(database, data) as session:
            ask_if_new(session)

    def spoil_a_line(data):
        path = data.PickValueInList(list(files))
        at = data.ConsumeIntInRange(0, len(files[path]) - 1)
        spoiled = spoiled_json(files[path][at].rstrip(), data) + b"\n"
        if not hasattr(sessions, "events"):
            with _in_a_file(path, files[path], at, spoiled):
                ask_if_new(path.stem)
            return
        # The verbs take a hundred times as long as the parser, so they see only what is new.
        shape = _shape(sessions, spoiled)
        if shape not in shapes or path.suffix == ".txt":
            shapes.add(shape)
            with _in_a_file(path, files[path], at, spoiled):
                ask()

    return spoil_a_row if database else spoil_a_line


def _brief(value):
    return type(value) if isinstance(value, dict) or len(str(value)) > 12 else str(value)


def _stored_shapes(box, session):
    """What the reader makes of one session that has a key."""
    home = Home(agent="self", path=box.home, workspace=box.workspace, env=box.env)
    history = History(home, Problems("self"))

    def shape(reader):
        for event in reader.events():
            kinds = (type(it) for it in (event.tool, event.input, event.decision, event.spill))
            yield event.role, event.kind, _brief(event.tool), bool(event.timestamp), *kinds
        yield reader.head().lane, bool(reader.head().cwd), bool(reader.name())

    ours = (it for it in history.transcripts if it.key == session)
    found = {each for it in ours for each in history.read(it, lambda r: set(shape(r))) or ()}
    return found | {it.code for it in history.problems.all}


def _shape(sessions, line):
    """What the parser makes of a line, with each long text as only its type."""
    try:
        parsed = [sessions.stamp(line), *sessions.events(line)]
        fields = [it if isinstance(it, tuple) else astuple(it) for it in parsed]
        return tuple(tuple(map(_brief, each)) for each in fields), len(line) > 2000
    except Exception as error:
        return type(error), str(error)[:20]


@contextmanager
def _in_a_file(path, lines, at, spoiled):
    before = lines[: min(at, 1)] + lines[max(at - NEIGHBOURS, 1) : at]
    path.write_bytes(b"".join([*before, spoiled, *lines[at + 1 : at + 1 + NEIGHBOURS]]))
    try:
        yield
    finally:
        path.unlink()


@contextmanager
def _in_a_row(path, data):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        run = connection.execute
        run("PRAGMA synchronous = OFF")
        known = [name for (name,) in run("SELECT name FROM sqlite_master") if name in TABLES]
        table = data.PickValueInList(known)
        rows = run(f"SELECT rowid, * FROM {table}")
        columns = [it[0] for it in rows.description]
        row = data.PickValueInList(rows.fetchall())
        at = data.PickValueInList(
            [at for at, it in enumerate(row) if it and columns[at] not in KEYS]
        )
        if str(row[at]).startswith(("{", "[")):
            new = spoiled_json(row[at].encode(), data).decode(errors="replace")
        elif isinstance(new := value(data), dict | list):
            new = json.dumps(new).encode()
        update = f'UPDATE {table} SET "{columns[at]}" = ? WHERE rowid = {row[0]}'
        # SQLite would have refused it from the runtime too.
        with suppress(sqlite3.IntegrityError, OverflowError, UnicodeEncodeError):
            run(update, [new])
        session = row[columns.index("session_id" if "session_id" in columns else "id", 1)]
        try:
            yield session
        finally:
            run(update, [row[at]])
