"""Nights that the turn hook starts."""

import json
import os
import subprocess
import sys

import pytest

from agentctl.core.problems import Problems
from agentctl.learn import hook
from agentctl.store.environment import env_path
from agentctl.store.heartbeats import hook_night, scheduler_heartbeat, turn_counter
from agentctl.store.journal.diary import diary
from tests.support.history import backdate
from tests.support.learning import add_candidate, settle
from tests.support.transcripts import user, write_claude

HOOK = [sys.executable, "-I", hook.__file__, "claude"]
REPLY = json.dumps({"type": "result", "result": '{"action": "skip", "reason": "Known."}'})
# It also ends a turn, as a runtime would that ran its hooks in our calls.
RUNTIME = f"""#!/bin/sh
cat >/dev/null; env >~/seen; echo >>~/calls
[ -z "$DIE" ] || exec kill -9 $PPID
{" ".join(HOOK)} </dev/null
[ -n "$ANTHROPIC_API_KEY" ] && echo '{REPLY}'
"""


@pytest.fixture
def laptop(box):
    """Applied two days ago, with no cron, and an idea that waits."""
    write_claude(box, user("No, never edit an applied migration."))
    box.write(".local/bin/claude", RUNTIME).chmod(0o755)
    box.applied = box.run("apply", "self")
    add_candidate(box)
    backdate(env_path(box.home), 2)
    return box


def end_turns(box, count=1, **variables):
    env = box.env | {"ANTHROPIC_API_KEY": "made-up"} | variables
    start = {"env": env, "cwd": box.workspace, "stdin": subprocess.DEVNULL}
    for each in [subprocess.Popen(HOOK, **start) for _ in range(count)]:
        assert each.wait() == 0
    settle(box)


def nights(box):
    return list(diary(box.home).read(Problems("self")))


def faults(box):
    return [fault["code"] for fault in box.items("status")[0]["faults"]]


def test_many_turns_start_one_night_with_the_login_and_without_the_session(laptop):
    assert "the turn hook starts each night" in str(laptop.applied.json()["warnings"])
    session = {"CLAUDE_PROJECT_DIR": str(laptop.workspace), "CLAUDE_CRON_MODEL": "of-a-session"}
    session |= dict.fromkeys(["CLAUDE_CODE_SESSION_ID", "CODEX_THREAD_ID"], "of-a-session")
    session["PI_CODING_AGENT"] = "of-a-session"
    end_turns(laptop, 4, AWS_SESSION_TOKEN="a-login", **session)
    end_turns(laptop)

    assert len(nights(laptop)) == 1
    seen = (laptop.home / "seen").read_text()
    assert "AWS_SESSION_TOKEN=a-login" in seen and f"PATH={laptop.env['PATH']}\n" in seen
    assert "of-a-session" not in seen and str(laptop.workspace) not in seen
    assert not scheduler_heartbeat(laptop.home).exists()
    [row] = [row for row in laptop.items("doctor") if row["check"] == "scheduler"]
    assert (row["result"], "the turn hook starts" in row["message"]) == ("ok", True)


@pytest.mark.parametrize("why", ["off", "removed", "just applied", "cron works"])
def test_no_night_is_started(laptop, why):
    if why == "off":
        laptop.run("agents", "set", "self", "dream_schedule", "off")
        laptop.run("apply", "self")
        backdate(env_path(laptop.home), 2)
    elif why == "removed":
        laptop.run("apply", "self", "--remove")
    elif why == "just applied":
        os.utime(env_path(laptop.home))
    else:
        scheduler_heartbeat(laptop.home).touch()
    end_turns(laptop)
    assert (nights(laptop), hook_night(laptop.home).exists()) == ([], False)


def test_a_night_that_died_waits_an_hour(laptop):
    end_turns(laptop, DIE="1")
    end_turns(laptop)
    assert (nights(laptop), (laptop.home / "calls").read_text()) == ([], "\n")
    backdate(hook_night(laptop.home), 0.05)
    end_turns(laptop)
    assert len(nights(laptop)) == 1


def test_a_night_in_which_cron_had_no_login_is_tried_once_with_the_sessions(laptop):
    laptop.run("dream", "run", "self", "--if-due")
    end_turns(laptop, ANTHROPIC_API_KEY="")
    end_turns(laptop)
    assert [night.errors[0].code for night in nights(laptop)] == ["model_failed"] * 2


def test_a_night_that_waits_for_a_turn_is_not_missed(laptop):
    laptop.env["DREAM_SCHEDULE"] = "0 * * * *"
    counter = turn_counter(laptop.home, "claude")
    counter.touch()
    backdate(counter, 1.5)
    assert "night_missed" not in faults(laptop)
    os.utime(counter)
    backdate(counter, 0.02)
    assert "night_missed" in faults(laptop)


@pytest.mark.parametrize(("folder", "is_lent"), [(".claude", True), (".claude-work", False)])
def test_a_night_has_the_sessions_login_only_for_that_sessions_account(laptop, folder, is_lent):
    (laptop.home / ".claude-work").mkdir()
    laptop.run("apply", "self", env={"CLAUDE_CONFIG_DIR": "~/.claude-work"})
    backdate(env_path(laptop.home), 2)
    login = {"ANTHROPIC_BASE_URL": "made-up", "CLAUDE_CODE_USE_BEDROCK": "made-up"}

    end_turns(laptop, CLAUDE_CONFIG_DIR=str(laptop.home / folder), **login)

    seen = (laptop.home / "seen").read_text().splitlines()
    assert [f"{name}=made-up" in seen for name in ("ANTHROPIC_API_KEY", *login)] == [is_lent] * 3
