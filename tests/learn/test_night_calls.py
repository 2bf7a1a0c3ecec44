"""A night's model calls: when one runtime cannot answer, and as a dry run foresees them."""

import json

import pytest

from agentctl.core.problems import Problems
from agentctl.store.journal.spend import spend_log
from tests.support.dreaming import ANCHOR, files_of, memory_reply
from tests.support.learning import add_candidate
from tests.support.transcripts import FORK, ago, pi_entry, user, write_claude, write_pi
from tests.support.work import failure, write_sessions

LOGGED_OUT = "Not logged in. Please run /login"


def started(box):
    return [it for it in spend_log(box.home).read(Problems("self")) if it.phase == "started"]


def stand_in(box, name, record):
    text = f"#!/bin/sh\ncat >/dev/null\ncat <<'END'\n{json.dumps(record)}\nEND\n"
    box.write(box.root / "stand-ins" / name, text).chmod(0o755)


def pi_says(box, answer):
    message = {"role": "assistant", "content": [{"type": "text", "text": json.dumps(answer)}]}
    stand_in(box, "pi", {"type": "message_end", "message": message})


def log_claude_out(box):
    stand_in(box, "claude", {"type": "result", "is_error": True, "result": LOGGED_OUT})
    del box.env["AGENTCTL_MODEL_COMMAND"]
    box.env["PATH"] = f"{box.root}/stand-ins:{box.env['PATH']}"
    box.env["DREAM_LOOKBACK_HOURS"] = "0"


@pytest.mark.parametrize(("has_pi", "status"), [(True, "partial"), (False, "failed")])
def test_a_runtime_that_is_logged_out_is_called_once_and_stops_no_other(night, box, has_pi, status):
    log_claude_out(box)
    for id in ("c-1", "c-2", "c-3"):
        add_candidate(box, id)
    if has_pi:
        write_pi(box, pi_entry("user", ANCHOR) | {"timestamp": ago(days=1)}, session=FORK)
        add_candidate(box, "c-pi", runtime="pi", kind="memory", session_id=FORK)
        pi_says(box, memory_reply())

    dream = night.run()

    assert dream.status == status
    assert [it.via for it in started(box)] == ["claude", "pi"][: 1 + has_pi]
    assert [LOGGED_OUT in it.message for it in dream.errors] == [True]
    waiting = box.items("candidates", status="pending")
    assert [LOGGED_OUT in row["reason"] for row in waiting] == [True] * 3
    assert not has_pi or night.candidate("c-pi")["status"] == "composed"


def test_a_merge_that_met_a_logged_out_runtime_is_tried_the_next_night(night, box):
    for name in ("add-column", "new-column"):
        text = night.learn(name).read_text().replace(name, f"pi-{name}")
        box.write(f".pi/agent/skills/pi-{name}/SKILL.md", text)
    log_claude_out(box)
    pi_says(box, {"action": "keep"})

    nights = [night.run(DREAM_MERGE_WEEKLY="true") for _ in range(2)]

    results = [[it.result for it in each.outcomes] for each in nights]
    assert results == [["pending", "rejected"], ["pending"]]
    assert [it.via for it in started(box) if it.task == "merge"] == ["claude", "pi", "claude"]


def test_a_dry_run_foresees_the_model_and_the_prompts_of_mined_candidates_too(night, box):
    add_candidate(box)
    write_sessions(box, 2, failure)
    write_claude(box, user("Not read yet."), session=FORK)
    box.env["CLAUDE_CRON_MODEL"] = "small-1"
    night.model.script("compose", {"action": "reject"})
    before = files_of(box.home)

    foreseen = box.run("dream", "run", "self", "--dry-run").json()
    table = box.run("dream", "run", "self", "--dry-run", "-o", "table").stdout

    assert files_of(box.home) == before and night.model.calls() == []
    night.run()
    calls = started(box)
    tokens = sum(it.tokens for it in calls)
    planned = foreseen["would_call"]
    assert [(it["task"], it["calls"]) for it in planned] == [("review", 1), ("compose", 2)]
    assert [it["model"] for it in planned] == [it.model for it in calls[:2]]
    assert sum(it["tokens"] for it in planned) == foreseen["estimated_tokens"] == tokens
    assert "small-1" in table and all(f"{it['tokens']:,} tokens" in table for it in planned)
