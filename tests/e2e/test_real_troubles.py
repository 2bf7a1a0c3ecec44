"""A provider that refuses, and a session that is stuck, as each real runtime records them."""

import json
import time

import pytest
import time_machine

from tests.support.model_server import Failure
from tests.support.runtimes import BIN

NO_CREDIT = Failure(400, "Your credit balance is too low to access the Anthropic API.")


def faults(box):
    return {it["code"]: it for it in box.items("status")[0]["work_faults"]}


@pytest.mark.parametrize("name", ["claude", "pi", "codex", "opencode", "hermes", "copilot"])
def test_a_refused_job_and_then_a_stuck_one(box, runtimes, model_server, name):
    agent = runtimes.in_sandbox(box, name)
    job = {"name": "triage", "schedule": "* * * * *", "prompt": "Triage the builds."}
    entry = {"runtime": name, "runtime_command": str(BIN / name), "crons": [job]}
    box.write(".config/agentctl/self.yaml", json.dumps(entry))
    box.run("apply", "self").check_returncode()

    model_server.script(NO_CREDIT)
    assert box.run("cron", "run", "triage").returncode == 1
    [run], [session], found = box.items("jobs"), box.items("sessions.list"), faults(box)
    assert "redit balance is too low" in run["error"] and "\x1b" not in run["error"]
    assert run["session_id"] == session["session_id"] == found["provider_refusing"]["session_id"]
    assert found["provider_refusing"]["cause"] == found["job_failing"]["cause"] == "credit"
    # These two take long to start.
    if name in ("opencode", "hermes"):
        return

    model_server.script(*[agent.bash("ls /no/such/folder")] * 5, "I give up.")
    box.run("cron", "run", "triage").check_returncode()
    [(code, stuck)] = faults(box).items()
    assert (code, stuck["session_id"]) == ("session_stuck", box.items("jobs")[0]["session_id"])
    assert "ls /no/such/folder" in stuck["message"]


def test_a_job_of_hermess_own_scheduler_is_listed_and_fails_and_is_overdue(
    box, runtimes, model_server
):
    hermes = runtimes.in_sandbox(box, "hermes")
    hermes.run("cron", "create", "* * * * *", "Write it.", "--name", "digest").check_returncode()
    [job] = json.loads((hermes.root / "cron/jobs.json").read_text())["jobs"]
    assert faults(box) == {}
    model_server.script(NO_CREDIT)
    hermes.run("cron", "run", job["id"])

    [run], [session] = box.items("jobs"), box.items("sessions.list")
    assert (run["job"], run["scheduler"], run["status"]) == ("digest", "hermes", "failed")
    assert (run["session_id"], "credit" in run["error"]) == (session["session_id"], True)
    assert f"`hermes cron run {job['id']}`" in faults(box)["job_failing"]["fix"]
    assert "job_overdue" not in faults(box)
    with time_machine.travel(time.time() + 600):
        assert "job_overdue" in faults(box)
