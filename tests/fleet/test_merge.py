"""A worker runs as its agent, and a host is another machine, so neither is believed blindly."""

import pytest

from agentctl.fleet import wire
from agentctl.fleet.merge import Merge
from agentctl.verbs.table import make_query


def reply(*items, answered=1):
    return wire.reply({"items": items, "agents": {"asked": 1, "answered": answered}})


def merged(*replies):
    merge = Merge(make_query("sessions.grep", {"pattern": "x", "count": True}), len(replies))
    for name, data in zip(["ada", "bob"], replies, strict=False):
        merge.add([name], data, "it")
    return merge.result()


@pytest.mark.parametrize(
    ("data", "code"),
    [
        (reply({"agent": "bob", "count": 9}), "bad_answer"),
        (reply({"agent": "ada", "count": "many"}), "incompatible"),
        (b"Welcome to the server\n\0", "incompatible"),
        (reply({"agent": "ada", "count": 9})[:-1], "unreachable"),
        (b"", "unreachable"),
    ],
)
def test_a_bad_reply_costs_only_its_own_agent(data, code):
    answer = merged(data, reply({"agent": "bob", "count": 1}))

    assert [(item.agent, item.count) for item in answer.items] == [("bob", 1)]
    assert [(error.agent, error.code) for error in answer.errors] == [("ada", code)]
    assert answer.agents.answered == 1


def test_a_reply_cannot_hide_anothers_silence():
    assert merged(reply(answered=2), b"").agents.answered == 1


def test_replies_past_the_total_limit_are_errors(monkeypatch):
    monkeypatch.setattr(wire, "MAX_REPLY", len(reply()) + 1)
    merge = Merge(make_query("mem", {}), 2)

    merge.add(["ada"], reply(), "it")
    merge.add(["bob"], reply(), "it")

    assert [(error.agent, error.code) for error in merge.result().errors] == [("bob", "too_large")]
