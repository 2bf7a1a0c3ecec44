"""`cron run`, with the real runtimes, and with shell scripts for the ways that one can end."""

import json
import os
import pty
import subprocess

import pytest

from tests.support.model_server import Failure
from tests.support.runtimes import BIN
from tests.support.sandbox import COMMAND
from tests.support.system import wait_for

PROMPT = 'Is 100% of "it\'s" $(done)?\nSay so.'


def apply(box, runtime="claude", job_model=None, **fields):
    jobs = [
        {"name": "triage", "schedule": "@daily", "prompt": PROMPT},
        {"name": "own", "schedule": "@daily", "prompt": "Own model.", "model": job_model},
    ]
    entry = {"runtime": runtime, "crons": jobs, **fields}
    box.write(".config/agentctl/self.yaml", json.dumps(entry))
    assert box.run("apply", "self").returncode == 0


def with_script(box, body, **fields):
    box.write("runtime", f"#!/bin/sh\n{body}\n").chmod(0o755)
    apply(box, runtime_command="~/runtime", **fields)


@pytest.mark.parametrize(("name", "prefix"), [("claude", ""), ("pi", "anthropic/")])
def test_each_session_runs_on_its_model_and_is_in_its_lane(
    box, runtimes, model_server, name, prefix
):
    agent = runtimes.in_sandbox(box, name)
    own, cron, job = "claude-sonnet-4-6", "claude-haiku-4-5", "claude-opus-4-6"
    apply(box, name, prefix + job, model=prefix + own, cron_model=prefix + cron)

    agent.prompt("By hand.")
    runs = [box.run("cron", "run", each, env={"PATH": "/bin"}) for each in ("triage", "own")]

    assert [run.json()["output"] for run in runs] == ["Done.", "Done."]
    for prompt, model in (("By hand.", own), (PROMPT, cron), ("Own model.", job)):
        assert {request.model for request in model_server.requests_with(prompt)} == {model}
    turns = box.home / f".local/state/agentctl/turns-v1.{name}"
    wait_for(lambda: turns.exists() and turns.stat().st_size == 3, "the hook to count each turn")
    lanes = {each["session_id"]: each["lane"] for each in box.items("sessions.list")}
    assert [lanes.pop(run.json()["session_id"]) for run in runs] == ["cron", "cron"]
    assert list(lanes.values()) == ["headless"]


def test_a_pi_session_on_a_terminal_is_in_lane_interactive(box, runtimes):
    runtimes.in_sandbox(box, "pi")
    apply(box, "pi")
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    command = [BIN / "pi", "--offline", "Hello."]
    with subprocess.Popen(command, env=box.env, cwd=box.workspace, **streams) as pi:
        os.set_blocking(ours, False)
        try:
            with open(ours, "rb") as screen, open(theirs):
                turns = box.home / ".local/state/agentctl/turns-v1.pi"
                wait_for(lambda: (screen.read(), turns.exists())[1], "the turn")
        finally:
            pi.kill()
    assert [each["lane"] for each in box.items("sessions.list")] == ["interactive"]


def test_pi_counts_no_turn_of_a_review(box, runtimes):
    pi = runtimes.in_sandbox(box, "pi")
    apply(box, "pi")
    pi.prompt("A review.", env={"AGENTCTL_REVIEW": "1"})
    pi.prompt("A turn.")
    turns = box.home / ".local/state/agentctl/turns-v1.pi"
    assert wait_for(lambda: turns.exists() and turns.stat().st_size, "the turn") == 1
    assert [each["lane"] for each in box.items("sessions.list")] == ["headless", "unknown"]


@pytest.mark.parametrize("name", ["claude", "pi"])
def test_a_refused_request_fails_the_job_with_its_cause(box, runtimes, model_server, name):
    runtimes.in_sandbox(box, name)
    model_server.script(Failure(400, "no credit left"))
    apply(box, name)
    done = box.run("cron", "run", "triage")
    assert done.returncode == 1
    assert "no credit left" in done.stderr


def test_a_job_gets_its_prompt_on_stdin_its_workspace_and_its_env_file(box):
    box.write("keys", "COLOUR='deep red'\n").chmod(0o600)
    body = 'echo "$COLOUR|$(pwd)|$CLAUDE_CRON_MODEL|$#"; cat; echo chatter >&2'
    with_script(box, body, env_file="~/keys", workspace=str(box.root / "tmp"), cron_model="m-1")
    done = box.run("cron", "run", "triage")
    assert done.json()["output"] == f"deep red|{box.root}/tmp|m-1|5\n{PROMPT}"
    assert done.stderr == ""


@pytest.mark.parametrize(("body", "status"), [("echo why >&2; exit 7", 7), ("kill -9 $$", 137)])
def test_the_status_of_the_runtime_is_passed_on(box, body, status):
    with_script(box, body)
    assert box.run("cron", "run", "triage").returncode == status


def test_a_job_never_overlaps_itself_and_a_signal_reaches_its_session(box):
    with_script(
        box, "[ -e started ] && exit; cp .local/state/*/journal/lanes* started; exec sleep 60"
    )
    with subprocess.Popen([COMMAND, "cron", "run", "triage"], env=box.env) as first:
        try:
            started = box.home / "started"
            journaled = json.loads(wait_for(lambda: started.exists() and started.read_text(), "it"))
            assert (journaled["lane"], journaled["job"]) == ("cron", "triage")
            assert "previous run has not ended" in box.run("cron", "run", "triage").stderr
            assert box.run("cron", "run", "own").returncode == 0
        finally:
            first.terminate()
    assert first.returncode == 143
    assert box.run("cron", "run", "triage").returncode == 0


def test_a_job_is_stopped_at_its_time_limit_and_can_run_again(box):
    with_script(box, "[ -e pid ] && exit; echo $$ >pid; exec sleep 60")
    assert box.run("agents", "set", "self", "crons.triage.timeout", "1").returncode == 0
    assert box.run("apply", "self").returncode == 0
    done = box.run("cron", "run", "triage")
    assert (done.returncode, "stopped at its limit" in done.stderr) == (1, True)
    assert not os.path.exists(f"/proc/{int((box.home / 'pid').read_text())}")
    assert box.run("cron", "run", "triage").returncode == 0


def test_a_mistyped_or_damaged_job_is_explained(box):
    with_script(box, "true")
    mistyped = box.run("cron", "run", "triag")
    assert (mistyped.returncode, "did you mean 'triage'" in mistyped.stderr) == (2, True)
    path = box.write(".config/agentctl/jobs.json", "{")
    assert f"cannot use {path}" in box.run("cron", "run", "triage").stderr
