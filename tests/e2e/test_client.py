"""The public Python client."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime

import pytest

import agentctl


def test_a_query_returns_the_document_that_the_command_prints(sample):
    printed = sample.run("sessions", "self", "grep", "-i", "migration", "--role", "user").json()

    assert printed["items"]
    for role in ("user", ["user"]):
        options = {"pattern": "migration", "ignore_case": True, "role": role}
        assert agentctl.query("self", "sessions.grep", **options) == printed


def test_since_may_be_a_date_or_a_time(sample):
    assert len(agentctl.query("self", "sessions.list", since=date(2020, 1, 1))["items"]) == 10
    moment = datetime(2026, 12, 25, 16, 41, tzinfo=UTC)
    assert len(agentctl.query("self", "sessions.list", since=moment)["items"]) == 1


def test_threads_get_the_same_answers_as_one_caller(sample):
    def grep(pattern):
        return agentctl.query("self", "sessions.grep", pattern=pattern, ignore_case=True)

    patterns = ["migration", "currency|invoice|audit", r"\d{4}"]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(grep, patterns * 4)) == list(map(grep, patterns)) * 4


def test_a_partial_answer_is_returned_with_its_errors(sample):
    sample.write(".claude/projects/p/wide.jsonl", "{}".encode("utf-16"))

    answer = agentctl.query("self", "sessions.grep", pattern="migration")

    assert answer["items"]
    assert [error["code"] for error in answer["errors"]] == ["not_utf8"]


@pytest.mark.parametrize(
    ("verb", "options", "message", "hint"),
    [
        ("sessions grep", {}, "did you mean 'sessions.grep'?", "use one of"),
        ("sessions.grep", {}, "sessions.grep needs the option pattern", "ignore_case, lane"),
        ("sessions.grep", {"patern": "a"}, "no option 'patern'; did you mean 'pattern'?", "lane"),
        ("sessions.grep", {"pattern": 1}, "cannot use 1 for pattern", "text"),
        ("sessions.grep", {"role": "human"}, "['human'] for role", "one of assistant, system"),
        ("sessions.grep", {"context": 1001}, "1001 for context", "from 0 to 1000"),
        ("sessions.list", {"lane": "x"}, "'x' for lane", "one of cron, headless"),
        ("skills", {"usage": "yes"}, "'yes' for usage", "true or false"),
        ("mem", {"limit": -1}, "-1 for limit", "a whole number from 0 up"),
        ("mem", {"timeout": float("nan")}, "nan for timeout", "above 0 and up to 3600"),
        ("mem", {"since": "soon"}, "'soon' for --since", "24h"),
    ],
)
def test_a_mistake_is_raised_with_its_cause_and_what_to_give(box, verb, options, message, hint):
    with pytest.raises(agentctl.AgentctlError) as raised:
        agentctl.query("self", verb, **options)

    assert message in raised.value.message
    assert hint in raised.value.hint
