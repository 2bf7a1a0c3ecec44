"""A runtime's database in each state that it is met in."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import pytest

from agentctl.core.errors import TimedOut, Unreadable
from agentctl.core.problems import Problems
from agentctl.runtimes.database import Database
from tests.support.dreaming import files_of
from tests.support.sandbox import REPO
from tests.support.stores import HERMES_DB, add_hermes, load, said
from tests.support.system import require_root_and

# Opens and closes for each row, as short sessions do, so that the WAL comes and goes.
WRITER = """
import itertools, sqlite3, sys, time
from tests.support.stores import add_hermes, said
for number in itertools.count():
    with sqlite3.connect(sys.argv[1]) as connection:
        connection.execute("PRAGMA synchronous = OFF")
        add_hermes(connection, f"s{number % 5}", said("user", f"pear {number} " + "x" * 3000))
    connection.close()
    print(number, flush=True)
    time.sleep(0.005)
"""


def leave_in_the_wal(path, scratch):
    """As a killed Hermes leaves it: today's row is not in the main file, which is a week old."""
    with closing(load(scratch, "hermes")) as connection:
        add_hermes(connection, "today", said("user", "pear"))
        path.parent.mkdir(parents=True, exist_ok=True)
        for end in ("", "-wal", "-shm"):
            shutil.copy(f"{scratch}{end}", f"{path}{end}")
    assert b"pear" not in path.read_bytes()
    os.utime(path, (time.time() - 7 * 86400,) * 2)


def test_a_row_in_the_wal_is_found_and_left_there(box):
    leave_in_the_wal(box.home / HERMES_DB, box.root / "scratch.db")
    before = files_of(box.home)
    assert len(box.items("sessions.grep", pattern="pear", since="1d")) == 1
    changed = [path.name for path, it in files_of(box.home).items() if before.get(path) != it]
    assert changed in ([], ["state.db-shm"])


def test_a_closed_database_gets_no_files_beside_it(box):
    box.env["HERMES_HOME"] = str(folder := box.home / "odd?name #%41")
    load(folder / "state.db", "hermes").close()
    before = files_of(box.home)
    assert len(box.items("sessions.list")) == 3
    assert files_of(box.home) == before


def test_a_write_between_two_queries_of_a_closed_database_is_seen(box):
    load(path := box.home / HERMES_DB, "hermes").close()
    with closing(Database(str(path), ["messages"], Problems("self"))) as database:
        assert database.rows("SELECT count(*) FROM messages") == [(25,)]
        with closing(sqlite3.connect(path, isolation_level=None)) as writer:
            add_hermes(writer, "s", said("user", "x" * 9000))
        assert database.rows("SELECT count(*) FROM messages") == [(26,)]


def with_a_write_after_each_connect(path, times, monkeypatch):
    load(path, "hermes").close()
    connect, left = Database._connect, iter(range(times))

    def connect_then_write(database):
        connection = connect(database)
        if next(left, None) is not None:
            with closing(sqlite3.connect(path, isolation_level=None)) as writer:
                add_hermes(writer, "s", said("user", "x" * 9000))
        return connection

    monkeypatch.setattr(Database, "_connect", connect_then_write)
    return closing(Database(str(path), ["messages"], Problems("self")))


def test_a_burst_of_short_writes_is_waited_out(box, monkeypatch):
    with with_a_write_after_each_connect(box.home / HERMES_DB, 12, monkeypatch) as database:
        assert database.rows("SELECT count(*) FROM messages") == [(25 + 12,)]


def test_writes_that_never_pause_are_an_error(box, monkeypatch):
    monkeypatch.setattr("agentctl.runtimes.database.BUSY_SECONDS", 0.05)
    with (
        with_a_write_after_each_connect(box.home / HERMES_DB, 10**9, monkeypatch) as database,
        pytest.raises(Unreadable, match="it keeps changing"),
    ):
        database.rows("SELECT count(*) FROM messages")


@pytest.mark.parametrize("journal", ["WAL", "DELETE"])
def test_every_committed_row_is_found_while_a_writer_comes_and_goes(box, journal):
    with closing(load(path := box.home / HERMES_DB, "hermes")) as connection:
        connection.execute(f"PRAGMA journal_mode = {journal}")
    with subprocess.Popen([sys.executable, "-c", WRITER, path], stdout=-1, cwd=REPO) as writer:
        try:
            for _ in range(25):
                written = int(writer.stdout.readline())
                hits = box.items("sessions.grep", pattern="^pear", limit=0)
                numbers = [int(hit["text"].split()[1]) for hit in hits]
                assert len(numbers) == len(set(numbers)) and set(range(written + 1)) <= set(numbers)
            assert writer.poll() is None
        finally:
            writer.kill()


@pytest.mark.parametrize("damage", ["text", "cut", "fifo"])
def test_a_damaged_database_is_an_error_and_other_runtimes_still_answer(sample, damage):
    load(path := sample.home / HERMES_DB, "hermes").close()
    content = path.read_bytes()
    path.unlink()
    if damage == "fifo":
        os.mkfifo(path)
    else:
        path.write_bytes(content[:9000] if damage == "cut" else b"not a database" * 99)
    answer = sample.ask("sessions.grep", pattern="currency")
    assert answer["items"] and [str(path) in it["message"] for it in answer["errors"]] == [True]


def test_an_empty_file_is_a_database_with_no_sessions(box):
    box.write(HERMES_DB, "")
    assert box.items("sessions.list") == []


def test_a_query_that_would_never_end_is_stopped(box):
    with closing(load(box.home / HERMES_DB, "hermes")) as connection:
        connection.executescript(
            "DROP TABLE messages; CREATE VIEW messages AS WITH RECURSIVE sessions(n) AS "
            "(SELECT 1 UNION ALL SELECT n + 1 FROM sessions) "
            "SELECT n timestamp, n session_id, 'user' role, 'pear' content FROM sessions"
        )
    with pytest.raises(TimedOut):
        box.ask("sessions.list", timeout=0.2)


@pytest.mark.parametrize("state", ["closed", "killed", "without -shm", "open"])
def test_the_proxys_worker_reads_it_on_a_read_only_mount(machine, tmp_path, state):
    require_root_and("mount")
    ada = machine.add_agent("ada", runtime="hermes")
    boss = machine.add_agent("boss", admin=True)
    path = machine.write(ada, HERMES_DB, "")
    leave_in_the_wal(path, tmp_path / "scratch.db")
    if state == "without -shm":
        os.unlink(f"{path}-shm")
    for file in path.parent.iterdir():
        os.chown(file, ada.pw_uid, ada.pw_gid)
    with closing(sqlite3.connect(path, isolation_level=None)) as writer:
        if state in ("closed", "open"):
            writer.execute("UPDATE messages SET content = 'pear' WHERE content = 'pear'")
        if state == "closed":
            writer.close()
        # As agentd's unit does to every home.
        mount = f'mount -o bind,ro {ada.pw_dir} {ada.pw_dir} && exec "$@"'
        machine.start_agentd(prefix=["unshare", "--mount", "sh", "-c", mount, "sh"])
        done = machine.run("sessions", "ada", "grep", "pear", user=boss)
    answer = json.loads(done.stdout)
    assert ([it["session_id"] for it in answer["items"]], answer["errors"]) == (["today"], [])
