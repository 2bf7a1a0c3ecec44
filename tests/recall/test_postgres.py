"""What only PostgreSQL has: roles, outages, and one query for a whole fleet."""

import json

import psycopg
import pytest

from agentctl.recall.roles import grant
from tests.support.postgres import sql
from tests.support.transcripts import FORK, PROJECT, SESSION, ago, line, user, write_claude

MATCHING = "SELECT agent FROM agentctl.matching('{1,2}', 'pear', '', '{}', '', '{}', NULL)"


def test_a_role_reaches_only_its_own_rows_and_agentds_only_reads(connected, admin_url):
    write_claude(connected.box, user("pear"))
    connected.update()
    bob, reader = grant(admin_url, "bob"), grant(admin_url, None)

    assert sql(connected.url, MATCHING) == sql(reader, MATCHING) == [(1,)]
    assert sql(reader, "SELECT text FROM agentctl.messages") == [("pear",)]
    assert sql(bob, MATCHING) == sql(bob, "SELECT * FROM agentctl.messages") == []
    assert sql(bob, "SELECT name FROM agentctl.agents") == [("bob",)]
    assert sql(bob, "DELETE FROM agentctl.messages") == 0
    assert sql(bob, "UPDATE agentctl.messages SET text = ''") == 0
    for url, statement in [
        (bob, "INSERT INTO agentctl.messages (agent) VALUES (1)"),
        (bob, "UPDATE agentctl.agents SET name = 'eve'"),
        (bob, "UPDATE agentctl.about SET reader = session_user"),
        (reader, "DELETE FROM agentctl.messages"),
    ]:
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            sql(url, statement)


def test_an_outage_loses_nothing_even_if_the_transcript_goes_meanwhile(connected, cluster):
    write_claude(connected.box, user("plum"), session=FORK)
    connected.update()
    cluster.stop()
    path = write_claude(connected.box, user("pear"))

    during = connected.box.run("recall", "self", "pear")
    forgot = connected.box.run("index", "forget", "self", FORK)
    night = connected.box.run("dream", "run", "self")
    path.unlink()
    cluster.start()

    assert (during.returncode, len(during.items)) == (0, 1)
    assert during.json()["warnings"][0]["code"] == "postgres_unavailable"
    assert (forgot.returncode, "catches up" in forgot.stderr) == (4, True)
    assert night.json()["warnings"][0]["code"] == "postgres_unavailable"
    assert connected.stored() == ["plum"]
    assert connected.texts("pear plum") == connected.stored() == ["pear"]


def test_the_database_answers_and_can_forget_after_the_homes_index_is_lost(connected):
    path = write_claude(connected.box, user("pear"))
    connected.update()
    path.unlink()
    connected.index.unlink()
    write_claude(connected.box, user("pear too"), session=FORK)

    assert sorted(connected.texts("pear")) == ["pear", "pear too"]
    connected.forget(SESSION)
    assert connected.stored() == ["pear too"]


def test_what_follows_an_index_put_back_from_a_backup_is_sent(connected):
    write_claude(connected.box, user("pear a"))
    connected.update()
    backup = connected.index.read_bytes()
    gone = write_claude(connected.box, user("pear b"), user("pear c"), session=FORK)
    connected.update()
    gone.unlink()
    connected.index.write_bytes(backup)
    write_claude(connected.box, user("pear d"), session="33333333")

    assert sorted(connected.texts("pear")) == ["pear a", "pear b", "pear c", "pear d"]
    assert connected.update().sent == 0


def test_connecting_and_disconnecting_from_the_command_line(alone, admin_url):
    write_claude(alone.box, user("pear"))
    path = alone.box.home / ".config/agentctl/recall.url"
    alone.box.run("index", "connect", "self", input=f"\ufeff{admin_url}\r\n")
    first = path.read_text()

    alone.box.run("index", "connect", "self", input=admin_url)

    assert alone.box.run("index", "update", "self").json()["sent"] == 1
    assert psycopg.conninfo.conninfo_to_dict(admin_url)["password"] not in path.read_text()
    with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
        sql(first, "SELECT 1")
    assert alone.box.run("index", "disconnect", "self", input=admin_url).json()["changed"]
    assert sql(admin_url, "SELECT * FROM agentctl.messages") == []
    assert alone.texts("pear") == ["pear"]


@pytest.mark.parametrize(
    ("mode", "says"), [(0o600, "cannot read the URL"), (0o644, "other users may read")]
)
def test_a_url_that_cannot_be_used_is_never_shown(alone, mode, says):
    write_claude(alone.box, user("pear"))
    alone.box.write(".config/agentctl/recall.url", "postgres//a:hunter2@/x").chmod(mode)

    done = alone.box.run("recall", "self", "pear")

    assert (len(done.items), says in done.json()["warnings"][0]["message"]) == (1, True)
    assert "hunter2" not in done.stdout + done.stderr


def test_a_fleet_of_real_users_on_both_stores(machine, cluster, admin_url):
    users = {name: machine.add_agent(name, admin=name == "ada") for name in ("ada", "bob", "cy")}
    for name, account in users.items():
        machine.write(account, f"{PROJECT}/{SESSION}.jsonl", line(user(f"pear of {name}")))
    machine.start_agentd()

    def recall(agent="all", caller="ada"):
        return machine.run("recall", agent, "pear", "bob", user=users[caller])

    def found(done):
        return [(item["agent"], item["text"]) for item in done.items]

    everything = [("bob", "pear of bob"), ("cy", "pear of cy"), ("ada", "pear of ada")]
    # The proxy builds nothing.
    unbuilt = recall()
    assert [error["code"] for error in unbuilt.json()["errors"]] == ["not_indexed"] * 3
    assert not list(machine.root.rglob("recall.db"))

    for words in (["ada"], ["bob"], ["--agentd"]):
        assert machine.run("index", "connect", *words, input=admin_url).returncode == 0
    assert found(recall("bob", "bob")) == everything[:1]
    for name in ("ada", "cy"):
        assert machine.run("index", "update", name).returncode == 0
    assert recall("ada", "bob").returncode == recall("all", "bob").returncode == 3

    cluster.stop()
    during = recall()
    assert (during.returncode, found(during)) == (0, everything)
    assert [each["code"] for each in during.json()["warnings"]] == ["postgres_unavailable"]
    cluster.start()

    # With its home's index gone, only the database can answer for bob. cy is not in it.
    [bobs] = (machine.root / "home/bob").rglob("recall.db")
    assert bobs.stat().st_uid == users["bob"].pw_uid
    bobs.unlink()
    audit = machine.config / "audit.jsonl"
    logged = len(audit.read_text().splitlines())
    done = recall()
    assert (done.returncode, found(done), done.json()["warnings"]) == (0, everything, [])
    assert done.json()["agents"] == {"asked": 3, "answered": 3}
    [entry] = map(json.loads, audit.read_text().splitlines()[logged:])
    assert (entry["verb"], entry["agents"]) == ("recall", ["ada", "bob", "cy"])
    assert found(recall("bob")) == everything[:1]
    assert "postgres" not in "".join(it.read_text() for it in machine.config.rglob("*.yaml"))
    assert (machine.config / "recall.url").stat().st_mode & 0o777 == 0o600

    sql(admin_url, "UPDATE agentctl.agents SET updated = '2020-01-01T00:00:00.000Z'")
    assert recall("bob").json()["warnings"][0]["code"] == "stale_index"


def test_a_narrowed_query_is_answered_by_the_homes_index(connected):
    write_claude(connected.box, user("pear tart", timestamp=ago(days=3)), user("pear jam"))
    connected.update()
    found = connected.box.run("recall", "pear", "--until", "2d", "--project", "/srv").items
    assert [it["text"] for it in found] == ["pear tart"]
