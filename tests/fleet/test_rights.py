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
