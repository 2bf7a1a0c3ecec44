"""What is deleted from the index leaves its bytes."""

import random
from contextlib import suppress

import pytest

from agentctl.core.errors import AgentctlError, TimedOut
from agentctl.recall import sqlite, update
from tests.support.transcripts import ago, user, write_claude


def word(day):
    """With a start of its own, since FTS5 stores only what differs from the word before."""
    return f"{chr(97 + day)}zquokka{chr(97 + day) * 4}"


@pytest.mark.parametrize("each_day", [1, 150])
def test_expired_words_leave_the_file_round_after_round(alone, monkeypatch, each_day):
    rng = random.Random(1)

    def said(day):
        filler = " ".join(f"w{rng.randrange(50_000)}" for _ in range(rng.randrange(5, 40)))
        return user(f"{word(day)} pear {filler}", timestamp=ago(days=day, hours=12))

    days = [day for day in range(12) for _ in range(each_day)]
    rng.shuffle(days)
    write_claude(alone.box, *map(said, days))
    alone.update()

    for kept in (11, 10, 3, 2, 1):
        monkeypatch.setenv("AGENTCTL_RECALL_DAYS", str(kept))
        assert alone.items(word(kept - 1))
        held = b"".join(it.read_bytes() for it in alone.index.parent.glob("recall.db*"))
        assert [day for day in range(12) if word(day)[1:].encode() in held] == [*range(kept)]


def test_a_query_leaves_a_large_file_to_the_next_update(alone, monkeypatch):
    write_claude(alone.box, user(word(9), timestamp=ago(days=9)), user("pear"))
    alone.update()
    monkeypatch.setattr(sqlite, "_BYTES_SCRUBBED_AT_ONCE", 0)
    monkeypatch.setenv("AGENTCTL_RECALL_DAYS", "5")

    assert alone.items(word(9)) == []
    assert b"quokka" in alone.index.read_bytes()
    alone.update()

    assert b"quokka" not in alone.index.read_bytes()


@pytest.mark.parametrize("is_cut_short", [False, True])
def test_what_older_rules_missed_leaves_the_file_though_its_transcript_is_gone(
    alone, monkeypatch, is_cut_short
):
    said = [user(f"pear {n} DB_PW=Hn47ccxw92pq{n}") for n in range(5)]
    transcript = write_claude(alone.box, *said)
    with monkeypatch.context() as older:
        older.setattr("agentctl.recall.reading.redact", lambda text, key="": text)
        older.setattr(update, "RULES", 0)
        alone.update()
    transcript.unlink()
    assert b"47ccxw92" in alone.index.read_bytes()
    monkeypatch.setattr(update, "_REDACTED_AT_ONCE", 2)

    def out_of_time(*_):
        raise TimedOut("no time is left", hint="run it again")

    if is_cut_short:
        with monkeypatch.context() as late, suppress(AgentctlError):
            late.setattr(sqlite.Index, "overwrite", out_of_time)
            alone.update()
        assert b"47ccxw92" in alone.index.read_bytes()
    alone.update()

    assert b"47ccxw92" not in alone.index.read_bytes()
    assert sorted(alone.texts("pear")) == [f"pear {n} DB_PW=[redacted:password]" for n in range(5)]
