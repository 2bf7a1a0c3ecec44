"""Each runtime's tokens, and each way in which it repeats them."""

import json
import os
import shutil
from contextlib import closing

import pytest

from agentctl.core.times import to_epoch
from tests.support import codex
from tests.support.sandbox import FIXTURES
from tests.support.stores import (
    HERMES_DB,
    OPENCODE_DB,
    add_hermes,
    add_opencode,
    fill_hermes,
    fill_opencode,
    insert,
    load,
    said,
)
from tests.support.tokens import (
    add_total,
    by,
    count,
    counts,
    opened,
    pi_reply,
    pi_usage,
    response,
    thread_id,
    turn,
    write_copilot,
    write_thread,
)
from tests.support.transcripts import FORK, SESSION, SONNET, write_pi

MONDAY, TUESDAY = "2026-03-02T12:00:00.000Z", "2026-03-03T12:00:00.000Z"


@pytest.fixture(autouse=True)
def in_utc(box):
    box.env["TZ"] = "UTC"


def left_out(box):
    return [it["message"] for it in box.ask("usage")["warnings"] if it["code"] == "not_metered"]


def fill_codex(box):
    box.with_home(FIXTURES / "codex")


@pytest.mark.parametrize(
    ("fill", "calls"), [(fill_codex, 4), (fill_hermes, 12), (fill_opencode, 11)]
)
def test_the_recorded_homes(box, fill, calls):
    fill(box)

    assert counts(box) == (1200 * calls, 60 * calls, 0, 0)
    assert "mock-large" in box.items("usage", by="agent")[0]["unpriced_models"]


def test_cursor_is_said_to_be_left_out(box):
    box.with_home(FIXTURES / "cursor")

    assert box.items("usage") == []
    assert left_out(box) == ["cursor records no tokens, so its sessions are not counted"]


def test_codex_counts_a_response_once_without_its_cache_or_its_running_totals(box):
    first = response("r1", 1000, 50, cached=700, written=30, model="small")
    second = response("r2", 2000, 5, model="large")
    write_thread(box, "a", turn(), first, count(1000, 50), first, second, count(3000, 55, 2000, 5))

    assert counts(box) == (2270, 55, 700, 30)
    assert by(box, "model") == {"small": 50, "large": 5}


def test_older_codex_skips_null_and_repeated_totals_and_takes_the_turns_model(box):
    nothing = codex.record("event_msg", type="token_count", info=None)
    first = count(1000, 50, cached=700)
    second = count(3000, 55, 2000, 5, cached=700)
    write_thread(box, "a", turn("small"), nothing, first, first, turn("large"), first, second)

    assert counts(box) == (2300, 55, 700, 0)
    assert by(box, "model") == {"small": 50, "large": 5}


def test_older_codex_counts_past_a_lost_line_and_a_total_that_starts_again(box):
    steps = count(10, 1), count(70, 7, 40, 4), turn(), count(800, 80), turn(), count(5, 1)
    write_thread(box, "a", turn(), *steps)

    assert counts(box) == (875, 88, 0, 0)


def test_a_rollout_that_two_versions_wrote_counts_each_turn_once(box):
    new = turn(), count(10, 1), response("r1", 20, 2), count(30, 3, 20, 2)
    write_thread(box, "a", turn(), count(10, 1), *new, turn(), count(70, 7, 40, 4))

    assert counts(box) == (70, 7, 0, 0)


@pytest.mark.parametrize("has_turn_ids", [True, False])
def test_an_old_forks_copy_counts_once_and_on_its_own_day(box, has_turn_ids):
    parent, fork = thread_id(MONDAY), thread_id(TUESDAY)
    copied = [turn(started=has_turn_ids and MONDAY), count(10, 1)]
    own = [turn(started=has_turn_ids and TUESDAY), count(30, 3, 20, 2)]
    path = write_thread(box, parent, *copied, at=MONDAY)
    os.utime(path, (to_epoch(MONDAY),) * 2)
    later = [it | {"timestamp": "2026-03-03T12:01:00.000Z"} for it in own]
    write_thread(box, fork, opened(parent), *copied, at=TUESDAY, later=later, parent=parent)

    assert by(box, "session") == {parent: 1, fork: 2}
    assert by(box, "session", since="2026-03-03T00:00:00Z") == {fork: 2}
    path.unlink()
    assert by(box, "day") == {"2026-03-02": 1, "2026-03-03": 2}


def test_a_fork_that_refers_to_its_parent_does_not_count_the_total_it_began_with(box):
    write_thread(box, "b", turn(), count(5020, 502, 20, 2), parent="a")

    assert counts(box) == (20, 2, 0, 0)


def test_two_threads_with_equal_totals_both_count(box):
    for name in "ab":
        write_thread(box, name, turn(started=False), count(10, 1))

    assert counts(box) == (20, 2, 0, 0)


def test_codexs_oldest_format_is_said_to_be_left_out(box):
    box.with_home(FIXTURES / "versions/codex-0.20.0")

    assert "oldest format" in left_out(box)[0]


def test_pi_counts_replies_usage_entries_summaries_and_tools_at_its_own_cost(box):
    def entry(type, output, **fields):
        made = pi_reply(0)
        del made["message"]
        return made | {"type": type, "usage": pi_usage(output, cost=1), **fields}

    tool = pi_reply(0)
    tool["message"] = {"role": "toolResult", "usage": pi_usage(10_000, cost=1)}
    write_pi(
        box,
        pi_reply(1, input=5, read=70, written=3, cost=1),
        entry("usage", 10, kind="never_seen_before", model="warm"),
        entry("compaction", 100),
        {"type": "model_change", "provider": "other", "modelId": "large"},
        entry("branch_summary", 1000),
        entry("custom", 5, usage="an extension's own"),
        tool,
    )

    assert by(box, "model") == {SONNET: 101, "warm": 10, "large": 1000, None: 10_000}
    assert counts(box) == (5, 11_111, 70, 3)
    assert by(box, "runtime", "cost_usd") == {"pi": 5}
    assert box.ask("usage")["warnings"] == []


def test_what_pi_forked_counts_for_the_first_session(box):
    copied = pi_reply(1)
    write_pi(box, copied)
    write_pi(box, copied, pi_reply(20), session=FORK)

    assert by(box, "session") == {SESSION: 1, FORK: 20}


def test_a_cost_of_zero_is_no_price(box):
    write_pi(box, pi_reply(1_000_000, cost=0), pi_reply(1, model="house-7b", cost=0))

    assert by(box, "model", "cost_usd") == {SONNET: 15, "house-7b": None}


def test_opencode_counts_a_message_once_with_its_reasoning_and_its_own_cost(box):
    with closing(load(path := box.home / OPENCODE_DB, "opencode")) as database:
        database.executescript("DELETE FROM part; DELETE FROM message; DELETE FROM session")

    def add(session, at, output, total, **columns):
        # As 1.19.5 stored 1,234 tokens of prompt, 700 of them cached, with 6 of reasoning.
        tokens = {"total": total, "input": 534, "output": output, "reasoning": 6}
        used = {"tokens": tokens | {"cache": {"read": 700, "write": 0}}, "cost": 0.5}
        step = {"type": "step-finish", **used}
        add_opencode(path, session, "assistant", step, at=at, message=used, **columns)

    add("ses_a", 1e9, 50, 1290, tokens_output=50)
    add("ses_child", 1e9 + 1, 56, 1290, parent_id="ses_a")
    add_opencode(path, "ses_fork", "user", at=1e9 + 2)
    add("ses_fork", 1e9, 50, 1290)
    add("ses_fork", 1e9 + 3, 1, 1241)
    add_opencode(path, "ses_a", "assistant", at=1e9 + 4, message={"tokens": {"input": -1}})

    assert by(box, "session") == {"ses_a": 112, "ses_fork": 7}
    assert counts(box) == (1602, 119, 2100, 0)
    assert by(box, "runtime", "cost_usd") == {"opencode": 1.5}
    assert [it["code"] for it in box.ask("usage")["warnings"]] == ["damaged_row"]


@pytest.fixture
def hermes(box):
    with closing(load(box.home / HERMES_DB, "hermes")) as database:
        for table in ("messages", "session_model_usage", "sessions"):
            database.execute(f"DELETE FROM {table}")
        yield database


def test_hermes_counts_each_model_and_task_and_not_the_sessions_total_again(box, hermes):
    add_hermes(hermes, "a", said("assistant", "Hi", token_count=9), model="small", output_tokens=21)
    add_total(hermes, "a", "small", 1, input_tokens=5, cache_read_tokens=70, estimated_cost_usd=1)
    add_total(hermes, "a", "large", 20, reasoning_tokens=4, estimated_cost_usd=9, actual_cost_usd=2)
    add_total(hermes, "a", "small", 300, task="compression", estimated_cost_usd=4)
    add_hermes(hermes, "b", said("assistant", "Hi"), source="subagent", parent_session_id="a")
    add_total(hermes, "b", "small", 4000, estimated_cost_usd=8)

    assert by(box, "model") == {"small": 4301, "large": 20}
    assert counts(box) == (5, 4321, 70, 0)
    assert by(box, "session", "cost_usd") == {"a": 15}


@pytest.mark.parametrize("has_table", [True, False])
def test_what_hermes_counted_only_for_the_session_is_not_lost(box, hermes, has_table):
    add_hermes(hermes, "a", said("assistant", "Hi"), model="small", output_tokens=21)
    add_total(hermes, "a", "small", 1)
    if not has_table:
        hermes.execute("DROP TABLE session_model_usage")

    assert by(box, "model") == {"small": 21}


def test_a_hermes_total_is_shared_among_the_days_of_its_replies(box, hermes):
    first, last = to_epoch(MONDAY), to_epoch(TUESDAY)
    add_hermes(
        hermes, "a", *(said("assistant", "Hi", timestamp=it + 1) for it in (first, first, last))
    )
    add_total(hermes, "a", "small", 100, first_seen=first, last_seen=last)

    assert by(box, "day") == {"2026-03-02": 66, "2026-03-03": 34}


def test_a_damaged_count_of_hermes_is_named(box, hermes):
    add_hermes(hermes, "a", said("assistant", "Hi"))
    add_total(hermes, "a", "small", 1)
    insert(hermes, "session_model_usage", session_id="a", model="large", output_tokens="many")

    assert by(box, "model") == {"small": 1}
    assert [it["code"] for it in box.ask("usage")["warnings"]] == ["damaged_row"]


def test_hermess_older_files_are_said_to_be_left_out(box):
    box.write(".hermes/sessions/a.jsonl", json.dumps(said("user", "Hello")) + "\n")

    assert "from before `state.db`" in left_out(box)[0]


@pytest.mark.parametrize(
    ("version", "calls"), [("copilot-1.0.102", 5), ("copilot-1.0.78", 5), ("codex-0.135.0", 6)]
)
def test_what_a_real_version_wrote_over_resumes_subagents_and_forks(box, version, calls):
    """The scripted model gave each call the same counts."""
    box.with_home(FIXTURES / "tokens" / version)
    each = (1234, 56, 700, 30) if version.startswith("copilot") else (1234, 56, 0, 0)

    assert counts(box) == tuple(calls * it for it in each)
    assert box.ask("usage")["warnings"] == []


def ended(output, at):
    metrics = {"small": {"usage": {"inputTokens": 10 * output, "outputTokens": output}}}
    return "session.shutdown", {"modelMetrics": metrics, "agentMetrics": {"main": metrics}}, at


def replied(output, at):
    return "assistant.message", {"model": "small", "outputTokens": output}, at


def test_older_copilot_puts_each_run_on_the_day_of_its_last_reply(box):
    write_copilot(
        box, replied(1, MONDAY), ended(1, TUESDAY), replied(20, TUESDAY), ended(21, TUESDAY)
    )

    assert by(box, "day") == {"2026-03-02": 1, "2026-03-03": 20}
    assert left_out(box) == []


def test_an_older_copilot_that_has_not_ended_gives_its_output_and_says_so(box):
    write_copilot(box, replied(1, MONDAY), ended(1, MONDAY), replied(20, TUESDAY))

    assert counts(box) == (10, 21, 0, 0)
    assert "at most the output" in left_out(box)[0]


def test_a_copilot_session_that_a_newer_version_resumed_counts_each_run_once(box):
    call = {"usage": {"model": "small", "inputTokens": 200, "outputTokens": 20, "cost": 1}}
    checkpoint = "session.usage_checkpoint", {"totalNanoAiu": 5}, TUESDAY
    new = ("session.usage_record", call, TUESDAY), checkpoint, ended(21, TUESDAY)
    path = write_copilot(box, replied(1, MONDAY), ended(1, MONDAY), *new)

    assert counts(box) == (210, 21, 0, 0)
    assert by(box, "model", "cost_usd") == {"small": None}
    shutil.copy(path, path.parent.with_suffix(".jsonl"))
    assert counts(box) == (210, 21, 0, 0)
