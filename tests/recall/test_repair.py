"""What the index keeps through a wrong clock, a damaged file and an upgrade."""

import os
import random
import sqlite3
import time
from contextlib import closing

import pytest
import time_machine

from agentctl.core.home import Home
from agentctl.learn import indexing
from agentctl.learn.learner import Learner
from agentctl.recall.sqlite import draft_path
from tests.support.transcripts import ago, user, write_claude

DAY = 86400
PAGE = 4096


def say(owner, word, days=0):
    path = write_claude(owner.box, user(word, timestamp=ago(days=days)), session=word[:20])
    os.utime(path, (time.time() - days * DAY,) * 2)
    return path


def only_indexed(owner, *words):
    paths = [say(owner, word, days=40) for word in words]
    owner.update()
    for path in paths:
        path.unlink()


def later(days):
    return time_machine.travel(time.time() + days * DAY)


def rebuild():
    return indexing.update(Learner(Home.of_caller()), rebuilds=True)


@pytest.mark.parametrize("days", [366, -20000])
def test_a_wrong_clock_and_its_sessions_erase_nothing(owner, days):
    only_indexed(owner, "gone")
    say(owner, "unread", days=1)
    for step in (0, 1):
        with later(days + step):
            say(owner, f"misdated{step}")
            owner.update()
            rebuild()

    owner.update()

    assert {"gone", "unread"} <= set(owner.stored())


def test_a_new_index_under_a_wrong_clock_leaves_the_copy_alone(connected):
    only_indexed(connected, "gone")
    connected.index.unlink()
    with later(366):
        connected.update()
        connected.update()
    assert connected.stored() == ["gone"]


def test_after_a_long_absence_three_days_of_work_let_it_expire(owner):
    only_indexed(owner, "gone")
    for day in range(3):
        assert "gone" in owner.stored()
        with later(400 + day):
            say(owner, f"day{day}")
            owner.update()
    assert owner.stored() == ["day0", "day1", "day2"]


def test_nights_alone_let_it_expire_on_time(alone, monkeypatch):
    monkeypatch.setenv("AGENTCTL_RECALL_DAYS", "52")
    only_indexed(alone, "gone")
    removed = []
    for day in (5, 10, 15):
        with later(day):
            removed.append(alone.update().removed)
    assert removed == [0, 0, 1]


def test_an_older_releases_index_is_read_again_once(alone):
    for word in ("expired", "misread", "forgotten"):
        say(alone, word)
    alone.forget("forgotten")
    with closing(sqlite3.connect(alone.index)) as connection, connection:
        connection.execute("DELETE FROM messages WHERE text = 'expired'")
        connection.execute("UPDATE messages SET role = 'system'")
        connection.execute("UPDATE state SET json = json_remove(json, '$.rules', '$.clock')")

    assert [alone.update().added for _ in range(2)] == [2, 0]
    assert sorted(alone.texts("expired misread forgotten", role=["user"])) == ["expired", "misread"]


@pytest.mark.parametrize("damage", ["header", "root", "leaf", "cut"])
def test_doctor_finds_damage_and_a_rebuild_keeps_what_is_whole(alone, damage):
    words = [f"gone{n:03}" + " pear" * (3000 if n == 1 else 60) for n in range(60)]
    only_indexed(alone, *words, "quokkaflux")
    alone.forget("quokkaflux")
    say(alone, "kept")
    alone.update()
    assert "--rebuild" not in str(alone.box.ask("doctor"))
    data = bytearray(alone.index.read_bytes())
    page = {"header": 0, "root": 1}.get(damage, data.index(b"gone050 pear pear pear pear") // PAGE)
    data[page * PAGE : None if damage == "cut" else (page + 1) * PAGE] = b"\xff" * PAGE
    alone.index.write_bytes(data)

    [row] = [it for it in alone.box.ask("doctor")["items"] if it["check"] == "journal"]
    assert row["result"] == "fail" and "index update self --rebuild" in row["fix"]
    found = alone.box.run("recall", "self", "pear", "--limit", "0").json()
    assert "--rebuild" in found["errors"][0]["hint"]
    assert alone.index.read_bytes() == data
    alone.box.run("index", "update", "self", "--rebuild")

    whole = [it for it in words if damage in ("header", "root") or it[:400].encode() in data]
    assert len(whole) > 30 and alone.stored() == [*whole, "kept"]
    assert alone.texts("gone002") == [words[2]]
    assert [it.name for it in alone.index.parent.glob("recall.[dn]*")] == ["recall.db"]


def test_no_noise_stops_a_rebuild_or_becomes_a_message(alone):
    words = [f"gone{n}" + " pear" * 90 * n for n in range(12)]
    only_indexed(alone, *words)
    sound, rng = alone.index.read_bytes(), random.Random(1)
    for _ in range(25):
        data = bytearray(sound)
        for _ in range(100):
            data[rng.randrange(100, len(data))] = rng.randrange(256)
        alone.index.write_bytes(data)
        rebuild()
        assert set(alone.stored()) <= set(words)


def test_what_a_killed_rebuild_left_goes_at_the_next_update(alone):
    draft = alone.box.write(draft_path(alone.box.home), "pear")
    alone.update()
    assert not draft.exists()
