"""What the index holds, as transcripts grow, fork and go. Most tests run on both stores."""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from agentctl import AgentctlError
from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.recall import reading, sqlite
from agentctl.recall.update import Update, only_writer
from tests.e2e.test_command_line import on_terminal
from tests.support.transcripts import (
    FORK,
    SESSION,
    ago,
    call,
    line,
    reply,
    result,
    user,
    write_claude,
)


def append(path, data):
    with path.open("ab") as file:
        file.write(line(data))


def test_only_what_is_new_is_read(owner, monkeypatch):
    path = write_claude(owner.box, *(user(f"pear {n}") for n in range(50)), user("last"))
    write_claude(owner.box, user("plum"), session=FORK)
    assert owner.update().added == 52
    read = []
    monkeypatch.setattr(reading, "redact", lambda text, _: read.append(text) or text)
    before = owner.index.read_bytes()

    assert (owner.update().added, read, owner.index.read_bytes()) == (0, [], before)
    append(path, user("quince"))
    done = owner.update()

    assert (done.added, read) == (1, ["last", "quince"])
    assert done.sent == (1 if owner.url else None)
    assert owner.items("quince")[0]["line"] == 52


def test_a_half_written_line_is_indexed_once_it_is_whole(owner):
    second = line(user("pear b"))
    path = write_claude(owner.box, user("pear a"), second[:40])
    assert owner.texts("pear") == ["pear a"]

    append(path, second[40:])

    assert sorted(owner.texts("pear")) == ["pear a", "pear b"]


def test_a_transcript_that_was_rewritten_is_read_from_its_start(owner):
    write_claude(owner.box, user("pear a"), user("pear b"))
    owner.update()

    write_claude(owner.box, user("pear c"), user("pear d"), user("pear e"))

    assert len(owner.items("pear")) == 5


def test_it_outlives_the_transcript_and_grep_never_uses_it(owner):
    path = write_claude(owner.box, user("pear"))
    owner.update()

    path.unlink()

    assert owner.texts("pear") == ["pear"]
    assert owner.box.items("sessions.grep", pattern="pear") == []


def test_copied_history_counts_once_under_the_earliest_session(owner):
    shared = user("pear")
    original = write_claude(owner.box, shared, session=FORK)
    os.utime(write_claude(owner.box, shared, user("plum")), (0, original.stat().st_mtime - 60))

    assert [item["session_id"] for item in owner.items("pear")] == [FORK]
    assert owner.stored() == ["pear", "plum"]


def test_a_search_of_history_and_the_loops_own_calls_are_left_out(owner):
    path = write_claude(owner.box, call("c", "mcp__agentctl__session_search", {"query": "pear"}))
    append(path, reply("looking"))
    write_claude(owner.box, user("[agentctl model call] pear"), reply("pear"), session=FORK)
    owner.update()
    append(path, result("c", "pear"))
    append(path, call("d", "Bash", {"command": "agentctl recall self pear"}))
    append(path, result("d", "pear"))

    assert owner.texts("pear") == []


def test_retention_erases_what_is_older_and_a_longer_one_reads_it_again(owner, monkeypatch):
    ages = (400, 100, 1)
    write_claude(owner.box, *(user(f"pear {n}", timestamp=ago(days=n)) for n in ages))
    assert owner.texts("pear") == ["pear 1", "pear 100"]

    owner.box.write(".config/agentctl/env", "AGENTCTL_RECALL_DAYS=30\n")
    assert (owner.update().removed, owner.stored()) == (1, ["pear 1"])

    monkeypatch.setenv("AGENTCTL_RECALL_DAYS", "500")
    assert len(owner.items("pear")) == 3


def test_a_retention_that_makes_no_sense_erases_nothing(alone, monkeypatch):
    write_claude(alone.box, user("pear"))
    alone.update()
    monkeypatch.setenv("AGENTCTL_RECALL_DAYS", "0")

    document = alone.ask("pear")

    assert "AGENTCTL_RECALL_DAYS" in document["errors"][0]["message"]
    assert len(document["items"]) == 1


def test_a_forgotten_session_stays_forgotten(owner):
    shared, later = user("quokkaflux one"), user("quokkaflux two")
    path = write_claude(owner.box, shared)
    write_claude(owner.box, shared, user("plum"), session=FORK)
    owner.update()

    done = owner.forget(SESSION[:6].upper())

    assert (done.session_id, done.removed, owner.stored()) == (SESSION, 1, ["plum"])
    assert b"quokkaflux" not in owner.index.read_bytes()
    # It goes on, is forked again, and loses its transcript. Then the index is built anew.
    append(path, later)
    write_claude(owner.box, shared, later, user("fig"), session="33333333")
    assert owner.texts("quokkaflux") == []
    path.unlink()
    owner.index.unlink()
    assert owner.texts("quokkaflux") == []
    assert owner.stored() == ["fig", "plum"]
    assert owner.forget(SESSION).removed == 0


def test_a_session_can_be_forgotten_before_it_is_indexed_or_after_its_transcript_is_gone(owner):
    gone = write_claude(owner.box, shared := user("pear"))
    owner.update()
    gone.unlink()
    write_claude(owner.box, user("plum"), session=FORK)

    owner.forget(FORK)
    owner.forget(SESSION)

    write_claude(owner.box, shared, session="33333333")
    assert owner.texts("pear plum") == owner.stored() == []
    with pytest.raises(AgentctlError, match="there is no session '4'"):
        owner.forget("4")


def test_a_session_can_be_forgotten_after_an_update_was_killed(alone):
    write_claude(alone.box, user("pear"))
    alone.update()
    half_done = (
        "import os, sqlite3, sys; run = sqlite3.connect(sys.argv[1]).execute; "
        "run('PRAGMA cache_size = 1'); run('UPDATE state SET json = zeroblob(900000)'); os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", half_done, alone.index], check=True)

    assert alone.forget(SESSION).removed == 1


def test_withdrawing_a_session_forgets_it_even_if_only_the_index_knows_it(owner):
    path = write_claude(owner.box, user("pear"))
    owner.update()
    path.unlink()

    assert owner.box.run("curate", "withdraw", "self", "--session", SESSION).returncode == 0

    assert owner.stored() == []


def test_the_night_updates_it_and_a_dry_run_does_not(owner):
    write_claude(owner.box, user("pear"))

    owner.box.run("dream", "run", "self", "--dry-run")
    assert not owner.index.exists()
    owner.box.run("dream", "run", "self")

    assert owner.stored() == ["pear"]


def test_an_update_that_runs_out_of_time_says_so_and_the_next_goes_on(alone):
    write_claude(alone.box, user("pear a"))
    write_claude(alone.box, user("pear b"), session=FORK)
    home, problems = Home.of_caller(), Problems("self", 60)

    def progress(_, done, total):
        problems._deadline -= 60 * bool(done)

    with sqlite.writing(home.path, "self") as index:
        Update(home, index, problems, progress).read_transcripts()

    assert [error.code for error in problems.errors] == ["index_behind"]
    assert alone.box.ask("recall", query="pear")["errors"][0]["code"] == "not_indexed"
    assert (alone.stored(), alone.update().added) == (["pear a"], 1)


def test_during_another_update_the_answer_is_partial(alone):
    write_claude(alone.box, user("pear"))
    alone.update()

    with only_writer(Home.of_caller(), Problems("self")):
        done = alone.box.run("recall", "self", "pear", "--timeout", "1")

    assert (done.returncode, len(done.items), done.json()["errors"][0]["code"]) == (4, 1, "locked")


@pytest.mark.parametrize("code", ["bad_index", "newer_schema"])
def test_an_index_that_cannot_be_used_is_reported_and_left_alone(alone, code):
    alone.update()
    with closing(sqlite3.connect(alone.index)) as connection:
        connection.execute("PRAGMA user_version = 2")
    if code == "bad_index":
        alone.index.write_text("not a database " * 100)
    before = alone.index.read_bytes()

    done = alone.box.run("recall", "self", "pear")

    assert (done.returncode, done.json()["errors"][0]["code"]) == (1, code)
    assert alone.index.read_bytes() == before


def test_a_long_build_shows_a_bar_on_a_terminal(alone, tmp_path):
    for number in range(3):
        write_claude(alone.box, user(f"pear {number}"), session=f"s{number}")
    (tmp_path / "sitecustomize.py").write_text(
        "from agentctl.cli import output\noutput._QUIET_SECONDS = 0"
    )

    shown = on_terminal(alone.box, "recall", "self", "pear", env={"PYTHONPATH": str(tmp_path)})

    assert "Indexing" in shown
    assert shown.index("100%") < shown.index("pear")
