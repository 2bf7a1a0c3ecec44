"""The model command, replies, the budget and the back-off."""

import shlex
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
import time_machine
from pydantic import BaseModel

from agentctl.core.problems import Problems
from agentctl.model.budget import ModelUnavailable, recent_calls
from agentctl.model.call import BadReply, ask_text, parse_reply
from agentctl.search.own_traces import OWN_PROMPT_MARK
from agentctl.store.journal.spend import SpentCall, spend_log
from tests.support.learning import learner_of
from tests.support.transcripts import ago

TOKEN = "ghp_" + "a1B2c3D4e5F6" * 3


class Fruit(BaseModel):
    name: str


def ask(box, script="echo ok", task="compose", prompt="Hello", backs_off=True, **settings):
    command = {"AGENTCTL_MODEL_COMMAND": shlex.join(["sh", "-c", script])}
    learner = learner_of(box, **command | settings)
    learner.backs_off = backs_off
    return ask_text(learner, "claude", task, prompt)


def refusal(box, *arguments, **options):
    with pytest.raises(ModelUnavailable) as caught:
        ask(box, *arguments, **options)
    return caught.value


def later(**delta):
    return time_machine.travel(datetime.now(UTC) + timedelta(**delta))


def test_the_model_command_gets_the_prompt_the_task_the_model_and_the_guard(box):
    script = 'echo "$AGENTCTL_TASK $AGENTCTL_MODEL $AGENTCTL_REVIEW" $(ls -A); cat'

    said = ask(box, script, "review", "$(pear) é")

    assert said == f"review claude-haiku-4-5 1\n{OWN_PROMPT_MARK}\n\n$(pear) é"


def test_the_model_command_may_start_with_a_tilde(box):
    box.write("bin/my model", "#!/bin/sh\necho ok").chmod(0o700)

    assert ask(box, AGENTCTL_MODEL_COMMAND="'~/bin/my model'") == "ok\n"


def test_the_env_file_is_over_a_jobs_variables_and_under_a_sessions(box):
    named = {"AGENTCTL_ENV_FILE": str(box.write("keys", "FRUIT=pear\r\n"))}

    assert ask(box, "echo $FRUIT", "compose", FRUIT="fig", **named) == "pear\n"
    assert ask(box, "echo $FRUIT", "review", FRUIT="fig", **named) == "fig\n"
    assert ask(box, "echo $FRUIT", "review", **named) == "pear\n"


@pytest.mark.parametrize(
    ("script", "settings", "cause", "hint"),
    [
        (f"echo 401 for {TOKEN} >&2; exit 3", {}, "401 for [redacted:", "model_command"),
        ("echo no credit; exit 1", {}, "no credit (exit status 1)", "model_command"),
        ("kill -9 $$", {}, "it printed nothing (signal 9)", "model_command"),
        ("yes", {}, "larger than the limit of 1 MiB", "model_command"),
        ("sleep 30", {"AGENTCTL_MODEL_TIMEOUT": "1"}, "no reply in 1 seconds", "model_timeout"),
        ("", {"AGENTCTL_MODEL_COMMAND": "no-such-model"}, "No such file", "model_command"),
        ("", {"AGENTCTL_MODEL_COMMAND": "", "PATH": "/none"}, "'claude'", "runtime_command"),
    ],
)
def test_a_failure_is_journaled_with_its_cause(box, script, settings, cause, hint):
    error = refusal(box, script, **settings)

    assert cause in error.message
    assert hint in error.hint
    (call,) = recent_calls(box.home, Problems("self"))
    assert (call.phase, call.error) == ("failed", error.message)


@pytest.mark.parametrize(
    "text",
    [
        '{"name": "pear"}',
        'Here it is:\r\n```json\r\n{\r\n "name": "pear", "more": 1}\r\n```\r\nAnything else?',
        'Given {"size": {"name": "big"}}, I say {"name": "pear"}',
    ],
)
def test_a_reply_is_found_among_other_words(text):
    assert parse_reply(text, Fruit).name == "pear"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("A pear.", "no JSON object"),
        ('{"name": 1}', "name: Input should be a valid string"),
        ('{"cut": {"name": "pear"}, "na', "not valid JSON"),
        ('{"a":' * 5000, "not valid JSON"),
    ],
    ids=["prose", "wrong type", "cut short", "too deep"],
)
def test_a_bad_reply_says_what_is_wrong(text, cause):
    with pytest.raises(BadReply, match=cause):
        parse_reply(text, Fruit)


def test_reviews_leave_a_quarter_of_the_calls_and_the_day_rolls_on(box):
    budget = {"AGENTCTL_DAILY_CALLS": "4"}
    for _ in range(3):
        ask(box, task="review", **budget)

    assert "reviews' share" in refusal(box, task="review", **budget).message
    ask(box, **budget)
    assert refusal(box, **budget).message == "the daily budget of 4 model calls is used up"
    with later(hours=23):
        assert refusal(box, backs_off=False, **budget).code == "over_budget"
    with later(hours=25):
        ask(box, task="review", **budget)


def test_tokens_count_in_both_directions(box):
    budget = {"AGENTCTL_DAILY_TOKENS": "1000"}
    ask(box, "cat", "review", "x" * 900, **budget)

    assert "1,000 tokens" in refusal(box, task="review", prompt="x" * 900, **budget).message
    ask(box, prompt="x" * 900, **budget)
    assert refusal(box, prompt="x" * 900, **budget).code == "over_budget"


def test_a_budget_of_none_allows_none_and_one_allows_one(box):
    assert refusal(box, task="review", AGENTCTL_DAILY_CALLS="0").code == "over_budget"
    assert ask(box, task="review", AGENTCTL_DAILY_CALLS="1") == "ok\n"


def test_callers_at_once_cannot_overspend(box):
    with ThreadPoolExecutor(12) as pool:
        tries = [pool.submit(ask, box, AGENTCTL_DAILY_CALLS="5") for _ in range(12)]

    assert sum(each.exception() is None for each in tries) == 5


def test_a_failing_model_is_left_alone_for_longer_each_time(box):
    failing = "echo 401 >&2; exit 1"
    codes = [refusal(box, failing).code for _ in range(3)]

    assert codes == ["model_failed", "model_failed", "backing_off"]
    assert "401" in refusal(box).message
    assert ask(box, CLAUDE_CRON_MODEL="another") == "ok\n"
    with later(minutes=6):
        assert refusal(box, failing).code == "model_failed"
    with later(minutes=14):
        assert refusal(box).code == "backing_off"
        assert ask(box, backs_off=False) == "ok\n"
        assert ask(box) == "ok\n"


def test_calls_from_a_clock_that_was_far_ahead_stop_nothing(box):
    with later(days=400):
        refusal(box, "exit 1"), refusal(box, "exit 1")

    assert ask(box, AGENTCTL_DAILY_CALLS="1") == "ok\n"


def test_only_the_end_of_a_long_log_is_read(box):
    def calls(count, at):
        fields = {"phase": "answered", "task": "review", "model": None, "tokens": 1, "at": at}
        return [SpentCall(id=f"{time.time_ns()}-{number}", **fields) for number in range(count)]

    log, problems = spend_log(box.home), Problems("self")
    box.write(log.path, "a damaged line, which a reader would warn of\n")
    log.append(*calls(10, ago(days=300)), *(recent := calls(2000, ago(hours=30))))
    with log.path.open("ab") as file:
        file.write(b'{"schema":1,"at":"20')

    assert recent_calls(box.home, problems) == recent[::-1]
    assert problems.all == []


def test_a_model_command_that_cannot_be_parsed_is_named(box):
    done = box.run("dream", "run", "self", env={"AGENTCTL_MODEL_COMMAND": "say 'x"})

    assert done.returncode == 2
    assert "AGENTCTL_MODEL_COMMAND: No closing quotation" in done.stderr
