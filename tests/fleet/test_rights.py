"""Who may read whom. `tests/system` asks the same of a real daemon, as real users."""

import grp
import json
import pwd

import pytest

from agentctl.core.errors import Denied
from agentctl.fleet.access import (
    Caller,
    as_peer,
    authorize,
    identify,
    is_relay,
    left_out,
    notices,
    person,
    targets,
    unmatched_labels,
)
from agentctl.store.ledger.roster import Roster

# Accounts that every Unix has.
DAEMON, NOBODY = pwd.getpwnam("daemon"), pwd.getpwnam("nobody")
NO_ACCOUNT = 1_999_999_999

ADA = Caller(1000, "ada", frozenset({"ada"}))
ADMIN = ADA._replace(reads_all=True)
OPERATOR = Caller(1001, "op", reads_all=True)
STRANGER = Caller(1002, "stranger")


@pytest.fixture
def ledger(box):
    def write(here=None, **agents):
        here = {"name": "here", "operator_group": "no-such-group", **(here or {})}
        box.write(box.root / "etc/host.yaml", json.dumps(here))
        for name, entry in agents.items():
            entry = {"runtime": "claude", **entry}
            box.write(box.root / f"etc/agents/{name}.yaml", json.dumps(entry))
        return Roster()

    return write


def test_root_reads_all_and_a_uid_with_no_account_reads_nothing(ledger):
    roster = ledger(ada={"admin": True})
    assert identify(0, roster) == Caller(0, "root", frozenset(), True)
    assert identify(NO_ACCOUNT, roster) == (
        Caller(NO_ACCOUNT, f"uid {NO_ACCOUNT}", frozenset(), False)
    )


@pytest.mark.parametrize(
    ("entries", "name", "own", "reads_all"),
    [
        ({}, "daemon", "", False),
        ({"a": {}}, "a", "a", False),
        ({"a": {"admin": True}}, "a", "a", True),
        ({"a": {"admin": True, "host": "here"}}, "a", "a", True),
        ({"a": {"admin": True}, "b": {"admin": True}}, "a", "a b", True),
        # The two share a uid, so `b` could speak as `a`.
        ({"a": {"admin": True}, "b": {}}, "a", "a b", False),
        ({"a": {"admin": True, "host": "elsewhere"}}, "daemon", "", False),
        ({"a": {"admin": True, "user": "nobody"}}, "daemon", "", False),
        ({"a": {"admin": True, "schema": 99}}, "daemon", "", False),
    ],
)
def test_a_user_has_the_rights_of_its_entries_on_this_host(ledger, entries, name, own, reads_all):
    roster = ledger(**{key: {"user": "daemon", **entry} for key, entry in entries.items()})
    caller = identify(DAEMON.pw_uid, roster)
    assert caller == Caller(DAEMON.pw_uid, name, frozenset(own.split()), reads_all)


def test_only_members_of_the_operators_group_read_all(ledger):
    roster = ledger({"operator_group": grp.getgrgid(DAEMON.pw_gid).gr_name})
    assert identify(DAEMON.pw_uid, roster).reads_all
    assert not identify(NOBODY.pw_uid, roster).reads_all


def test_a_relay_account_that_does_not_exist_is_nobodys(ledger):
    assert not is_relay(DAEMON.pw_uid, ledger({"relay_user": "no-such-user"}))


def test_only_the_relay_speaks_for_a_host_and_only_for_an_enrolled_one(ledger):
    roster = ledger({"relay_user": "daemon", "peers": ["hub"]})
    relay = Caller(DAEMON.pw_uid, "daemon", frozenset({"ada"}), peer="hub")

    # With no entry of its own, it cannot ask for unredacted text.
    assert as_peer(relay, roster) == relay._replace(agents=frozenset(), reads_all=True)
    with pytest.raises(Denied, match="not enrolled"):
        as_peer(relay._replace(peer="other"), roster)
    with pytest.raises(Denied, match="not the relay account"):
        as_peer(relay._replace(uid=0, reads_all=True), roster)


@pytest.mark.parametrize(
    ("caller", "asked", "labels", "meant"),
    [
        (ADA, "", {}, "ada"),
        (ADA, "", {"team": "web"}, ""),
        (ADMIN, "", {}, "ada bad bob"),
        # To be refused, and not answered with less than was asked.
        (ADA, "all", {}, "ada bad bob"),
        (ADMIN, "all", {"team": "web"}, "bad bob"),
        (ADMIN, "all", {"team": "web", "tier": "2"}, "bad"),
        (ADA, "bob ada bob", {}, "bob ada"),
        (ADMIN, "ada bob bad typo", {"team": "web"}, "bob bad typo"),
        (ADMIN, "ada bob", {"team": "db"}, "ada"),
    ],
)
def test_the_agents_that_a_request_means(ledger, caller, asked, labels, meant):
    roster = ledger(
        ada={"labels": {"team": "db"}},
        bob={"labels": {"team": "web", "tier": "1"}},
        bad={"schema": 99},
    )
    assert targets(caller, roster, asked.split(), labels) == meant.split()


@pytest.mark.parametrize(
    ("caller", "names", "redact", "refusal"),
    [
        (ADA, "ada", True, None),
        (ADA, "ada", False, None),
        (ADMIN, "ada bob", True, None),
        (ADMIN, "ada", False, None),
        (OPERATOR, "ada bob", True, None),
        (ADA, "ada bob eve", True, "cannot read 'bob'"),
        (ADMIN, "ada bob", False, "--no-redact"),
        (OPERATOR, "ada", False, "--no-redact"),
        (STRANGER, "", True, "neither an agent"),
        (STRANGER._replace(name="ada", claimed="root"), "ada", True, "neither an agent"),
    ],
)
def test_an_agent_reads_itself_and_only_it_sees_its_secrets(caller, names, redact, refusal):
    if refusal:
        with pytest.raises(Denied, match=refusal):
            authorize(caller, names.split(), redact)
    else:
        assert authorize(caller, names.split(), redact) is None


@pytest.mark.parametrize(
    ("caller", "labels", "said"),
    [
        (ADMIN, {"team": "billing"}, None),
        (ADMIN, {"team": "biling"}, "has the label 'team=biling'; did you mean 'team=billing'?"),
        (ADMIN, {"team": "billing", "os": "mac"}, "has all of the labels 'team=billing', 'os=mac'"),
        (ADA, {"team": "biling"}, "that you may read has the label 'team=biling'"),
        (ADA, {"team": "billing"}, "that you may read has the label 'team=billing'"),
    ],
)
def test_a_label_that_nobody_has_is_named_from_what_the_caller_may_read(
    ledger, caller, labels, said
):
    roster = ledger(ada={"labels": {"os": "mac"}}, bob={"labels": {"team": "billing"}})
    warning = unmatched_labels(caller, roster, labels)
    assert (warning and warning.message) == (said and f"no agent {said}")


@pytest.mark.parametrize(
    ("command", "status"), [("skills all", 0), ("agents list", 0), ("diff all", 2)]
)
def test_every_command_says_that_nobody_has_a_label(ledger, box, command, status):
    ledger(ada={"labels": {"team": "billing"}})
    done = box.run(*command.split(), "-l", "team=biling")
    assert done.returncode == status and "did you mean 'team=billing'" in done.stdout + done.stderr


BILLING, EU = {"reads": "team=billing"}, {"reads": {"env": "eu"}}
LEAD = ADA._replace(team=frozenset({"ada", "bob"}))


@pytest.fixture
def teams(ledger):
    def write(here=None, **own):
        return ledger(
            here,
            bob={"labels": {"team": "billing", "env": "eu"}},
            far={"labels": {"team": "billing"}, "host": "elsewhere"},
            eve={"labels": {"team": "web", "env": "eu"}},
            bad={"labels": {"team": "billing"}, "modle": "x"},
            **{name: {"user": "daemon", **entry} for name, entry in own.items()},
        )

    return write


@pytest.mark.parametrize(
    ("entries", "team"),
    [
        ({"a": BILLING}, "a bob far"),
        ({"a": {"reads": "team=billing,env=eu"}}, "a bob"),
        ({"a": {"reads": "team=nobody"}}, "a"),
        ({"a": BILLING, "b": EU}, "a b bob"),
        ({"a": BILLING, "b": {"reads": "team=web"}}, "a b"),
        ({"a": BILLING, "b": {"admin": True}}, "a b bob far"),
        ({"a": BILLING, "b": {}}, ""),
        ({"a": BILLING, "b": {"schema": 99}}, ""),
        ({"a": {**BILLING, "host": "elsewhere"}}, ""),
        ({"a": {**BILLING, "admin": True}}, ""),
        ({"a": {"reads": "", "admin": True}}, ""),
        ({"a": {"reads": {}}}, ""),
    ],
)
def test_a_lead_reads_what_every_one_of_its_entries_selects(teams, entries, team):
    caller = identify(DAEMON.pw_uid, teams(**entries))
    assert (caller.team, caller.reads_all) == (set(team.split()), False)
    assert caller.reads_others is bool(team)


def test_reads_takes_nothing_from_an_operator_and_a_relay_keeps_no_team(teams):
    group = grp.getgrgid(DAEMON.pw_gid).gr_name
    roster = teams({"operator_group": group, "relay_user": "daemon", "peers": ["hub"]}, a=BILLING)
    caller = identify(DAEMON.pw_uid, roster)
    assert (caller.reads_all, caller.reads_others, caller.team) == (True, True, set())
    assert not as_peer(LEAD._replace(uid=DAEMON.pw_uid, peer="hub"), roster).team


@pytest.mark.parametrize(
    ("asked", "labels", "meant"),
    [
        ("", {}, "a bob far"),
        ("all", {}, "a bob far"),
        ("all", {"env": "eu"}, "bob"),
        ("all", {"team": "web"}, ""),
        # Whatever its labels, so that a refusal says nothing of them.
        ("eve far bob", {"env": "eu"}, "eve bob"),
        ("eve far bob", {"env": "us"}, "eve"),
    ],
)
def test_for_a_lead_all_is_the_team(teams, asked, labels, meant):
    roster = teams(a=BILLING)
    assert targets(identify(DAEMON.pw_uid, roster), roster, asked.split(), labels) == meant.split()


@pytest.mark.parametrize(
    ("text", "asked", "labels", "is_said"),
    [
        ("labels: {team: billing}\nmodle: x", "all", {}, True),
        ("lables:\r\n  team: billing", "", {}, True),
        ("{", "all", {}, True),
        ("labels: {team: web}\nmodle: x", "all", {}, False),
        ("labels: {team: billing, env: us}\nmodle: x", "all", {"env": "eu"}, False),
        ("labels: {team: billing}\nmodle: x", "bob", {}, False),
    ],
)
def test_a_lead_is_told_of_a_broken_entry_that_may_be_its_teams(
    teams, text, asked, labels, is_said
):
    folder = teams(a=BILLING).folder
    (folder / "agents/bad.yaml").write_text(text)
    roster = Roster(folder)
    found = left_out(identify(DAEMON.pw_uid, roster), roster, asked.split(), labels)
    assert [it.code for it in found] == ["team_incomplete"] * is_said
    assert "bad" not in str(found) and not left_out(ADMIN, roster, asked.split(), labels)


def test_a_lead_is_refused_others_and_its_teams_secrets():
    authorize(LEAD, ["ada", "bob"], True)
    authorize(LEAD, ["ada"], False)
    with pytest.raises(Denied, match="--no-redact"):
        authorize(LEAD, ["bob"], False)
    with pytest.raises(Denied, match=r"cannot read 'bobb'.*`reads` selects.*did you mean 'bob'"):
        authorize(LEAD, ["bob", "bobb", "eve"], True)
    with pytest.raises(Denied, match=r"may read only itself$"):
        authorize(ADA, ["bob"], True)


@pytest.mark.parametrize(
    ("caller", "peers", "asked", "labels", "codes"),
    [
        (LEAD, ["hub"], "all", {}, "this_host_only"),
        (LEAD, ["hub"], "", {"team": "web"}, "unknown_label this_host_only"),
        (LEAD, ["hub"], "bob", {}, ""),
        (LEAD, [], "all", {}, ""),
        (ADMIN, ["hub"], "all", {}, ""),
    ],
)
def test_a_lead_on_an_enrolled_host_is_told_so(teams, caller, peers, asked, labels, codes):
    found = notices(caller, teams({"peers": peers}), asked.split(), labels)
    assert [it.code for it in found] == codes.split()


@pytest.mark.parametrize(
    ("uid", "sudo_user", "named"),
    [(0, "op", "op"), (0, "", "root"), (DAEMON.pw_uid, "op", "daemon")],
)
def test_only_root_is_believed_about_who_is_behind_sudo(monkeypatch, uid, sudo_user, named):
    monkeypatch.setattr("os.geteuid", lambda: uid)
    monkeypatch.setenv("SUDO_USER", sudo_user)
    assert person() == named
