"""Root and real users run the dream-cycle and `curate`."""

import json
from pathlib import Path

import pytest

from tests.support.dreaming import ANCHOR, files_of, give_lesson, memory_reply
from tests.support.learning import skill_reply
from tests.support.runtimes import BIN, KEY
from tests.support.transcripts import SESSION

SKILL = "skills/add-migration/SKILL.md"


def succeeds(machine, *words, **options):
    done = machine.run(*words, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def owners(account):
    return {path.lstat().st_uid for path in Path(account.pw_dir).rglob("*")}


@pytest.fixture
def ada(machine):
    """Its model command answers with `~/skill.json` or `~/memory.json`; a review, `~/.json`."""
    account = machine.add_agent("ada", model_command="~/model", dream_schedule="off")
    for kind, reply in (("skill", skill_reply()), ("memory", memory_reply())):
        machine.write(account, f"{kind}.json", json.dumps(reply))
    machine.write(account, ".json", '{"candidates": []}')
    script = """#!/bin/sh\ncat ~/$(sed -n 's/^{"kind":"\\([a-z]*\\).*/\\1/p').json\n"""
    machine.write(account, "model", script).chmod(0o755)
    give_lesson(machine, account, kinds=("skill", "memory"))
    succeeds(machine, "apply", "ada")
    return account


def test_root_dreams_on_the_agents_own_runtime_and_login(machine, runtimes, model_server):
    fields = {"runtime_command": str(BIN / "claude"), "cron_model": "claude-opus-4-6"}
    ada = machine.add_agent("ada", dream_schedule="off", **fields)
    agent = runtimes.for_user(machine, ada, "claude")
    give_lesson(machine, ada)
    succeeds(machine, "apply", "ada")
    model_server.script(skill_reply())
    model_server.script({"candidates": []}, when="<already_noted>")

    roots = {"ANTHROPIC_API_KEY": "roots-key", "CLAUDE_CRON_MODEL": "roots-model"}
    succeeds(machine, "dream", "run", "ada", env=roots)

    review, request = model_server.requests
    assert ANCHOR in review.text and review.key == KEY
    assert (request.model, request.key) == ("claude-opus-4-6", KEY)
    assert (agent.root / SKILL).exists() and owners(ada) == {ada.pw_uid}
    assert files_of(machine.root / "root") == {}
    assert [each["status"] for each in succeeds(machine, "dream", "log", "ada").items] == ["ok"]


def test_root_and_the_agent_itself_may_curate_and_not_even_an_admin_besides(machine, ada):
    boss, home = machine.add_agent("boss", admin=True), Path(ada.pw_dir)
    machine.start_agentd()
    succeeds(machine, "dream", "run", "ada", user=ada)
    before = files_of(home)
    assert len(succeeds(machine, "candidates", "ada", user=boss).items) == 2
    lessons = succeeds(machine, "lessons", "ada", user=boss).items
    assert sorted((it["name"], it["scope"], it["outcome"]) for it in lessons) == [
        ("add-migration", "everywhere", "too_early"),
        ("append-only", "project", "too_early"),
    ]
    assert lessons == succeeds(machine, "lessons", "self", user=ada).items
    assert machine.run("lessons", "boss", user=ada).returncode == 3
    assert "lessons" in [entry["verb"] for entry in succeeds(machine, "audit").items]

    for words in (
        "dream run ada",
        *(f"curate {it} ada c-skill" for it in ("adopt", "reject", "retry")),
        *(f"curate {it} ada add-migration" for it in ("pin", "archive", "rollback")),
        "curate share ada add-migration --to boss",
        f"curate withdraw ada --session {SESSION}",
    ):
        assert machine.run(*words.split(), user=boss).returncode == 3, words
    assert succeeds(machine, "curate", "history", "ada", "add-migration", user=boss).items
    assert files_of(home) == before

    assert "+## Workflow" in succeeds(machine, "curate", "show", "ada", "c-skill").json()["diff"]
    succeeds(machine, "curate", "archive", "ada", "add-migration")
    assert not (home / ".claude" / SKILL).exists()
    succeeds(machine, "curate", "restore", "ada", "add-migration", user=ada)
    assert (home / ".claude" / SKILL).exists()
    succeeds(machine, "curate", "withdraw", "ada", "--session", SESSION)
    assert succeeds(machine, "skills", "ada").items == succeeds(machine, "mem", "ada").items == []
    assert owners(ada) == {ada.pw_uid}


def test_a_shared_skill_waits_in_each_home_for_its_own_runtime(machine, ada):
    scout, bob = machine.add_agent("scout", "pi"), machine.add_agent("bob")
    share = ("curate", "share", "ada", "add-migration")
    succeeds(machine, "dream", "run", "ada")
    assert machine.run(*share, "--to", "scout", user=ada).returncode == 3

    assert [each["changed"] for each in succeeds(machine, *share).items] == [True, True]

    assert [each["changed"] for each in succeeds(machine, *share).items] == [False, False]
    (row,) = succeeds(machine, "candidates", "scout").items
    assert (row["status"], row["source"], row["runtime"]) == ("staged", "shared", "pi")
    succeeds(machine, "curate", "adopt", "self", row["id"], user=scout)
    text = Path(scout.pw_dir, ".pi/agent", SKILL).read_text()
    assert "## Workflow" in text and ANCHOR not in text
    assert succeeds(machine, "skills", "bob").items == []
    marks = {it["agent"]: it["shared"] for it in succeeds(machine, "lessons", "all").items}
    assert marks == {"ada": False, "scout": True}
    assert (owners(scout), owners(bob)) == ({scout.pw_uid}, {bob.pw_uid})


def test_a_read_only_skills_folder_holds_up_nothing_else(machine, ada):
    (skills := Path(ada.pw_dir, ".claude/skills")).mkdir()

    done = machine.run("dream", "run", "ada")

    assert done.returncode == 4 and "Permission denied" in done.stderr
    statuses = {row["id"]: row["status"] for row in machine.run("candidates", "ada").items}
    assert statuses == {"c-skill": "pending", "c-memory": "composed"}
    succeeds(machine, "curate", "reject", "ada", "c-skill")
    machine.give(ada)
    succeeds(machine, "dream", "run", "ada")
    assert list(skills.iterdir()) == []
