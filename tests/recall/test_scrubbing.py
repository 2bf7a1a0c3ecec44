"""What is deleted from the index leaves its bytes."""

import random

import pytest

from agentctl.recall import sqlite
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
