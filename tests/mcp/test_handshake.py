"""A client that changes the protocol's era in mid-connection.

The fixture is all that Copilot CLI 1.0.102 sent to `sleep 12; exec agentctl mcp`, saved with `tee`.
"""

import json
import subprocess
from threading import Timer

from tests.support.sandbox import COMMAND, FIXTURES


def test_copilots_initialize_after_a_late_discovery_is_answered(box):
    lines = (FIXTURES / "mcp/copilot-slow-start.jsonl").read_bytes().splitlines(keepends=True)
    discover, initialize, initialized, list_tools, call = lines
    newer = json.loads(discover) | {"id": 4, "method": "tools/list"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}

    with subprocess.Popen([COMMAND, "mcp"], env=box.env, cwd=box.workspace, **pipes) as server:

        def results(*sent):
            server.stdin.write(b"".join(sent))
            replies = [json.loads(server.stdout.readline()) for it in sent if b'"id"' in it]
            assert [it["error"] for it in replies if "error" in it] == []
            return [it["result"] for it in sorted(replies, key=lambda it: it["id"])]

        deadline = Timer(120, server.kill)
        deadline.start()
        try:
            # Both wait in the pipe by the time that a slow server reads it.
            _, agreed = results(discover, initialize)
            [listed] = results(initialized, list_tools)
            called, listed_again = results(call, json.dumps(newer).encode() + b"\n")
            server.stdin.close()
            assert server.wait() == 0
        finally:
            deadline.cancel()

    assert agreed["protocolVersion"] == json.loads(initialize)["params"]["protocolVersion"]
    assert "session_search" in [it["name"] for it in listed["tools"]]
    assert not called["isError"] and listed_again["tools"] == listed["tools"]
