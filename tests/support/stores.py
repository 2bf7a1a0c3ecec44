"""Hermes's and opencode's databases: the recorded ones, and rows added to them."""

import itertools
import json
import sqlite3
import time
from contextlib import closing

from tests.support.sandbox import FIXTURES

HERMES_DB = ".hermes/state.db"
OPENCODE_DB = ".local/share/opencode/opencode.db"

_numbers = itertools.count(1)


def load(path, runtime):
    """A connection to a new copy of the recorded database, which commits each statement."""
    path.parent.mkdir(parents=True, exist_ok=True)
    connection = sqlite3.connect(path, isolation_level=None)
    connection.execute("PRAGMA synchronous = OFF")
    (dump,) = (FIXTURES / runtime).rglob("*.sql")
    connection.executescript(dump.read_text())
    connection.execute("PRAGMA journal_mode = WAL")
    return connection


def fill_hermes(box):
    load(box.with_home(FIXTURES / "hermes").home / HERMES_DB, "hermes").close()


def fill_opencode(box):
    load(box.with_home(FIXTURES / "opencode").home / OPENCODE_DB, "opencode").close()


def insert(connection, table, **row):
    marks = ", ".join("?" * len(row))
    connection.execute(f"INSERT INTO {table} ({', '.join(row)}) VALUES ({marks})", [*row.values()])


def said(role, content, **columns):
    return {"role": role, "content": content, **columns}


def hermes_call(call_id, name, arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return said("assistant", "", tool_calls=json.dumps([{"id": call_id, "function": function}]))


def hermes_result(call_id, name, result):
    content = result if isinstance(result, str) else json.dumps(result, ensure_ascii=False)
    return said("tool", content, tool_call_id=call_id, tool_name=name)


def add_hermes(connection, session, *messages, **columns):
    if not connection.execute("SELECT 1 FROM sessions WHERE id = ?", [session]).fetchall():
        row = {"source": "cli", "started_at": time.time(), "cwd": "/srv/app", **columns}
        insert(connection, "sessions", id=session, **row)
    for message in messages:
        insert(connection, "messages", session_id=session, **{"timestamp": time.time(), **message})


def text_part(text, **fields):
    return {"type": "text", "text": text, **fields}


def tool_part(tool, input, **state):
    state = {"status": "error" if "error" in state else "completed", "input": input, **state}
    return {"type": "tool", "tool": tool, "callID": f"call_{next(_numbers)}", "state": state}


def add_opencode(path, session, role, *parts, at=None, message=None, **columns):
    """One message. A part that is text is stored as it is."""
    at = int((at or time.time()) * 1000)
    times = {"time_created": at, "time_updated": at}
    with closing(sqlite3.connect(path)) as connection, connection:
        if not connection.execute("SELECT 1 FROM session WHERE id = ?", [session]).fetchall():
            row = dict.fromkeys(("project_id", "slug", "title", "version"), "x") | columns
            insert(connection, "session", id=session, directory="/srv/app", **row, **times)
        name, data = f"msg_{next(_numbers):09}", json.dumps({"role": role, **(message or {})})
        insert(connection, "message", id=name, session_id=session, data=data, **times)
        for part in parts:
            row = {"id": f"prt_{next(_numbers):09}", "message_id": name, "session_id": session}
            data = part if isinstance(part, str) else json.dumps(part)
            insert(connection, "part", **row, data=data, **times)
