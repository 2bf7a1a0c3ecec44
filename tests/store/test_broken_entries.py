"""An entry that `agents get` refuses grants nothing, and takes away no refusal."""

import os
import pwd

import pytest

from agentctl.admin import agents
from agentctl.core.errors import AgentctlError
from agentctl.fleet.access import identify
from agentctl.store.ledger.roster import Roster, own_member

# An account that every Unix has.
UID = pwd.getpwnam("daemon").pw_uid
ADMIN = "runtime: pi\nuser: daemon\nadmin: true\n"


def write(box, name, text, encoding="utf-8"):
    box.write(box.root / f"etc/{name}.yaml", "").write_text(text, encoding)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a", ADMIN + "hots: build-1"),
        ("a", ADMIN + "name: b"),
        ("a", ADMIN + "stale_days: soon"),
        ("a", ADMIN + "dream_schedule: 0 25 * * *"),
        ("a", ADMIN + "crons: [{name: a}]"),
        ("a", ADMIN.replace("pi", "clade")),
        ("a copy", ADMIN),
        ("ALL", ADMIN),
    ],
)
def test_a_refused_entry_grants_nothing(box, name, text):
    write(box, f"agents/{name}", text)
    with pytest.raises(AgentctlError) as refusal:
        agents.entry_of(name)
    caller = identify(UID, roster := Roster())
    assert (caller.agents, caller.reads_all) == (set(), False)
    assert roster.broken[name].message == refusal.value.message


@pytest.mark.parametrize(
    ("name", "text", "is_the_users"),
    [
        ("b", "user: daemon\nmodle: m", True),
        ("b", "user: daemon\nhots: far", True),
        ("b", "usr: daemon", True),
        ("b", "User: 'daemon'\n\tmodel: m", True),
        ("b", "user: daemon\nuser: nobody", True),
        ("b", '{"user":"daemon", "modle": "m"}', True),
        ("b", "user: daemon\nlabels:\n  host: far\nmodle: m", True),
        ("daemon", "labels:\n  user: nobody\nmodle: m", True),
        ("daemon", "[", True),
        ("daemon", "user: nobody\nmodle: m", False),
        ("b", "user: daemon\nhost: far\nmodle: m", False),
        ("b", "labels: {team: daemon}\nmodle: m", False),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_breaking_a_users_other_entry_makes_no_admin(box, name, text, is_the_users, encoding):
    write(box, "agents/a", ADMIN)
    write(box, f"agents/{name}", text, encoding)
    caller = identify(UID, Roster())
    assert (caller.agents, caller.reads_all) == ({"a"}, not is_the_users)


def test_a_broken_entry_does_not_give_way_to_the_users_own_settings(box, monkeypatch):
    write(box, "agents/a", "runtime: pi\nuser: daemon\nadpot: review")
    with pytest.raises(AgentctlError, match="would both be the user"):
        agents.add("b", {"runtime": "pi", "user": "daemon"})
    roster = Roster()
    monkeypatch.setattr(os, "geteuid", lambda: UID)
    assert roster.own_name() == "a"
    with pytest.raises(AgentctlError, match="did you mean 'adopt'"):
        own_member(roster, box.home)


def test_a_hosts_entry_and_this_hosts_are_read_as_strictly(box):
    write(box, "hosts/far", "adress: elsewhere")
    with pytest.raises(AgentctlError, match="line 1: there is no key 'adress'"):
        Roster().host("far")
    write(box, "host", "peers: [far]\noperator_grup: few")
    with pytest.raises(AgentctlError, match="line 2: there is no key 'operator_grup'"):
        Roster()
