"""What 0.2.0 stored that 0.1.0 could not still opens. Fix the product, never the sample."""

import json

import pytest
import time_machine

from agentctl.store.journal.reviews import backlog_log
from agentctl.store.journal.skill_states import project_day_log
from agentctl.store.journal.verdicts import trial_log
from tests.stored.other_homes import BRIEF, EDIT, HOUSE_RULES, sandbox_in
from tests.stored.samples import STORED, restore
from tests.stored.test_releases import RELEASES, by, entries, items, run
from tests.support.sandbox import FIXTURES

[THAT_NIGHT] = (it.that_night for it in RELEASES if it.name == "0.2.0")


@pytest.fixture
def first(box):
    return restore(STORED / "0.2.0", box)


@pytest.fixture
def claude(first):
    return sandbox_in(first, "claude")


@pytest.fixture
def copilot(first):
    return sandbox_in(first, "copilot")


def test_job_runs_usage_and_the_log_of_changes(first, claude):
    (first.home / ".claude/projects/-srv-app/paid.jsonl").unlink()
    [used] = items(first, "usage", "self", "--since", "2026-01-01")
    runs = [items(it, "jobs", "self", "--since", "2026-01-01")[0] for it in (first, claude)]
    changes = items(first, "audit", "--kind", "change")

    assert (used["input_tokens"], used["output_tokens"]) == (10, 20)
    assert [(it["status"], it["exit"]) for it in runs] == [("ok", 0), ("failed", 7)]
    assert "No credit." in runs[1]["error"]
    assert by("verb", changes, "person", "agents")["agents.remove"] == ("root", ["grace"])


def test_the_newer_keys_of_an_entry_and_its_history(claude):
    settings = run(claude, "agents", "get", "self")["settings"]

    assert settings["permissions"] == {"deny": ["Bash(rm *)"]}
    assert settings["prices"] == {"house-4": {"input": 2, "output": 8}}
    assert (settings["exclude_projects"], settings["dream_after_failures"]) == (["/srv/legal"], 3)
    assert "crons" not in run(claude, "agents", "rollback", "self")["settings"]


def test_rules_hooks_the_server_and_its_skill_are_taken_out(claude):
    run(claude, "apply", "self", "--remove")

    settings = json.loads((claude.home / ".claude/settings.json").read_text())
    assert settings == {"permissions": {"allow": ["Read"]}}
    assert not (claude.home / ".claude.json").exists()
    assert not (claude.home / ".claude/skills/agentctl-dream").exists()


def test_a_persons_skill_is_rolled_back_and_their_instructions_are_adopted(claude):
    skill = claude.home / ".claude/skills/write-brief/SKILL.md"
    instructions = claude.home / ".claude/CLAUDE.md"
    adopted, staged = entries(trial_log(claude.home))
    assert EDIT in skill.read_text() and instructions.read_text() == HOUSE_RULES

    run(claude, "curate", "rollback", "self", "write-brief")
    run(claude, "curate", "adopt", "self", staged.candidate)

    assert skill.read_bytes() == BRIEF.encode()
    assert instructions.read_text().startswith(HOUSE_RULES) and EDIT in instructions.read_text()
    assert (adopted.path, adopted.drafted, adopted.scores.drafted) == (
        "~/.claude/skills/write-brief/SKILL.md",
        20,
        10,
    )


def test_drafted_tasks_imported_and_exported(claude):
    imported = items(claude, "dream", "tasks", "self")
    run(claude, "dream", "tasks", "self", "--forget")
    run(claude, "dream", "tasks", "self", "--import", claude.root / "tasks.jsonl", "--reviewed")

    for tasks in (imported, items(claude, "dream", "tasks", "self")):
        assert [(it["skill"], it["drafted"]) for it in tasks] == [("write-brief", True)] * 20


def test_a_projects_lessons_and_the_words_against_one(claude):
    with time_machine.travel(THAT_NIGHT):
        [status] = claude.items("status")
    lessons = by("name", items(claude, "lessons", "self"), "scope", "project")

    assert lessons == dict.fromkeys(("add-migration", "indent"), ("project", "/srv/app"))
    assert [(it["name"], it["candidate"]) for it in status["contradicted"]] == [
        ("indent", "c-spaces")
    ]
    assert {it.project for it in entries(project_day_log(claude.home))} == {"/srv/app"}


def test_what_started_a_night_or_a_run_and_what_was_left_to_read(claude):
    last, early, *_ = items(claude, "dream", "log", "self")
    [thinking] = items(claude, "think", "list", "self")

    assert early["trigger"] == "failures" and early["why"].startswith("3 tool calls")
    assert (last["trigger"], last["turns_read"], last["turns_left"]) == (None, 10, 15)
    assert len(entries(backlog_log(claude.home))[-1].failed) == 1
    assert (thinking["trigger"], thinking["forced"], thinking["status"]) == (
        "command",
        True,
        "done",
    )


def test_copilots_job_runs_and_its_lessons_and_set_up_are_taken_out(copilot):
    def files(home):
        found = filter(lambda it: it.is_file(), (home / ".copilot").rglob("*"))
        return {str(it.relative_to(home)): it.read_text().strip() for it in found}

    copilot.write("runtime", '#!/bin/sh\necho "$@"\n').chmod(0o755)
    assert "--deny-tool=shell(rm:*)" in run(copilot, "cron", "run", "triage")["output"]

    for lesson in ("add-migration", "append-only"):
        run(copilot, "curate", "rollback", "self", lesson)
    run(copilot, "apply", "self", "--remove")

    theirs = {".copilot/settings.json": '// Mine\n{"model": "theirs"}'}
    assert files(copilot.home) == files(FIXTURES / "copilot") | theirs
