"""`apply` registers the server, and the real runtimes call it. Only the model is scripted."""

import json
import re
from pathlib import Path
from threading import Event

import pytest
import skills_ref

from agentctl.apply import dream_skill, syntax
from agentctl.core.home import Home
from agentctl.runtimes import RUNTIMES
from agentctl.search.own_traces import OWN_PROMPT_MARK
from tests.runtimes.rows import ROWS
from tests.runtimes.test_conformance import WRITABLE, declare, files
from tests.support.learning import add_candidate, settle, skill_reply
from tests.support.model_server import ToolCall
from tests.support.runtimes import NAMES
from tests.support.transcripts import user, write_claude

SKILL = ".claude/skills/agentctl-dream/SKILL.md"


def apply(box, *words, status=0):
    done = box.run("apply", "self", *words)
    assert done.returncode == status, done.stdout
    return done.json()


@pytest.mark.parametrize("name", [it for it in WRITABLE if RUNTIMES[it].can_be_started])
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
    found = box.ask("skills")
    [skill] = [it for it in found["items"] if it["name"] == "agentctl-dream"]
    # Ageing goes by the state.
    assert (skill["state"], found["warnings"]) == (None, [])
    apply(box, "--remove")
    assert files(box) == before and not Path(skill["path"]).parent.exists()


def test_a_runtime_that_also_loads_anothers_copy_of_the_skill_warns_of_nothing(box):
    for name in ("claude", "opencode"):
        for path, text in ROWS[name].settings.items():
            box.write(path, text)
    box.write(".config/agentctl/self.yaml", "mcp: true\n")
    apply(box)
    found = box.ask("skills")
    assert sorted(it["runtime"] for it in found["items"]) == ["claude", "opencode"]
    assert found["warnings"] == []


def test_the_skill_is_renewed_and_goes_with_the_server_even_with_no_record(box):
    declare(box, runtime="claude", mcp=True)
    apply(box)
    path = box.home / SKILL
    shipped = path.read_bytes()
    assert skills_ref.validate(path.parent) == []

    path.write_bytes(dream_skill._stamped(b"---\nname: agentctl-dream\n---\nAn older one.\n"))
    assert [it["result"] for it in box.items("doctor") if it["check"] == "drift"] == ["warn"]
    apply(box)
    assert path.read_bytes() == shipped

    path.write_bytes(b"\xef\xbb\xbf" + shipped.replace(b"\n", b"\r\n"))
    assert apply(box)["changes"] == []
    (box.home / ".local/state/agentctl/applied.json").unlink()
    declare(box, runtime="claude", mcp=False)
    apply(box)
    assert not path.parent.exists()


@pytest.mark.parametrize("how", ["wrote", "emptied", "edited", "added a file", "linked"])
def test_a_persons_skill_of_that_name_is_neither_replaced_nor_removed(box, how):
    declare(box, runtime="claude", mcp=True)
    apply(box)
    path = box.home / SKILL
    if how == "added a file":
        box.write(path.with_name("notes.md"), "Mine.")
    elif how == "linked":
        path.parent.symlink_to(path.parent.rename(box.home / "dotfiles"))
    else:
        texts = {"wrote": "---\ndescription: Mine\n---\n", "edited": path.read_text() + "Mine.\n"}
        path.write_text(texts.get(how, ""))
    theirs = path.read_bytes()

    assert apply(box)["changes"] == []
    apply(box, "--remove")

    assert path.read_bytes() == theirs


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
    assert "Review past sessions or run the dream cycle" in opening.text
    assert "damsons" not in opening.text
    assert "The runbook for damsons" in answered.text.partition("<quoted_data>\n")[2]


def test_a_real_session_is_offered_the_skill_and_its_night_outlives_it(box, runtimes, model_server):
    claude = runtimes.in_sandbox(box, "claude")
    declare(box, runtime="claude", mcp=True)
    apply(box)
    write_claude(box, user("No, never edit an applied migration."))
    add_candidate(box)
    is_over = Event()

    def once_the_session_is_over(request):
        assert is_over.wait(90)
        return skill_reply() | {"candidates": []}

    model_server.script(once_the_session_is_over, when=OWN_PROMPT_MARK)
    model_server.script(
        ToolCall("Skill", {"skill": "agentctl-dream"}),
        ToolCall("mcp__agentctl__dream_run", {"preview": True}),
        ToolCall("mcp__agentctl__dream_run", {}),
        ToolCall("mcp__agentctl__dream_run", {}),
        ToolCall("mcp__agentctl__dream_status", {}),
        "Done.",
    )

    claude.prompt("Have a look back, please.")
    is_over.set()
    settle(box)

    first, *_, last = (it for it in model_server.requests if it.tools)
    assert "agentctl-dream: Review past sessions or run the dream cycle" in first.text
    named = set(re.findall(r"`((?:dream|session)_\w+)`", last.text))
    # Claude Code lists a server's tools in its messages, and loads each on demand.
    assert len(named) == 4 and all(f"mcp__agentctl__{it}" in last.text for it in named)
    for told in ("would_compose: Add a", "has started", "under way already", '"running":true'):
        assert told in last.text
    [night] = box.items("dream.log")
    assert (night["status"], night["trigger"]) == ("ok", "mcp")
    assert (claude.root / "skills/add-migration/SKILL.md").exists()
