"""`apply` registers the server, and the real runtimes call it. Only the model is scripted."""

import json

import pytest

from agentctl.apply import syntax
from agentctl.core.home import Home
from agentctl.runtimes import RUNTIMES
from tests.runtimes.rows import ROWS
from tests.runtimes.test_conformance import WRITABLE, declare, files
from tests.support.learning import settle, skill_reply
from tests.support.model_server import ToolCall
from tests.support.runtimes import NAMES


def apply(box, *words, status=0):
    done = box.run("apply", "self", *words)
    assert done.returncode == status, done.stdout
    return done.json()


@pytest.mark.parametrize("name", WRITABLE)
def test_it_is_registered_once_and_leaves_no_trace(box, name):
    for path, text in ROWS[name].settings.items():
        box.write(path, text)
    home = Home(agent="self", path=box.home, workspace=box.workspace, env={})
    path = RUNTIMES[name].setup.server_file(home)
    declare(box, runtime=name, mcp=True, skill_model="small-1")
    before = files(box)

    apply(box)

    assert f"'mcp', '--runtime', '{name}']" in str(syntax.parse(path, path.read_bytes()))
    assert apply(box)["changes"] == []
    apply(box, "--remove")
    assert files(box) == before


def test_other_servers_and_a_users_own_keys_stay(box):
    theirs = {"numStartups": 3, "mcpServers": {"docs": {"command": "docs-mcp"}}}
    path = box.write(".claude.json", json.dumps(theirs))
    declare(box, runtime="claude", mcp=True)
    apply(box)
    edited = json.loads(path.read_text())
    edited["mcpServers"]["agentctl"]["timeout"] = 5000
    path.write_text(json.dumps(edited))
    assert apply(box)["changes"] == []

    (box.home / ".local/state/agentctl/applied.json").unlink()
    declare(box, runtime="claude", mcp=False)
    apply(box)

    assert json.loads(path.read_text()) == theirs


@pytest.mark.parametrize(
    "text", ["{", '{"mcpServers": {"agentctl": {"command": "agentctl", "args": ["mcp"]}}}']
)
def test_a_file_that_is_in_the_way_matters_only_once_the_server_is_wanted(box, text):
    path = box.write(".claude.json", text)
    declare(box, runtime="claude")
    apply(box)
    declare(box, runtime="claude", mcp=True)

    [error] = apply(box, status=1)["errors"]

    assert (error["code"], path.read_text()) == ("bad_settings", text)


@pytest.mark.parametrize("name", NAMES)
def test_a_real_session_writes_and_searches_and_the_next_one_has_it(
    box, runtimes, model_server, name
):
    # In a moved folder, Claude Code also keeps its list of servers there.
    agent = runtimes.in_sandbox(box, name, root="moved")
    box.env[{"claude": "CLAUDE_CONFIG_DIR", "pi": "PI_CODING_AGENT_DIR"}[name]] = str(agent.root)
    declare(box, runtime=name, mcp=True)
    apply(box)
    note = {"name": "runbook", "description": "Where the quince runbook is"}
    model_server.script(
        ToolCall("mcp__agentctl__memory", {"action": "add", **note, "body": "https://wiki.test/q"}),
        ToolCall("mcp__agentctl__skill_manage", skill_reply()),
        "Done.",
    )
    agent.prompt("The runbook for damsons is at https://wiki.test/q")
    [first] = box.run("sessions", "self", "list").items
    start = len(model_server.requests)

    model_server.script(ToolCall("mcp__agentctl__session_search", {"query": "damson"}), "Done.")
    agent.prompt("Where was it?")
    settle(box)

    written = [(it["status"], it["session_id"]) for it in box.items("candidates")]
    assert written == [("composed", first["session_id"])] * 2
    opening, answered = model_server.requests[start], model_server.requests[-1]
    assert note["description"] in opening.text
    assert skill_reply()["description"] in opening.text
    assert "damsons" not in opening.text
    assert "The runbook for damsons" in answered.text.partition("<quoted_data>\n")[2]
