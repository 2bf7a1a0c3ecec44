"""Homes that the last release set up go on working once it is replaced, with no new `apply`."""

import os
import signal
from contextlib import closing
from types import SimpleNamespace

import anyio
import pytest
from mcp import Client, StdioServerParameters

from agentctl.store.environment import env_path
from tests.support.cron import Cron
from tests.support.dreaming import ANCHOR, memory_reply
from tests.support.history import backdate
from tests.support.learning import BODY, skill_reply
from tests.support.model_server import ModelServer
from tests.support.releases import environment_with, install
from tests.support.runtimes import FOLDER, Runtimes, only_loopback
from tests.support.system import Machine, require
from tests.support.thinking import INSIGHTS, QUESTION
from tests.support.transcripts import PROJECT, SESSION, user, write_claude
from tests.upgrade.homes import AgentHome

THINKING = ("claude", "pi", "hermes")
RUNTIMES = (*THINKING, "codex", "opencode")
JOB = {"name": "triage", "schedule": "0 6 * * *", "prompt": "Triage the builds."}
SAID = f"No, {ANCHOR}. Add a new one."
SKILL = "skills/add-migration/SKILL.md"
NEW_RULE = "- Name each migration for its table.\n"
# Between the two files of a new memory: its own, and the index.
DIE_AT_THE_INDEX = """
import os, runpy, signal, sys
def die(event, arguments):
    if event == "os.rename" and str(arguments[1]).endswith("MEMORY.md"):
        os.kill(os.getpid(), signal.SIGKILL)
sys.addaudithook(die)
runpy.run_module("agentctl", run_name="__main__")
"""


def set_up(cron, runtimes):
    """All of this is the old release's work."""
    on = {"review_every": 1, "mcp": True}
    homes = {
        it: AgentHome(cron, runtimes, it, it, think_auto=it in THINKING, **on) for it in RUNTIMES
    }
    homes["nightly"] = AgentHome(cron, runtimes, "nightly", crons=[JOB])
    homes["taught"] = taught = AgentHome(cron, runtimes, "taught", adopt="review")
    homes["killed"] = killed = AgentHome(cron, runtimes, "killed")
    cron.run("apply", "all").check_returncode()
    for name in ("claude", "nightly", "taught", "killed"):
        write_claude(homes[name], user(SAID))
    for name in THINKING:
        homes[name].run("think", "start", "self", QUESTION, "--wait")

    update = skill_reply(action="update", body=BODY.replace("## Rules\n", f"## Rules\n{NEW_RULE}"))
    for id, reply in (("c-first", skill_reply()), ("c-second", update)):
        taught.learn(id, reply)
        taught.run("curate", "adopt", "self", id)
    taught.learn("c-staged", memory_reply(), "memory")
    taught.run("index", "update", "self")

    killed.propose("c-cut", memory_reply(), "memory")
    ledger = f"AGENTCTL_CONFIG_DIR={cron.machine.config}"
    python = ["env", ledger, cron.machine.bin / "python", "-Ic", DIE_AT_THE_INDEX]
    done = cron.execute(killed.account, *python, "dream", "run", "self")
    assert done.returncode == -signal.SIGKILL, done.stderr
    return homes


@pytest.fixture(scope="module")
def upgraded(wheels, installed):
    require((FOLDER / "packages.installed").exists(), "the runtimes: run .ci/install-runtimes")
    with (
        environment_with(wheels.old, installed) as bin,
        only_loopback(),
        closing(ModelServer()) as server,
        closing(Machine(bin)) as machine,
    ):
        cron = Cron(machine)
        homes = set_up(cron, Runtimes(server))
        before = SimpleNamespace(
            complaints=complaints(cron),
            history=homes["taught"].run("curate", "history", "self", "add-migration").items,
            daemon=machine.start_agentd(),
        )
        install(wheels.new, bin)
        yield SimpleNamespace(cron=cron, server=server, before=before, **homes)


def complaints(cron):
    """No cron daemon runs here, for one, or it would start the jobs in mid-test."""
    document = cron.run("doctor", "all").json()
    assert document["errors"] == []
    rows = document["items"]
    assert sum((it["check"], it["result"]) == ("hook", "ok") for it in rows) == len(RUNTIMES) + 3
    return {
        (it["agent"], it["check"], it["result"]) for it in rows if it["result"] in ("warn", "fail")
    }


def test_diff_and_doctor_find_only_that_extensions_and_servers_have_a_newer_form(upgraded):
    changes = upgraded.cron.run("diff", "all").json()["changes"]

    assert [(it["agent"], it["target"].rpartition("/")[2]) for it in changes] == [
        ("claude", "applied.json"),
        ("claude", "settings.json"),
        ("claude", "SKILL.md"),
        ("codex", "config.toml"),
        ("codex", "SKILL.md"),
        ("hermes", "SKILL.md"),
        ("opencode", "agentctl-turn-review.js"),
        ("opencode", "SKILL.md"),
        ("pi", "agentctl-turn-review.ts"),
        ("pi", "SKILL.md"),
    ]
    new = complaints(upgraded.cron) - upgraded.before.complaints
    assert new == {(name, "drift", "warn") for name in RUNTIMES}


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_the_turn_hook_fires(upgraded, runtime):
    agent = getattr(upgraded, runtime)
    idea = {"kind": "skill", "title": "Add, never edit", "idea": "Add one.", "anchor": ANCHOR}
    agent.model.script("review", {"candidates": [idea]})
    [hook] = [words for _, words in agent.hooks() if "learn/hook.py" in str(words)]

    agent.execute(hook, {"session_id": SESSION})

    rows = agent.cron.run("doctor", agent.name).items
    [message] = [it["message"] for it in rows if it["check"] == "hook"]
    assert "and fired" in message
    if runtime == "claude":
        assert [it["title"] for it in agent.run("candidates", "self").items] == [idea["title"]]


def test_the_turn_hook_starts_a_night_that_cron_has_missed(upgraded):
    agent = upgraded.codex
    [hook] = [words for _, words in agent.hooks() if "learn/hook.py" in str(words)]
    backdate(env_path(agent.home), 2)

    agent.execute(hook, {"session_id": SESSION})

    assert [it["status"] for it in agent.run("dream", "log", "self").items] == ["ok"]


@pytest.mark.parametrize("runtime", THINKING)
def test_the_thinking_hooks_bring_the_insights_of_an_old_run(upgraded, runtime):
    agent, prompt = getattr(upgraded, runtime), "The invoice backfill deadlocks."
    payload = {"session_id": SESSION, **dict.fromkeys(("prompt", "text", "user_message"), prompt)}
    hooks = [(event, words) for event, words in agent.hooks() if "think/hook.py" in str(words)]

    said = {event: agent.execute(words, payload) for event, words in hooks}

    [told] = [event for event, text in said.items() if INSIGHTS[0]["text"] in text]
    assert told in ("UserPromptSubmit", "before_agent_start", "pre_llm_call")
    [run] = agent.run("think", "list", "self").items
    assert (run["question"], run["status"]) == (QUESTION, "done")


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_the_registered_mcp_server_keeps_a_memory(upgraded, runtime):
    agent = getattr(upgraded, runtime)
    command, *words = [*agent.cron.enter(agent.account), *agent.mcp_server()]
    env = {"HOME": str(agent.home), "PATH": os.defpath}
    server = StdioServerParameters(command=command, args=words, env=env, cwd=agent.home)
    note = {"action": "add", "name": "pears", "description": "Fruit", "body": "They like pears."}

    async def session():
        async with Client(server) as client:
            return await client.call_tool("memory", note)

    reply = anyio.run(session)

    assert not reply.is_error, reply.content
    assert "mcp" in [it["source"] for it in agent.run("candidates", "self").items]


def test_the_crontab_runs_the_job_and_the_dream_cycle(upgraded):
    agent = upgraded.nightly
    upgraded.server.script("All green.")
    agent.propose("c-skill", skill_reply())
    [job], dreams = agent.cron_commands("triage"), agent.cron_commands("dream")

    for command in (*dreams, job):
        agent.execute(command)

    assert len(dreams) == 2 and (agent.folder / SKILL).exists()
    assert [it["status"] for it in agent.run("dream", "log", "self").items] == ["ok"]
    [session] = agent.run("sessions", "self", "list", "--lane", "cron").items
    [run] = agent.run("jobs").items
    assert (run["job"], run["status"], run["session_id"]) == ("triage", "ok", session["session_id"])
    assert session["title"] == JOB["prompt"] and JOB["prompt"] in upgraded.server.requests[-1].text


def test_a_lesson_has_its_history_and_rolls_back(upgraded):
    agent = upgraded.taught
    history = agent.run("curate", "history", "self", "add-migration").items
    assert len(history) == 2 and NEW_RULE in (agent.folder / SKILL).read_text()
    for was, now in zip(upgraded.before.history, history, strict=True):
        assert was.items() <= now.items()

    agent.run("curate", "rollback", "self", "add-migration")

    text = (agent.folder / SKILL).read_text()
    assert BODY in text and NEW_RULE not in text


def test_what_was_staged_is_adopted(upgraded):
    agent = upgraded.taught
    assert agent.statuses()["c-staged"] == "staged"

    agent.run("curate", "adopt", "self", "c-staged")

    assert [it["name"] for it in agent.run("mem", "self").items if it["created_by"]] == [
        "append-only"
    ]


def test_recall_keeps_the_old_messages_and_takes_new_ones(upgraded):
    agent = upgraded.taught
    (agent.home / PROJECT / f"{SESSION}.jsonl").rename(aside := agent.home / "aside")
    write_claude(agent, user("Squash the migrations."), session="later")
    try:
        found = agent.run("recall", "self", "migration").items
    finally:
        aside.rename(agent.home / PROJECT / f"{SESSION}.jsonl")

    assert {it["text"] for it in found} == {SAID, "Squash the migrations."}


def test_a_change_that_a_kill_cut_short_is_finished(upgraded):
    agent = upgraded.killed
    folder = agent.home / PROJECT / "memory"
    assert [it.name for it in folder.glob("*.md")] == ["append-only.md"]

    agent.run("dream", "run", "self")

    assert "(append-only.md)" in (folder / "MEMORY.md").read_text()
    assert agent.statuses() == {"c-cut": "composed"}
    assert len(agent.model.calls("compose")) == 1


def test_a_daemon_from_before_never_answers_wrongly_and_a_restart_is_all_it_needs(upgraded):
    machine = upgraded.cron.machine
    boss = machine.add_user("boss")
    machine.write_entry("boss", runtime="claude", user=boss.pw_name, admin=True)

    def grep():
        return machine.run("sessions", "killed", "grep", ANCHOR, user=boss)

    try:
        stale = grep()
        upgraded.before.daemon.terminate()
        upgraded.before.daemon.wait()
        machine.start_agentd()
        fresh = grep()
    finally:
        (machine.config / "agents/boss.yaml").unlink()

    assert (fresh.returncode, len(fresh.items)) == (0, 1)
    assert stale.json()["errors"] or stale.items == fresh.items
