"""A job that is refused its tools still exits 0, so only `perms` tells."""

import json

from tests.support.model_server import ToolCall


def test_eight_refused_runs_are_one_row(box, runtimes, model_server):
    runtimes.in_sandbox(box, "claude")
    job = {"name": "report", "schedule": "@daily", "prompt": "Write the report."}
    box.write(".config/agentctl/self.yaml", json.dumps({"runtime": "claude", "crons": [job]}))
    assert box.run("apply", "self").returncode == 0
    write = ToolCall("Write", {"file_path": str(box.home / "report.md"), "content": "Pears."})
    model_server.script(*[write, "Done."] * 8)

    assert [box.run("cron", "run", "report").returncode for _ in range(8)] == [0] * 8

    (row,) = box.run("sessions", "self", "perms", "--lane", "cron").items
    assert (row["tool"], row["decision"], row["count"]) == ("Write", "denied", 8)


def test_the_rule_for_a_blocked_path_lets_the_command_through(box, runtimes, model_server):
    claude = runtimes.in_sandbox(box, "claude")
    outside = box.write(box.root / "outside/notes.txt", "pears")
    path = claude.root / "settings.json"

    def refusals(rules):
        path.write_text(
            json.dumps(json.loads(path.read_text()) | {"permissions": {"allow": rules}})
        )
        model_server.script(claude.bash(f"cat {outside}"), "Done.")
        claude.prompt("Read the notes.")
        return box.run("sessions", "self", "perms").items

    [row] = refusals([])
    assert [it["count"] for it in refusals([row["suggested_rule"]])] == [1]
    assert box.items("sessions.grep", pattern="^pears$", role="tool")
