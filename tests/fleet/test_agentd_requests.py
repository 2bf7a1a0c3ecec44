"""What agentd admits and answers, asked in this process. The ledger has no agent to read."""

import json
import pwd
import time

import pytest
from agentd.admission import Admission, Busy
from agentd.requests import respond

from agentctl.core.errors import AgentctlError
from agentctl.fleet import wire
from agentctl.fleet.access import Caller
from agentctl.store.ledger.roster import Roster

OPERATOR = Caller(1001, "op", reads_all=True)
RELAY = Caller(pwd.getpwnam("daemon").pw_uid, "daemon")


class Daemon:
    def __init__(self, box):
        here = {"relay_user": "daemon", "peers": ["hub"], "operator_group": "no-such-group"}
        self._folder = box.write(box.root / "etc/host.yaml", json.dumps(here)).parent

    def ask(self, sender, method="io.agentctl.Query", **parameters):
        parameters = {"schema": 1, "query": {"verb": "skills"}, **parameters}
        return self.send(sender, json.dumps({"method": method, "parameters": parameters}))

    def send(self, sender, message):
        return json.loads(respond(message.encode(), sender, Roster())[:-1])["parameters"]

    def logged(self, *fields):
        lines = (self._folder / "audit.jsonl").read_text().splitlines()
        return [tuple(map(json.loads(line).get, fields)) for line in lines]


@pytest.fixture
def daemon(box):
    return Daemon(box)


def test_a_relayed_query_is_answered_and_logged_with_who_is_said_to_ask(daemon):
    assert daemon.ask(RELAY, peer="hub", caller="a")["items"] == []
    assert daemon.logged("decision", "caller", "peer", "claimed_caller", "verb") == [
        ("allowed", "daemon", "hub", "a", "skills")
    ]


def test_a_claimed_name_counts_for_nothing_without_a_peer(daemon):
    daemon.ask(OPERATOR, caller="root")
    assert daemon.logged("decision", "caller", "claimed_caller") == [("allowed", "op", None)]


@pytest.mark.parametrize(
    ("sender", "claims"),
    [
        (OPERATOR, {"peer": "hub"}),
        (RELAY, {"peer": "other"}),
        (RELAY, {"caller": "root"}),
        (RELAY, {"peer": "hub", "query": {"verb": "sessions.list", "redact": False}}),
    ],
)
def test_a_refusal_is_raised_and_logged(daemon, sender, claims):
    with pytest.raises(AgentctlError) as refusal:
        daemon.ask(sender, agents=["ada"], **claims)
    assert refusal.value.code == "denied"
    assert daemon.logged("decision", "agents") == [("denied", ["ada"])]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"method": "io.agentctl.Read"}, "request: method: "),
        ({"schema": 2}, "parameters.schema: "),
        ({"narrower": 1}, "parameters.narrower: "),
        ({"agents": "ada"}, "parameters.agents: "),
        ({"agents": [""]}, "parameters.agents.0: "),
        ({"agents": ["a" * 257]}, "at most 256"),
        ({"query": {}}, "verb"),
        ({"query": {"verb": "skills", "narrower": 1}}, "narrower"),
        ({"query": {"verb": "x" * 999}}, "'x{80}'"),
        ({"x" * 999: 1}, r"parameters\.x{69}: "),
    ],
)
def test_a_request_that_is_not_understood_whole_is_rejected(daemon, fields, cause):
    with pytest.raises(AgentctlError, match=cause) as refusal:
        daemon.ask(OPERATOR, **fields)
    assert refusal.value.code == "unsupported"
    assert daemon.logged("decision", "reason") == [("rejected", refusal.value.message)]


def test_what_is_not_json_is_rejected(daemon):
    with pytest.raises(AgentctlError, match="request: Invalid JSON"):
        daemon.send(OPERATOR, "{")


def test_a_reply_may_be_as_large_as_the_limit_and_no_larger(daemon, monkeypatch):
    request = wire.call(wire.QUERY_METHOD, query={"verb": "skills"})[:-1]
    reply = respond(request, OPERATOR, Roster())
    monkeypatch.setattr(wire, "MAX_REPLY", len(reply))
    assert respond(request, OPERATOR, Roster()) == reply
    monkeypatch.setattr(wire, "MAX_REPLY", len(reply) - 1)
    with pytest.raises(AgentctlError, match="limit"):
        respond(request, OPERATOR, Roster())


class Door:
    """An admission, and the clock that it goes by."""

    def __init__(self, monkeypatch):
        # Whole, so that sums are exact, and ahead of the real one, which dates a first visit.
        self.now = int(time.monotonic()) + 3600
        monkeypatch.setattr("agentd.admission.time", self)
        self.admission = Admission()

    def monotonic(self):
        return self.now

    def admitted(self, uid, stay=False):
        """How many of a thousand connections get in."""
        for count in range(1000):
            try:
                self.admission.enter(uid)
            except Busy as refusal:
                self.refusal = refusal
                return count
            if not stay:
                self.admission.leave(uid)
        return 1000


@pytest.fixture
def door(monkeypatch):
    return Door(monkeypatch)


def test_each_user_holds_8_connections_or_128_if_trusted(door):
    door.admission.set_trust(2, True)
    assert [door.admitted(uid, stay=True) for uid in (1, 2, 3)] == [8, 128, 8]
    assert "limit of 8 connections" in door.refusal.message
    door.admission.leave(1)
    assert door.admitted(1, stay=True) == 1


def test_after_a_burst_of_200_a_user_gets_2_requests_a_second(door):
    counts = []
    for seconds in (0, 0, 0.25, 0.25, 3, 86400):
        door.now += seconds
        counts.append(door.admitted(1))
    assert counts == [200, 0, 0, 1, 6, 200]
    assert "2 requests a second" in door.refusal.message


def test_a_trusted_user_has_no_rate_and_no_debt_once_demoted(door):
    door.admission.set_trust(1, True)
    assert door.admitted(1) == 1000
    door.admission.set_trust(1, False)
    door.now += 1
    assert door.admitted(1) == 2


def test_a_flood_is_reported_once_in_ten_seconds(door):
    news = []
    for seconds in (0, 0, 10, 0.5, 5, 5.5):
        door.now += seconds
        door.admitted(1, stay=True)
        news.append(door.refusal.is_news)
    assert news == [True, False, False, True, False, True]


def test_trust_is_looked_up_again_only_after_an_idle_second(door):
    admission = door.admission
    assert admission.needs_look_up(1)
    admission.enter(1)
    admission.leave(1)
    door.now += 1
    assert not admission.needs_look_up(1)
    door.now += 0.5
    assert admission.needs_look_up(1)
    admission.enter(1)
    door.now += 60
    assert not admission.needs_look_up(1)
