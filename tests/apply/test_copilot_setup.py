"""Copilot beside other runtimes, and the rules that it can and cannot take."""

import json

import pytest

from agentctl.learn.review.history import history_since
from tests.runtimes.test_conformance import declare
from tests.support.dreaming import files_of
from tests.support.learning import learner_of
from tests.support.sandbox import FIXTURES

JOB = {"name": "triage", "schedule": "@yearly", "prompt": "Triage."}
HOOK = ".copilot/hooks/agentctl-turn-review.json"
BY_HAND = '{"mcpServers": {"agentctl": {"command": "agentctl", "args": ["mcp"]}}}'


@pytest.fixture
def home(box):
    box.write(".claude/projects/-srv/a.jsonl", "")
    return box.with_home(FIXTURES / "copilot")


def said(done, kind="warnings"):
    return {it["code"]: it["message"] for it in done.json()[kind]}


@pytest.mark.parametrize(
    ("entry", "files", "why"),
    [
        ({"model": "opus"}, {}, "`model`"),
        ({"crons": [JOB]}, {}, "`crons`"),
        ({"skill_model": "haiku"}, {}, "`skill_model`"),
        ({"mcp": True}, {"mcp-config.json": BY_HAND}, "that apply did not add"),
        ({}, {"settings.json": "{"}, "not valid"),
    ],
)
def test_what_applied_while_copilot_was_only_read_still_applies(home, entry, files, why):
    home.write(".config/agentctl/self.yaml", json.dumps(entry))
    for name, text in files.items():
        home.write(f".copilot/{name}", text)
    before = files_of(home.home / ".copilot")

    done = home.run("apply", "self")

    assert done.returncode == 0 and why in said(done)["runtime_left_alone"]
    assert "unused_runtime" not in said(done)
    assert "hook.py" in (home.home / ".claude/settings.json").read_text()
    assert files_of(home.home / ".copilot") == before


def test_an_upgrade_calls_copilot_only_once_apply_has_set_it_up(box):
    def reviewed():
        return {it.runtime for it in history_since(learner_of(box), "", 60).transcripts}

    box.write(".claude/projects/-srv/a.jsonl", "")
    box.run("apply", "self").check_returncode()
    box.with_home(FIXTURES / "copilot").write(".copilot/settings.json", "// Mine\n{}\n")

    rows = box.run("doctor", "self").items
    assert [it["result"] for it in rows if it["check"] == "drift"] == ["ok"]
    assert [it["result"] for it in rows if "left copilot alone" in it["message"]] == ["warn"]
    assert "copilot" not in reviewed()

    box.run("apply", "self").check_returncode()

    assert (box.home / HOOK).exists() and "copilot" in reviewed()
    rows = box.run("doctor", "self").items
    assert {it["result"] for it in rows if it["check"] in ("drift", "hook")} == {"ok"}


def test_rules_become_the_arguments_of_a_job_or_say_why_not(box):
    allow = {
        "Bash(git push *)": "shell(git push:*)",
        "Bash(make:*)": "shell(make:*)",
        "Edit": "write",
        "mcp__docs": "docs",
        "mcp__wiki__get": "wiki(get)",
        "url(https://*.a.test)": "url(https://*.a.test)",
    }
    unkept = ["Bash(make)", "Bash(make all *)", "Bash(a * b *)", "shell(a (b))", "mcp__shell"]
    rules = {"allow": [*allow, *unkept], "deny": ["Bash(make clean *)", "Read(.env)"]}
    declare(box, runtime="copilot", crons=[JOB], permissions=rules)

    done = box.run("apply", "self")

    [job] = json.loads((box.home / ".config/agentctl/jobs.json").read_text())["jobs"]
    allowed = [f"--allow-tool={it}" for it in allow.values()]
    assert job["rules"] == [*allowed, "--deny-tool=shell(make clean:*)"]
    warned = [it["message"] for it in done.json()["warnings"] if it["code"] == "allow_not_kept"]
    assert [it.split("`")[1] for it in warned] == unkept
    assert "`Read(.env)`" in said(done, "errors")["deny_not_enforced"]


def test_with_no_job_a_deny_is_said_not_to_hold(box):
    declare(box, runtime="copilot", mcp=True, permissions={"deny": ["Bash(git push *)"]})

    done = box.run("apply", "self")

    assert "the entry has none" in said(done, "errors")["deny_not_enforced"]
    assert not {"mcp_not_allowed", "deny_is_narrower"} & said(done).keys()
