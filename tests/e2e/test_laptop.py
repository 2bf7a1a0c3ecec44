"""The real Claude Code on a machine with no cron."""

from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.runtimes.schedulers import scheduled_jobs
from agentctl.store.environment import env_path
from tests.support.history import backdate
from tests.support.learning import add_candidate, settle, skill_reply
from tests.support.model_server import ToolCall
from tests.support.runtimes import BIN
from tests.support.transcripts import user, write_claude


def test_a_turn_starts_the_night_that_composes_a_skill(box, runtimes, model_server):
    agent = runtimes.in_sandbox(box, "claude")
    spy = box.write("spy", f'#!/bin/sh\nenv >~/seen\nexec {BIN / "claude"} "$@"\n')
    spy.chmod(0o755)
    box.write(".config/agentctl/self.yaml", "runtime: claude\nruntime_command: ~/spy\n")
    write_claude(box, user("No, never edit an applied migration."))
    box.run("apply", "self")
    add_candidate(box)
    backdate(env_path(box.home), 2)
    model_server.script(skill_reply(), when="<candidate>")
    model_server.script({"candidates": []}, when="<already_noted>")
    model_server.script("Hello.")
    session = "5f0c1c0e-6a53-4c0b-9d5e-3f1f6f0a7b21"

    agent.prompt("Hello", "--session-id", session)
    settle(box)

    [night] = box.run("dream", "log", "self").items
    assert (night["status"], night["calls"]) == ("ok", 2)
    assert (agent.root / "skills/add-migration/SKILL.md").exists()
    seen = (box.home / "seen").read_text()
    assert session not in seen and str(box.workspace) not in seen


def test_a_job_that_claude_code_saved_is_read(box, runtimes, model_server):
    agent = runtimes.in_sandbox(box, "claude")
    job = {"cron": "7 6 1 1 *", "prompt": "/yearly-audit", "recurring": True, "durable": True}
    model_server.script(ToolCall("CronCreate", job), "Done.")

    agent.prompt("Audit us each year.", "--allowedTools", "CronCreate")

    home = Home(agent="self", path=box.home, workspace=box.home, env={})
    assert [it.text for it in scheduled_jobs("claude", home, Problems("self"))] == [job["prompt"]]
