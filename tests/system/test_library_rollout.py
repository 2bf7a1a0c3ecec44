"""The library reaches the homes of three hosts, through their sshd."""

import json
import os
import signal
import subprocess
from contextlib import closing, suppress
from pathlib import Path

import pytest

from agentctl.core.locks import hold
from tests.support.copies import memory, skill
from tests.support.hosts import Network, child_of
from tests.support.system import wait_for

# The host, runtime and team of each agent.
AGENTS = {
    "ada": ("control", "claude", "billing"),
    "bob": ("far", "pi", "billing"),
    "cat": ("far", "claude", "search"),
    "dan": ("lab", "claude", "billing"),
    "eve": ("lab", "codex", "billing"),
}
ROOTS = {"claude": ".claude", "pi": ".pi/agent", "codex": ".codex"}
TEAM = {"ada", "bob", "dan", "eve"}


class Fleet:
    def __init__(self, network):
        self.control = network.control
        self.hosts = {"control": network.control}
        for name, transport in (("far", {}), ("lab", {"transport": "openssh"})):
            self.hosts[name] = network.add_host(name, agentd=False)
            network.enrol(self.hosts[name], **transport)
        for name, (host, runtime, team) in AGENTS.items():
            self.hosts[host].add_agent(name, runtime, labels={"team": team})

    def run(self, *words, status=0):
        done = self.control.sudo(*words)
        assert done.returncode == status, (words, done.stdout, done.stderr)
        return done.json()

    def publish(self, copy, command="add"):
        folder = f"/opt/{copy.name}"
        for file in copy.files:
            mode = 0o755 if file.is_executable else 0o644
            self.control.write(f"{folder}/{file.path}", file.content, mode=mode)
        words = [folder, "-l", "team=billing"] if command == "add" else [copy.name]
        self.run("library", command, *words)

    def path(self, agent, name):
        host, runtime, _ = AGENTS[agent]
        return self.hosts[host].path(f"/home/{agent}/{ROOTS[runtime]}/skills/{name}/SKILL.md")

    def holders(self, name, text=""):
        paths = {agent: self.path(agent, name) for agent in AGENTS}
        return {agent for agent, it in paths.items() if it.exists() and text in it.read_text()}


@pytest.fixture(scope="module")
def fleet(installed):
    with closing(Network(installed)) as network:
        yield Fleet(network)


def kill_with_descendants(pid):
    with suppress(OSError):
        os.kill(pid, signal.SIGSTOP)
        lists = Path(f"/proc/{pid}/task").glob("*/children")
        children = [int(child) for it in lists for child in it.read_text().split()]
        os.kill(pid, signal.SIGKILL)
        for child in children:
            kill_with_descendants(child)


def test_an_entry_reaches_its_team_and_drift_is_told_until_it_is_resolved(fleet):
    far = fleet.hosts["far"]
    fleet.publish(skill(more={"run.sh": b"#!/bin/sh\necho ran\n", "logo.png": b"\0\xff"}))
    fleet.publish(memory())

    assert sorted(fleet.run("apply", "all")["agents"]) == sorted(AGENTS)
    assert fleet.holders("ship-it") == TEAM
    script = "/home/bob/.pi/agent/skills/ship-it/run.sh"
    assert far.check(script, user=far.account("bob")).stdout == "ran\n"
    assert far.path(script).stat().st_uid == far.account("bob").pw_uid
    assert "Never on a Friday." in far.path("/home/bob/.pi/agent/AGENTS.md").read_text()
    # That host has no library, which is not an empty one.
    assert far.run("diff", "bob").json()["changes"] == []
    far.write("/opt/own/SKILL.md", skill(name="own").files[0].content)
    far.check("agentctl", "library", "add", "/opt/own", "-l", "team=none")
    assert far.run("diff", "bob").json()["changes"] == []

    fleet.path("bob", "ship-it").write_text("Mine now.")
    fleet.publish(skill("Sign it."), "update")
    fleet.run("agents", "set", "cat", "labels.team", "billing")
    fleet.run("agents", "set", "dan", "labels.team", "search")
    fleet.run("apply", "all")
    assert fleet.holders("ship-it", "Sign it.") == {"ada", "cat", "eve"}
    assert fleet.holders("ship-it", "Mine now.") == {"bob"}
    differs = fleet.run("diff", "all", status=5)
    drift = [it["agent"] for it in differs["warnings"] if it["code"] == "library_drift"]
    assert (differs["changes"], drift) == ([], ["bob"])

    fleet.path("bob", "ship-it").unlink()
    fleet.run("agents", "set", "cat", "labels.team", "search")
    fleet.run("agents", "set", "dan", "labels.team", "billing")
    fleet.run("library", "rollback", "ship-it")
    fleet.run("apply", "all")
    assert fleet.holders("ship-it", "Tag it first.") == fleet.holders("ship-it") == TEAM

    record = fleet.control.config / "library/ship-it.json"
    whole = record.read_text()
    record.write_text("{")
    [error] = fleet.run("apply", "bob", status=4)["errors"]
    assert "ship-it.json" in error["message"] and fleet.holders("ship-it") == TEAM
    record.write_text(whole)


def test_a_host_that_dies_in_mid_rollout_is_named_and_a_second_run_completes_it(fleet):
    control, lab = fleet.control, fleet.hosts["lab"]
    fleet.run("apply", "eve")
    fleet.publish(skill(name="triage"))
    lock = lab.write(".local/state/agentctl/locks/writes", "", lab.account("eve"))

    # The lock keeps eve's copy out for as long as it takes to end the host.
    with hold(lock, 0):
        words = ("sudo", "-n", "agentctl", "apply", "all")
        rollout = control.start(*words, user=control.operator, stdout=subprocess.PIPE)
        wait_for(fleet.path("dan", "triage").exists, "the first copy on lab")
        kill_with_descendants(child_of(lab.sshd))
        result = json.loads(rollout.communicate(timeout=120)[0])

    assert (rollout.returncode, sorted(result["agents"])) == (4, ["ada", "bob", "cat"])
    assert [it["agent"] for it in result["errors"] if "'lab'" in it["message"]] == ["dan", "eve"]
    assert fleet.holders("triage") == TEAM - {"eve"}

    lab.start_sshd()
    again = fleet.run("apply", "all")["changes"]
    assert [it["agent"] for it in again if "triage" in it["target"]] == ["eve"]
    assert fleet.holders("triage") == TEAM and fleet.run("diff", "all")["changes"] == []


def test_a_copy_leaves_a_paused_agent_while_its_other_changes_wait(fleet):
    fleet.publish(skill(name="bad"))
    fleet.run("apply", "bob")
    fleet.run("pause", "bob")
    fleet.run("agents", "set", "bob", "skill_model", "small-1")
    fleet.run("library", "remove", "bad")

    code = "from agentctl.admin.requests import apply_library as it; assert it(['bob']).agents"
    control = fleet.control
    control.check("sudo", "-n", control.network.bin / "python", "-Ic", code, user=control.operator)

    far = fleet.hosts["far"]
    assert fleet.holders("bad") == set()
    for path in ("/home/bob/.config/agentctl/env", "/etc/agentctl/agents/bob.yaml"):
        assert "small-1" not in far.path(path).read_text()
    fleet.run("apply", "bob")


@pytest.mark.parametrize(
    ("path", "cause"), [("SKILL.md", "does not match its hash"), ("../x", "not a plain path")]
)
def test_a_copy_is_checked_on_arrival(fleet, path, cause):
    files = [{"path": path, "content": "aGk="}]
    copy = {"name": "damaged", "kind": "skill", "version": "0" * 64, "files": files}
    wanted = {"copies": [0], "unknown": [], "only": ["damaged"]}
    task = {"name": "cat", "entry": {"host": "far"}, "goal": "library", "library": wanted}
    handover = json.dumps({"schema": 1, "tasks": [task], "copies": [copy]})
    done = fleet.hosts["far"].run("apply", "--handover", input=handover)
    assert done.returncode and cause in done.stderr and not fleet.holders("damaged")
