"""Root starts a run for an agent, and others read it through agentd."""

import json
from pathlib import Path

from tests.support.thinking import DISTILLED, HARD, QUESTION, judged, thought


def test_a_run_is_the_agents_own_and_reading_it_is_routed_and_audited(machine):
    ada = machine.add_agent("ada", model_command="~/model", dream_schedule="off")
    boss, other = machine.add_agent("boss", admin=True), machine.add_agent("other")
    reply = json.dumps(HARD | thought(1) | judged(0.9) | DISTILLED)
    machine.write(ada, "model", f"#!/bin/sh\nid -u >> ~/uids\necho '{reply}'\n").chmod(0o755)
    machine.run("apply", "ada").check_returncode()

    run = machine.run("think", "start", "ada", QUESTION, "--wait").json()

    home = Path(ada.pw_dir)
    assert (run["agent"], run["status"]) == ("ada", "done")
    assert (home / "uids").read_text().split() == [str(ada.pw_uid)] * 4
    assert {path.lstat().st_uid for path in home.rglob("*")} == {ada.pw_uid}
    machine.start_agentd()
    shown = machine.run("think", "show", "all", run["id"], user=boss)
    assert (shown.returncode, [it["insights"] for it in shown.items]) == (0, [run["insights"]])
    assert machine.run("think", "list", "ada", user=other).returncode == 3
    assert machine.run("think", "start", "ada", "Why?", user=boss).returncode == 3
    audit = (machine.config / "audit.jsonl").read_text()
    assert "think.show" in audit and "think.list" in audit
