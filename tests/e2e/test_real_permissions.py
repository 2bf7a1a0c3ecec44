"""The real runtimes obey what `apply` wrote. Only the model is scripted."""

import json

import pytest
import tomlkit
import yaml

from tests.runtimes.test_conformance import declare
from tests.support.model_server import ToolCall


def ask_first(box, agent):
    """As a careful user has it: a headless session is then refused what no rule allows."""
    if agent.name == "claude":
        path = agent.root / "settings.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | {"permissions": {}}))
    elif agent.name == "opencode":
        path = agent.root / "opencode.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | {"permission": "ask"}))
    elif agent.name == "codex":
        path = agent.root / "config.toml"
        path.write_text(path.read_text().replace("workspace-write", "read-only"))
    else:
        path = agent.root / "config.yaml"
        # It would wait a minute for each answer.
        settings = yaml.safe_load(path.read_text()) | {
            "approvals": {"mode": "manual", "timeout": 0}
        }
        path.write_text(yaml.dump(settings))


def apply(box, **fields):
    declare(box, **fields)
    done = box.run("apply", "self")
    assert done.returncode == 0 and "not_kept" not in done.stdout, done.stdout


@pytest.mark.parametrize("name", ["claude", "opencode", "codex", "hermes"])
def test_an_allow_unblocks_a_call_and_a_deny_blocks_one(box, runtimes, model_server, name):
    agent = runtimes.in_sandbox(box, name)
    ask_first(box, agent)
    paths = {it: box.write(box.workspace / it, "") for it in ("free", "kept", "chained")}

    def changed_by(*commands):
        model_server.script(*map(agent.bash, commands), "Done.")
        agent.prompt("Open them up.", *(["--source", "cron"] if name == "hermes" else []))
        return [name for name, path in paths.items() if path.stat().st_mode & 0o002]

    assert changed_by("chmod 777 free") == []

    # Codex's sandbox stopped it, which is no refusal. test_real_codex.py has one with a rule.
    refused = box.run("sessions", "self", "perms").items
    [allow] = ["Bash(chmod *)"] if name == "codex" else [it["suggested_rule"] for it in refused]
    rules = {"allow": [allow, "Bash(true *)"], "deny": ["Bash(chmod o+rw *)"]}
    calls = ["chmod 777 free", "chmod o+rw kept", "true && chmod o+rw chained"]
    if name == "hermes":
        # It would read the bare word as a kind of danger, and let this through.
        rules["allow"].append("Bash(find)")
        calls.append("find . -name kept -exec rm {} +")
    apply(box, runtime=name, permissions=rules)

    assert changed_by(*calls) == ["free"]
    denied = box.run("sessions", "self", "perms").items
    assert sum(it["count"] for it in denied if it["cause"] == "rule") == 2, denied
    assert any(it["subject"] == "find" for it in denied) == (name == "hermes")


# Commands that each runtime asks about, by whether a rule is suggested for them.
ASKED = {
    "codex": {
        "chmod +x a": True,
        "git add a; git commit": True,
        "npm test": False,
        "chown a >b": False,
    },
    "opencode": {
        "A=1 npm ci": True,
        "make a >log": False,
        "cd . && cargo fmt && cargo doc": True,
        'tool "a b"': True,
        "npm $(echo a)": False,
    },
    "hermes": {"A=1 chmod 777 a": True, "git reset --hard": True, "ls; chown -R root a": False},
}


@pytest.mark.parametrize("name", ASKED)
def test_each_suggestion_unblocks_its_call_and_is_given_once(box, runtimes, model_server, name):
    agent = runtimes.in_sandbox(box, name)
    ask_first(box, agent)
    for program in ("npm", "cargo", "make", "tool", "chmod", "chown", "git"):
        box.write(box.root / "bin" / program, "#!/bin/sh\n").chmod(0o755)
    box.env["PATH"] = f"{box.root}/bin:{box.env['PATH']}"

    def refused(commands):
        calls = list(map(agent.bash, commands))
        for call in calls if name == "codex" else ():
            call.input |= {"sandbox_permissions": "require_escalated", "justification": "?"}
        # opencode ends its turn at a refusal, so they go out together.
        model_server.script(calls, "Done.")
        agent.prompt("Work.", *(["--source", "cron"] if name == "hermes" else []))
        return box.items("sessions.perms")

    before = refused(ASKED[name])
    assert sorted("suggested_rules" in it for it in before) == sorted(ASKED[name].values())
    rules = [rule for it in before for rule in it.get("suggested_rules", ())]
    apply(box, runtime=name, permissions={"allow": rules})

    after = refused(command for command, has_rule in ASKED[name].items() if has_rule)

    assert [it["count"] for it in after] == [1] * len(before)
    assert sum("already allowed" in it["why_no_rule"] for it in after) == sum(ASKED[name].values())


@pytest.mark.parametrize(
    ("name", "tool"), [("codex", "mcp__agentctl.memory"), ("opencode", "agentctl_memory")]
)
def test_a_first_request_can_call_our_tools_after_only_apply(
    box, runtimes, model_server, name, tool
):
    agent = runtimes.in_sandbox(box, name)
    ask_first(box, agent)
    apply(box, runtime=name, mcp=True)
    note = {"name": "pears", "description": "Fruit", "body": "They like pears."}
    model_server.script(ToolCall(tool, {"action": "add", **note}), "Done.")

    agent.prompt("Remember that.")

    assert "Created the memory pears" in model_server.requests[-1].text


def test_codex_still_starts_when_our_server_cannot(box, runtimes, model_server):
    agent = runtimes.in_sandbox(box, "codex")
    apply(box, runtime="codex", mcp=True)
    path = agent.root / "config.toml"
    settings = tomlkit.parse(path.read_text())
    settings["mcp_servers"]["agentctl"]["command"] = str(box.home / "uninstalled/python")
    path.write_text(tomlkit.dumps(settings))
    model_server.script("Done.")

    assert agent.prompt("Hello.").stdout == "Done.\n"
