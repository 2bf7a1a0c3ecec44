"""`apply self` in a scratch home, where the crontab is left alone."""

import json
import os
import shutil
import subprocess

import pytest

from agentctl.apply.spec import Spec
from agentctl.apply.survey import plan_of
from agentctl.apply.worker import execute
from agentctl.core.errors import AgentctlError
from agentctl.core.home import Home
from agentctl.store.environment import env_path, read_env
from agentctl.store.ledger.roster import Member
from tests.support.stores import fill_opencode
from tests.support.system import wait_for

SETTINGS = ".claude/settings.json"
THEIRS = {
    "model": "opus",
    "env": {"ANTHROPIC_API_KEY": "made-up-key", "NOTE": "météo \ud83c"},
    "hooks": {"Stop": [{"hooks": [{"type": "command", "command": "echo hi"}]}]},
}
JOB = {"name": "triage", "schedule": "0 6 * * *", "prompt": "Look."}


def declare(box, **fields):
    box.write(".config/agentctl/self.yaml", json.dumps(fields))


def apply(box, *options, **more):
    done = box.run("apply", "self", *options, **more)
    assert done.returncode == 0, done.stderr
    return done.json()


def files(box):
    found = (path for path in box.home.rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in found if "lock" not in path.parent.name + path.name}


def settings(box, path=SETTINGS):
    return json.loads((box.home / path).read_text("utf-8-sig"))


def stop_commands(box, path=SETTINGS):
    groups = settings(box, path)["hooks"]["Stop"]
    return [hook["command"] for group in groups for hook in group["hooks"]]


def warned(document):
    return {warning["code"] for warning in document["warnings"]}


def test_with_no_entry_every_runtime_is_set_up_once_and_removal_leaves_no_trace(sample):
    before = files(sample)
    first, second = apply(sample), apply(sample)

    assert "learn/hook.py claude >/dev/null 2>&1 || true" in stop_commands(sample)[-1]
    assert (sample.home / ".pi/agent/extensions/agentctl-turn-review.ts").exists()
    assert read_env(env_path(sample.home))["CLAUDE_SKILL_MODEL"] == "claude-haiku-4-5"
    assert first["changes"]
    assert second["changes"] == []
    apply(sample, "--remove")
    assert files(sample) == before


def test_a_dry_run_and_diff_show_the_real_plan_and_write_nothing(box):
    box.write(SETTINGS, json.dumps(THEIRS))
    declare(box, runtime="claude", model="sonnet", crons=[JOB])
    before = files(box), set(box.root.rglob("*"))
    planned, differs = apply(box, "--dry-run"), box.run("diff", "self")

    assert (files(box), set(box.root.rglob("*"))) == before
    assert differs.returncode == 5
    assert planned["changes"] == differs.json()["changes"] == apply(box)["changes"]
    assert '+model: "sonnet"' in planned["changes"][-1]["diff"]
    assert "made-up-key" not in differs.stdout
    assert box.run("diff", "self").returncode == 0


@pytest.mark.parametrize(
    "layout",
    [
        lambda text: text + "\n",
        lambda text: "\ufeff" + text.replace("\n", "\r\n") + "\r\n",
        lambda text: text.replace("  ", "\t"),
    ],
    ids=["plain", "bom-crlf", "tabs"],
)
def test_other_settings_survive_and_removal_restores_the_bytes(box, layout):
    text = layout(json.dumps(THEIRS, indent=2, ensure_ascii=False))
    path = box.write(SETTINGS, original := text.encode(errors="backslashreplace"))
    for model in ("sonnet", "haiku"):
        declare(box, runtime="claude", model=model)
        apply(box)
        assert [command == "echo hi" for command in stop_commands(box)] == [True, False]
        assert (settings(box)["model"], settings(box)["env"]) == (model, THEIRS["env"])
    apply(box, "--remove")
    assert path.read_bytes() == original


def test_unsetting_the_model_restores_the_earlier_one_unless_someone_chose_another(box):
    box.write(SETTINGS, '{"model": "opus"}')
    declare(box, runtime="claude", model="sonnet")
    apply(box)
    declare(box, runtime="claude")
    apply(box)
    assert settings(box)["model"] == "opus"

    declare(box, runtime="claude", model="sonnet")
    apply(box)
    box.write(SETTINGS, json.dumps(settings(box) | {"model": "mine"}))
    apply(box, "--remove")
    assert settings(box) == {"model": "mine"}


@pytest.mark.parametrize(
    "content", [b'{"model":"x",}', b"[]", b'{"hooks":[]}', b'{"a":1,"a":2}', b'{"a":NaN}', b"\xff"]
)
def test_settings_that_cannot_be_edited_are_an_error_and_nothing_is_written(box, content):
    path = box.write(SETTINGS, content)
    done = box.run("apply", "self")
    assert done.returncode == 1
    assert str(path) in done.json()["errors"][0]["message"]
    assert files(box) == {path: content}


def test_the_hook_is_taken_out_even_when_the_record_is_gone(box):
    box.write(SETTINGS, json.dumps(THEIRS))
    apply(box)
    (box.home / ".local/state/agentctl/applied.json").unlink()
    apply(box, "--remove")
    assert settings(box) == THEIRS


def test_a_link_stays_a_link(box):
    target = box.write("dotfiles/claude.json", "{}")
    (box.home / ".claude").mkdir()
    (box.home / SETTINGS).symlink_to(target)
    apply(box)
    assert (box.home / SETTINGS).is_symlink()
    assert "hook.py" in target.read_text()


def test_a_file_that_changed_since_planning_is_refused(box):
    box.write(SETTINGS, "{}")
    home = Home(agent="self", path=box.home, workspace=box.home, env={})
    plan = plan_of(Spec(member=Member(name="self"), runtimes=["claude"]), home)
    path = box.write(SETTINGS, '{"theme": "dark"}')
    with pytest.raises(AgentctlError, match="changed after the plan"):
        list(execute(plan.changes, box.home))
    assert files(box) == {path: b'{"theme": "dark"}'}


def test_a_change_of_runtime_or_folder_takes_the_old_hook_out(box):
    declare(box, runtime="claude", runtime_home="~/elsewhere", model="sonnet")
    apply(box)
    assert stop_commands(box, "elsewhere/settings.json")
    assert read_env(env_path(box.home))["CLAUDE_CONFIG_DIR"] == str(box.home / "elsewhere")

    declare(box, runtime="pi", model="openrouter/anthropic/small-1:high")
    apply(box)
    assert not (box.home / "elsewhere/settings.json").exists()
    assert settings(box, ".pi/agent/settings.json") == {
        "defaultProvider": "openrouter",
        "defaultModel": "anthropic/small-1",
    }


def test_the_review_model_is_back_filled_for_claude_alone(box):
    for runtime, filled in (("claude", True), ("pi", False)):
        declare(box, runtime=runtime)
        apply(box)
        assert ("skill_model" in (box.home / ".config/agentctl/self.yaml").read_text()) == filled


def test_the_installed_hook_counts_a_turn_whatever_its_paths_hold(box):
    box.env["AGENTCTL_CONFIG_DIR"] = str(box.root / "it's $(here)")
    declare(box, runtime="claude")
    apply(box)
    [command] = stop_commands(box)
    done = subprocess.run(
        command, shell=True, input=b"{}", env={"HOME": box.home}, capture_output=True
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
    wait_for((box.home / ".local/state/agentctl/turns-v1.claude").exists, "the turn to be counted")


def test_a_scratch_home_never_reaches_the_crontab(box):
    spy = box.write("spy/crontab", f"#!/bin/sh\n: > {box.root}/called\n")
    spy.chmod(0o755)
    declare(box, runtime="claude", crons=[JOB])
    assert "no_crontab" in warned(apply(box, env={"PATH": str(spy.parent)}))
    assert not (box.root / "called").exists()


def test_a_runtime_and_its_node_are_found_where_a_version_manager_put_them(box):
    folder = ".nvm/versions/node/v22.19.0/bin"
    pi, node = box.write(f"{folder}/pi", "#!/usr/bin/env node\n"), box.write(f"{folder}/node", "")
    pi.chmod(0o755), node.chmod(0o755)
    declare(box, runtime="pi")
    apply(box, env={"PATH": "/usr/bin:/bin"})
    assert read_env(env_path(box.home))["AGENTCTL_PI_COMMAND"] == f"{node} {pi}"


def test_what_would_fail_under_cron_is_warned_of(box):
    fields = {"runtime": "pi", "crons": [JOB], "env_file": "~/keys", "workspace": "~/work"}
    declare(box, **fields, runtime_command="~/pi", model="small-1")
    keys = box.write("keys", "# None yet.\n")
    keys.chmod(0o644)
    assert warned(apply(box, env={"ANTHROPIC_API_KEY": "only-in-the-shell"})) == {
        *("no_runtime", "no_login", "bad_env_file", "no_workspace", "model_ignored", "no_crontab")
    }

    declare(box, **fields, runtime_command="~/pi", model="anthropic/small-1")
    box.write("pi", "#!/bin/sh\n").chmod(0o755)
    box.write("keys", "export ANTHROPIC_API_KEY=made-up-key\r\n").chmod(0o600)
    os.mkdir(box.home / "work")
    assert warned(apply(box)) == {"no_crontab"}


def test_jobs_need_one_runtime(sample):
    declare(sample, crons=[JOB])
    assert "agents set self runtime" in sample.run("apply", "self").json()["errors"][0]["hint"]


@pytest.mark.parametrize(
    "words", ["", "self -f x", "self --prune", "-f x --remove", "-f x", "self -l a=b", "all", "ada"]
)
def test_a_mistaken_command_is_explained(box, words):
    done = box.run("apply", *words.split())
    assert done.returncode == 2
    assert done.json()["errors"][0]["hint"]


def test_a_runtime_that_is_only_installed_is_left_alone_until_it_is_used(sample):
    unused = [sample.home / name for name in (".hermes", ".codex", ".config/opencode")]
    for folder in unused:
        folder.mkdir(parents=True)
    broken = sample.write(".codex/config.toml", "model = [")

    warnings = apply(sample)["warnings"]

    assert [path for folder in unused for path in folder.iterdir()] == [broken]
    about_them = [it for it in warnings if "hermes" in it["message"].lower()]
    assert [it["code"] for it in about_them] == ["unused_runtime"]
    assert "hermes" not in str(sample.run("doctor", "self").items).replace("hermes deletes no", "")

    broken.unlink()
    fill_opencode(sample)
    assert "slow_start" in warned(apply(sample))
    assert (unused[2] / "plugins/agentctl-turn-review.js").exists()
    (unused[2] / "node_modules").mkdir()
    shutil.rmtree(sample.home / ".claude/projects")
    again = apply(sample)
    assert (again["changes"], "slow_start" in warned(again)) == ([], False)
