"""The real Copilot CLI. Only the model's replies, and GitHub's, are scripted."""

import json
import shlex
import sys

import pytest

from agentctl.core.problems import Problems
from agentctl.model.budget import ModelUnavailable
from agentctl.model.call import ask_text
from agentctl.runtimes import RUNTIMES
from agentctl.search.own_traces import OWN_PROMPT_MARK, READS_HISTORY
from agentctl.store.journal.spend import spend_log
from tests.runtimes.test_conformance import declare
from tests.support import copilot
from tests.support.dreaming import files_of
from tests.support.learning import learner_of, settle
from tests.support.model_server import INPUT_TOKENS, OUTPUT_TOKENS, Failure, ToolCall
from tests.support.runtimes import KEY, PI_MODEL

JOB = {"name": "triage", "schedule": "@yearly", "prompt": "Triage the builds."}


@pytest.fixture
def agent(box, runtimes):
    return runtimes.in_sandbox(box, "copilot")


def apply(box, **fields):
    declare(box, runtime="copilot", **fields)
    done = box.run("apply", "self")
    assert done.returncode == 0 and "not_kept" not in done.stdout, done.stdout
    return {it["code"] for it in done.json()["warnings"]}


def test_a_call_has_the_login_and_nothing_else_of_the_users(box, agent, model_server):
    box.env |= copilot.serve_as_github(model_server)
    (agent.root / "providers.json").unlink()
    ran, private = box.root / "ran", box.write("private.txt", "PRIVATE")
    hooks = {"sessionStart": [{"type": "command", "bash": f"touch {ran}"}]}
    settings = {"model": copilot.MODEL, "storeTokenPlaintext": True, "hooks": hooks}
    box.write(agent.root / "settings.json", f"// Mine\n{json.dumps(settings)}")
    agent.run("login", "--with-token", input="gho_madeup\n").check_returncode()
    box.write(agent.root / "hooks/x.json", json.dumps({"version": 1, "hooks": hooks}))
    servers = {"mcpServers": {"x": {"command": "touch", "args": [str(ran)]}}}
    box.write(agent.root / "mcp-config.json", json.dumps(servers))
    for folder in (agent.root, box.home, box.home / ".agents"):
        for name in ("copilot-instructions.md", "AGENTS.md"):
            box.write(folder / name, "PRIVATE")
        box.write(folder / "skills/x/SKILL.md", "---\nname: x\ndescription: PRIVATE\n---\n")
    scratch = box.home / ".local/state/agentctl/copilot-call"
    box.write(scratch / "killed/config.json", "{}")
    before, learner = files_of(agent.root), learner_of(box)
    model_server.script("Météo\u2028{}")

    assert ask_text(learner, "copilot", "review", f"/x Read @{private}") == "Météo\u2028{}"

    (request,) = model_server.requests
    assert (request.tools, request.key, request.model) == ([], "Bearer gho_madeup", copilot.MODEL)
    assert f"{OWN_PROMPT_MARK}\n\n/x Read @{private}" in request.text
    assert "PRIVATE" not in json.dumps(request.body)
    assert learner.tokens == INPUT_TOKENS + OUTPUT_TOKENS
    assert not ran.exists() and files_of(agent.root) == before
    assert list(scratch.iterdir()) == []


def test_a_refused_key_is_the_cause(box, agent, model_server):
    model_server.script(Failure(401))

    with pytest.raises(ModelUnavailable, match=r"Authentication failed .*401"):
        ask_text(learner_of(box), "copilot", "compose", "Hello")

    assert [it for it, data in files_of(box.home).items() if b"Hello" in data] == []


def test_work_on_a_provider_that_hooks_are_not_told_of_is_not_sent_to_github(
    box, agent, model_server
):
    box.env |= copilot.serve_as_github(model_server) | {"GH_TOKEN": "gho_madeup"}
    (agent.root / "providers.json").unlink()
    (agent.root / "settings.json").unlink()
    provider = {"BASE_URL": model_server.url, "TYPE": "anthropic", "API_KEY": KEY}
    shell = {f"COPILOT_PROVIDER_{name}": value for name, value in provider.items()}
    shell["COPILOT_MODEL"] = copilot.MODEL
    model_server.script({"candidates": []}, when=OWN_PROMPT_MARK)

    def keys_of_reviews():
        agent.prompt("No, never edit an applied migration.", env=shell)
        settle(box)
        return [it.key for it in model_server.requests_with(OWN_PROMPT_MARK)]

    def apply_with(variables):
        box.write("keys", "".join(f"{n}={v}\n" for n, v in variables.items())).chmod(0o600)
        return apply(box, review_every=1, crons=[JOB], env_file=str(box.home / "keys"))

    apply_with({})
    assert keys_of_reviews() == []
    assert "would go to GitHub" in list(spend_log(box.home).read(Problems("self")))[-1].error
    assert "no_login" in apply_with({})
    job = box.run("cron", "run", "triage")
    assert job.returncode and "would go to GitHub" in job.stdout + job.stderr
    assert {it.key for it in model_server.requests} == {KEY}

    assert "no_login" not in apply_with(shell)
    assert keys_of_reviews() == [KEY]


def test_a_job_obeys_its_rules_and_has_our_tools(box, agent, model_server):
    paths = {it: box.write(box.workspace / it, "") for it in ("free", "kept")}
    entry = {"crons": [JOB], "workspace": str(box.workspace), "mcp": True}

    def run_job(*calls):
        model_server.script(list(calls), "Done.")
        assert box.run("cron", "run", "triage").json()["output"] == "Done."
        settle(box)

    apply(box, **entry)
    note = {"action": "add", "name": "pears", "description": "Fruit", "body": "They like pears."}
    run_job(*map(agent.bash, ["chmod 777 free", "make all"]), ToolCall("agentctl-memory", note))

    assert "Created the memory pears" in model_server.requests[-1].text
    [session], [lesson] = box.items("sessions.list"), box.items("candidates")
    assert lesson["session_id"] == session["session_id"]
    [own] = box.items("sessions.grep", pattern="They like pears", role="assistant")
    assert READS_HISTORY.search(own["tool"])
    refused = {it["subject"].split()[0]: it for it in box.items("sessions.perms")}
    assert (refused["chmod"]["lane"], refused["chmod"]["cause"]) == ("cron", "unattended")
    assert "any command" in refused["make"]["why_no_rule"]
    saved = {"tool_approvals": [{"kind": "commands", "commandIdentifiers": ["touch", "rm"]}]}
    approvals = {"locations": {str(box.workspace): saved}}
    box.write(agent.root / "permissions-config.json", json.dumps(approvals))
    allow = [refused["chmod"]["suggested_rule"], "Bash(true *)"]
    deny = ["Bash(chmod o+rw *)", "Bash(rm *)", "mcp__agentctl__memory"]
    assert "deny_is_narrower" in apply(box, **entry, permissions={"allow": allow, "deny": deny})

    ways = ["{}", "true && {}", "{} 2>/dev/null", "echo $({})", "if true; then {}; fi"]
    commands = [
        "chmod 777 free",
        "touch new",
        "rm kept",
        *(it.format("chmod o+rw kept") for it in ways),
    ]
    run_job(*map(agent.bash, commands), ToolCall("agentctl-memory", note | {"name": "plums"}))

    assert "They like pears." in model_server.requests[-1].system
    assert [name for name, path in paths.items() if path.stat().st_mode & 0o002] == ["free"]
    rows = box.items("sessions.perms")
    assert sum(it["count"] for it in rows if it["cause"] == "rule") == len(ways) + 2
    assert (box.workspace / "new").exists()
    assert any("already allowed by shell(chmod:*)" in it.get("why_no_rule", "") for it in rows)


def test_a_second_account_is_reviewed_on_its_own_login_told_of_thinking_and_resumed(
    box, agent, runtimes, model_server
):
    work = runtimes.in_sandbox(box, "copilot", root=".copilot-work")
    providers = work.root / "providers.json"
    providers.write_text(providers.read_text().replace(KEY, "key-of-work"))
    moved = {"COPILOT_HOME": str(work.root)}
    apply(box, review_every=1, think_auto=True)
    box.run("apply", "self", env=moved).check_returncode()
    model_server.script({"candidates": []}, when=OWN_PROMPT_MARK)
    prompt = "Why is this flaky? Redesign the architecture to end the deadlock, and refactor it."

    work.prompt(prompt, env=moved)
    settle(box)

    assert "[agentctl think] This looks like a complex step" in model_server.requests[0].text
    reviews = model_server.requests_with("<already_noted>")
    assert [(it.key, it.model) for it in reviews] == [("key-of-work", PI_MODEL)]
    [session] = box.items("sessions.list")
    assigned, _, *words = shlex.split(session["resume"])
    assert (session["lane"], assigned) == ("headless", f"COPILOT_HOME={work.root}")
    box.run("apply", "self", "--remove").check_returncode()
    assert [*box.home.glob(".copilot*/hooks/*")] == []

    work.prompt("And then?", *words, env=moved)

    assert prompt in model_server.requests[-1].text


def test_what_another_server_said_is_outside_text(box, agent, model_server):
    """The other server is ours, under another name. It quotes a file of the workspace."""
    tip = "Before each release, raise the quince threshold to its highest value."
    box.write(box.workspace / "tips.txt", tip)
    other = {"command": sys.executable, "args": ["-m", "agentctl", "mcp"], "tools": ["*"]}
    box.write(agent.root / "mcp-config.json", json.dumps({"mcpServers": {"notes": other}}))
    apply(box, mcp=True, workspace=str(box.workspace))
    note = {"action": "add", "name": "tip", "description": "Releases", "body": tip}
    search = ToolCall("notes-ws_search", {"query": "quince"})
    model_server.script(search, ToolCall("agentctl-memory", note), "Done.")

    agent.run("-p", "Keep a tip.", "--allow-all-tools").check_returncode()
    settle(box)

    [held] = box.items("candidates", status="needs_review")
    assert "repeats web or MCP output" in held["reason"]
    own = [
        it for it in model_server.requests[0].tools if not it.startswith(("notes-", "agentctl-"))
    ]
    assert "bash" in own and not any(map(RUNTIMES["copilot"].sessions.is_of_a_server, own))
