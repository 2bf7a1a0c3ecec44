"""A build whose transcripts are read by forks gives what one process gives, whatever befalls it."""

import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.recall import reading, sqlite, words
from agentctl.recall.update import Update
from agentctl.search import ahead
from tests.support.transcripts import call, result, user, write_claude

KILLED_IN_THE_THIRD_FILE = """
import os
from agentctl.core.home import Home
from agentctl.learn import indexing
from agentctl.learn.learner import Learner
from agentctl.recall import reading, update
from agentctl.search import ahead

ahead.BYTES_WORTH_A_FORK, ahead.usable_cores = 1, lambda: 2
reading._CHARS_AT_ONCE, update._SECONDS_BETWEEN_COMMITS = 500, 0
store = update.Update._store

def store_and_die(self, source, batch):
    store(self, source, batch)
    if b"s2.jsonl" in source:
        os.kill(os.getpid(), 9)

update.Update._store = store_and_die
indexing.update(Learner(Home.of_caller()))
"""


def contents(owner):
    with closing(sqlite3.connect(owner.index)) as index:
        index.execute("CREATE VIRTUAL TABLE temp.found USING fts5vocab(main, terms, instance)")
        tables = ("messages", "bookmarks", "found")
        return [index.execute(f"SELECT * FROM {table}").fetchall() for table in tables]


@pytest.fixture
def expected(alone, monkeypatch):
    """What one process makes of five sessions. From then on, two forks read in small batches."""
    shared = user("history that each fork copied")
    for number in range(5):
        said = [user(f"pear {number} {n} Café") for n in range(9)]
        used = call(f"c{number}", "Bash", {"command": "make"}), result(f"c{number}", "done")
        write_claude(alone.box, shared, *said, b"{torn\n", *used, session=f"s{number}")
    done = alone.update()
    assert (done.added, len(done.warnings)) == (56, 5)
    stored = contents(alone)
    alone.index.unlink()
    monkeypatch.setattr(ahead, "BYTES_WORTH_A_FORK", 1)
    monkeypatch.setattr(ahead, "usable_cores", lambda: 2)
    monkeypatch.setattr(reading, "_CHARS_AT_ONCE", 500)
    return done, stored


def on_reading(monkeypatch, act):
    """`act` is given each text, and whether a fork reads it."""
    parent, redact = os.getpid(), reading.redact

    def watched(text, key):
        act(text, os.getpid() != parent)
        return redact(text, key)

    monkeypatch.setattr(reading, "redact", watched)


def test_the_forks_do_the_reading_and_their_warnings_come_back(alone, expected, monkeypatch):
    read_here = []
    on_reading(monkeypatch, lambda text, _: read_here.append(text))

    assert (alone.update(), contents(alone)) == expected
    assert read_here == []


def test_the_work_of_a_fork_that_is_killed_is_done_all_the_same(alone, expected, monkeypatch):
    read_here = []

    def act(text, in_a_fork):
        read_here.append(text)
        if in_a_fork and text.startswith("pear 1 7"):
            os.kill(os.getpid(), signal.SIGKILL)

    on_reading(monkeypatch, act)

    assert (alone.update(), contents(alone)) == expected
    assert {text[:6] for text in read_here if "pear" in text} == {"pear 1", "pear 3"}


def test_at_the_limit_of_processes_one_does_it_all(alone, expected, monkeypatch):
    def refuse():
        raise BlockingIOError

    monkeypatch.setattr(os, "fork", refuse)

    assert (alone.update(), contents(alone)) == expected


def test_a_fork_that_runs_out_of_time_ends_the_update(alone, expected, monkeypatch):
    home, problems = Home.of_caller(), Problems("self", 600)

    def act(text, _):
        problems._deadline -= 600 * text.startswith("pear 2 7")
        problems.check_deadline()

    with monkeypatch.context() as patch, sqlite.writing(home.path, "self") as index:
        on_reading(patch, act)
        Update(home, index, problems).read_transcripts()

    assert [error.code for error in problems.errors] == ["index_behind"]
    assert alone.stored()[-1] == "pear 2 6 Café"
    assert (alone.update().errors, contents(alone)) == ([], expected[1])


def test_a_build_that_is_killed_is_completed_later(alone, expected):
    command = [sys.executable, "-c", KILLED_IN_THE_THIRD_FILE]
    assert subprocess.run(command, stdout=subprocess.PIPE, timeout=120).returncode == -9

    assert 23 < len(alone.stored()) < 34
    assert (alone.update().errors, contents(alone)) == ([], expected[1])


def test_stored_terms_are_those_that_ranking_finds_and_few_words_are_kept(monkeypatch):
    monkeypatch.setattr(words, "_MOST_KNOWN", 4)
    monkeypatch.setattr(words, "_vocabulary", words._Vocabulary())
    text = "HTTPRetry_policy—retries½ Café,é\ud800x 数据库の移行。a\x1fb `v2` " + "z" * 99

    stored = words.indexed_terms(text).split(" ")

    assert sorted(stored) == sorted(set().union(*map(words.terms_of, words.words_in(text))))
    assert len(words._vocabulary) <= 4
    assert b"z" * 99 not in words._vocabulary
