"""Copilot beside other runtimes, and the rules that it can and cannot take."""

import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from msgspec.structs import replace

from agentctl.core.files import MIB
from agentctl.learn.review.history import history_since
from agentctl.runtimes import RUNTIMES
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


def write_session(box, name, *on_own_provider, said="Hello"):
    records = []
    for is_byok in on_own_provider:
        records.append({"type": "user.message", "data": {"content": said}})
        records.append({"type": "session.usage_record", "data": {"usage": {"isByok": is_byok}}})
    lines = "".join(json.dumps(it, separators=(",", ":")) + "\n" for it in records)
    return box.write(f".copilot/session-state/{name}/events.jsonl", lines)


def obstacle(box, model=None, **env):
    home = replace(learner_of(box).home, env=env)
    found = RUNTIMES["copilot"].access.against_server(home, model)
    return found and found.message


def test_any_reply_of_an_own_provider_keeps_calls_from_github_until_that_is_permitted(box):
    os.utime(write_session(box, "old", False, said='{"isByok":true}'), (0, 0))
    for number in range(25):
        write_session(box, f"newer{number}", False)
    assert obstacle(box) is None

    os.utime(write_session(box, "old", False, True, False, said="x" * 3 * MIB), (0, 0))
    box.write(".copilot/providers.json", '{"models": [{"provider": "lab", "id": "m"}]}')

    assert "its session old used your own provider" in obstacle(box)
    assert obstacle(box, "gpt-5", COPILOT_MODEL="lab/m")
    assert obstacle(box, COPILOT_GITHUB_TOKEN="made-up", AGENTCTL_COPILOT_TO_GITHUB="0")
    assert obstacle(box, "lab/m") is None
    assert obstacle(box, COPILOT_PROVIDER_BASE_URL="http://127.0.0.1") is None
    declare(box, runtime="copilot")
    assert "would go to GitHub" in said(box.run("apply", "self"))["no_login"]

    env_file = box.write("keys", "AGENTCTL_COPILOT_TO_GITHUB=1\nGH_TOKEN=made-up\n")
    env_file.chmod(0o600)
    declare(box, runtime="copilot", env_file=str(env_file))
    assert "no_login" not in said(box.run("apply", "self"))


def test_a_call_clears_the_login_that_a_killed_one_left_but_not_that_of_a_running_one(box):
    box.write(".copilot/config.json", '{"copilotTokens": {"ada": "made-up"}}')
    home = learner_of(box).home
    running, later = (RUNTIMES["copilot"].calls.invocation(home, None) for _ in range(2))
    folder = Path(running.env["COPILOT_HOME"])

    def call():
        with later.around:
            pass

    with running.around, ThreadPoolExecutor() as thread:
        shutil.copytree(folder, folder.with_name("killed"))
        thread.submit(call).result()
        assert list(folder.parent.glob("*/config.json")) == [folder / "config.json"]
        assert (folder / "config.json").stat().st_mode & 0o077 == 0
    assert list(folder.parent.iterdir()) == []


def test_files_as_a_windows_editor_saves_them_are_edited_in_place_and_put_back(box):
    texts = {
        "settings.json": '// Mine\n{\n  "model": "big", // why\n  "beep": true,\n}\n',
        "mcp-config.json": '/* Mine */\n{\n\t"mcpServers": {\n\t\t"x": {"command": "x"},\n\t}\n}',
        "copilot-instructions.md": "# Mine\nBe terse",
    }
    saved = {name: text.replace("\n", "\r\n").encode("utf-8-sig") for name, text in texts.items()}
    paths = {name: box.write(f".copilot/{name}", content) for name, content in saved.items()}
    declare(box, runtime="copilot", model="small", mcp=True)

    box.run("apply", "self").check_returncode()

    assert paths["settings.json"].read_bytes() == saved["settings.json"].replace(b"big", b"small")
    assert b'\r\n\t\t"agentctl": {' in paths["mcp-config.json"].read_bytes()
    box.run("apply", "self", "--remove").check_returncode()
    assert {name: path.read_bytes() for name, path in paths.items()} == saved
