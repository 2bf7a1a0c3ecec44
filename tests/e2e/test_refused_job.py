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
