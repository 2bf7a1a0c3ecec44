"""Nights that a burst of failures starts early."""

import json

import pytest

from agentctl.learn import burst
from agentctl.search.own_traces import OWN_PROMPT_MARK
from agentctl.store.heartbeats import early_night
from agentctl.store.journal.spend import SpentCall, spend_log
from agentctl.store.journal.withdrawals import Withdrawal, withdrawal_log
from tests.learn.test_overdue import end_turns, nights
from tests.support.history import backdate
from tests.support.learning import ScriptedModel
from tests.support.transcripts import SESSION, ago, call, result, user, write_claude

REFUSED = "Permission to use Bash with command rm has been denied."


@pytest.fixture(autouse=True)
def applied(box, monkeypatch):
    ScriptedModel(box.as_if_applied())
    declare(box)
    monkeypatch.setenv("AGENTCTL_MODEL_COMMAND", box.env["AGENTCTL_MODEL_COMMAND"])
    monkeypatch.setattr(burst, "leave_the_session", lambda home: None)


def declare(box, **keys):
    entry = {"runtime": "claude", "dream_after_failures": 3} | keys
    box.write(".config/agentctl/self.yaml", json.dumps({k: v for k, v in entry.items() if v}))


def fail(box, count=3, minutes=0, error="no lock", prompt="Go.", session=SESSION):
    when = {"timestamp": ago(minutes=minutes)}
    records = [user(prompt, **when)]
    for number in range(count):
        id = f"{session}-{number}"
        records += [call(id, "Bash", {"command": "make"}, **when), result(id, error, True, **when)]
    write_claude(box, *records, session=session)


def test_many_turns_start_one_night_and_the_log_says_why(box):
    fail(box, 2)
    fail(box, 1, session="other")

    end_turns(box, 3)

    [night] = box.items("dream.log")
    why = "3 tool calls of claude failed within an hour"
    assert (night["status"], night["trigger"], night["why"]) == ("ok", "failures", why)
    assert why in box.run("dream", "log", "self", "-o", "table", env={"COLUMNS": "200"}).stdout


def test_the_next_needs_new_failures_and_six_hours(box):
    def nights_after_a_turn(hours_since=None):
        if hours_since:
            backdate(early_night(box.home), hours_since / 24)
        burst.dream_after_a_burst("claude")
        return len(nights(box))

    fail(box, minutes=1)
    assert nights_after_a_turn() == 1
    assert nights_after_a_turn(6.1) == 1
    fail(box)
    assert nights_after_a_turn(5.9) == 1
    assert nights_after_a_turn(6.1) == 2


@pytest.mark.parametrize(
    ("entry", "failures"),
    [
        ({}, {"count": 2}),
        ({}, {"minutes": 61}),
        ({}, {"error": REFUSED}),
        ({}, {"prompt": OWN_PROMPT_MARK}),
        ({"dream_after_failures": None}, {}),
        ({"dream_schedule": "off"}, {}),
        ({"exclude_projects": ["/srv/app"]}, {}),
    ],
)
def test_these_are_no_burst(box, monkeypatch, entry, failures):
    monkeypatch.setenv("DREAM_AFTER_FAILURES", "1")
    declare(box, **entry)
    fail(box, **failures)
    burst.dream_after_a_burst("claude")
    assert (nights(box), early_night(box.home).exists()) == ([], False)


@pytest.mark.parametrize("why", ["paused", "spent", "withdrawn", "removed"])
def test_a_burst_starts_nothing(box, why):
    fail(box)
    if why == "paused":
        assert box.run("pause", "self").returncode == 0
    elif why == "spent":
        spent = SpentCall(id="1", phase="answered", task="review", model=None, tokens=10**6)
        spend_log(box.home).append(spent)
    elif why == "withdrawn":
        withdrawal_log(box.home).append(Withdrawal(session_id=SESSION))
    else:
        assert box.run("apply", "self", "--remove").returncode == 0
    burst.dream_after_a_burst("claude")
    assert (nights(box), early_night(box.home).exists()) == ([], False)
