"""Each test breaks one thing. Those that need cron or other users are in tests/system."""

import json
import os
import pwd
import re
import subprocess
import sys

import pytest

from agentctl.apply import crontab
from agentctl.core.errors import AgentctlError
from agentctl.health.live_call import try_each
from agentctl.store.places import state_dir
from tests.support.dreaming import files_of
from tests.support.history import Past, backdate
from tests.support.learning import ScriptedModel, learner_of
from tests.support.runtimes import PI_MODEL
from tests.support.sandbox import COMMAND
from tests.support.transcripts import PROJECT, SESSION

SETTINGS = ".claude/settings.json"


@pytest.fixture
def home(box):
    """Applied, with nothing wrong. A scratch home has no crontab, so its hook starts nights."""
    box.write(".local/bin/claude", "#!/bin/sh\ntouch ~/started\n").chmod(0o755)
    box.write(SETTINGS, '{"env": {"ANTHROPIC_API_KEY": "made-up"}}')
    box.env["PATH"] = f"{COMMAND.parent}:/usr/bin:/bin"
    box.run("apply", "self")
    return box


def amiss(box):
    """By check. Whatever is amiss must name a command."""
    rows = [row for row in box.items("doctor") if row["result"] in ("fail", "warn")]
    assert all(re.search("`.+`", row["fix"]) for row in rows)
    return {row["check"]: row for row in rows if "HOME is" not in row["message"]}


def results(box):
    return {check: row["result"] for check, row in amiss(box).items()}


def run_the_fix(box, check):
    """Run the fix's commands as they are printed."""
    for command in re.findall("`(.+?)`", amiss(box)[check]["fix"]):
        subprocess.run(command, shell=True, env=box.env, capture_output=True)


def change_settings(box, path=SETTINGS, **values):
    box.write(path, json.dumps(json.loads((box.home / path).read_text()) | values))


def skill(box, name, description, folder=".claude"):
    text = f"---\nname: {name}\ndescription: {description}\n---\nSteps"
    box.write(f"{folder}/skills/{name}/SKILL.md", text)


def test_a_sound_home_passes_and_nothing_is_written_or_started(home):
    before = files_of(home.root)
    passed = {row["check"] for row in home.run("doctor").items if row["result"] == "ok"}
    assert passed == {
        *("drift", "hook", "runtime", "login", "scheduler"),
        *("loop", "retention", "skills", "journal"),
    }
    assert files_of(home.root) == before


def test_a_home_that_was_never_applied_fails_with_status_5(sample):
    done = sample.run("doctor", "-o", "table")
    assert done.returncode == 5
    assert "learning is off\n  fix: run `agentctl apply self`" in done.stdout


def test_an_empty_home_is_told_to_name_a_runtime(box):
    assert "`agentctl agents set self runtime NAME`" in amiss(box)["drift"]["fix"]


def test_a_removed_hook(home):
    change_settings(home, hooks={})
    assert results(home) == {"hook": "fail", "drift": "fail"}
    run_the_fix(home, "hook")
    assert results(home) == {}


def test_a_removed_extension(home):
    home.write(".pi/agent/auth.json", "{}")
    home.run("apply", "self")
    (home.home / ".pi/agent/extensions/agentctl-turn-review.ts").unlink()
    assert "the hook of pi is missing" in amiss(home)["hook"]["message"]


def test_hooks_that_are_switched_off(home):
    change_settings(home, disableAllHooks=True)
    assert results(home) == {"hook": "fail"}


def test_a_hook_that_is_there_and_does_not_fire(home):
    past = Past(home.home)
    record = state_dir(home.home) / "applied.json"
    past.write(record, record.read_bytes(), days=3)
    past.turns(1, count=3)
    assert "3 turns unreviewed" in amiss(home)["hook"]["message"]


def test_a_hook_that_hermes_has_not_approved(box):
    box.write(".hermes/config.yaml", "{}")
    box.run("apply", "self")
    assert "start `hermes`" in amiss(box)["hook"]["fix"]


def test_only_jobs_need_cron(home, monkeypatch):
    monkeypatch.setenv("PATH", "/nonexistent")
    assert "scheduler" not in amiss(home)
    home.run("agents", "set", "self", "runtime", "claude")
    home.run("agents", "set", "self", "crons.sweep", '{schedule: "0 6 * * *", prompt: Sweep}')
    assert amiss(home)["scheduler"]["message"] == "cron is not installed"


def test_an_entry_that_changed_since_apply(home):
    home.run("agents", "set", "self", "skill_model", "small-1")
    assert results(home) == {"drift": "fail"}
    run_the_fix(home, "drift")
    assert results(home) == {}


def test_settings_that_cannot_be_parsed_do_not_stop_the_other_checks(home):
    home.write(SETTINGS, '{"model":')
    assert results(home) == {"drift": "fail"}
    assert "journal" in {row["check"] for row in home.items("doctor")}


def test_a_runtime_that_is_gone(home):
    (home.home / ".local/bin/claude").unlink()
    assert "runtime_command" in amiss(home)["runtime"]["fix"]


def test_a_key_that_only_the_shell_has(home):
    change_settings(home, env={})
    home.env["ANTHROPIC_API_KEY"] = "made-up"
    assert results(home) == {}
    home.run("agents", "set", "self", "runtime", "claude")
    home.run("agents", "set", "self", "crons.sweep", '{schedule: "0 6 * * *", prompt: Sweep}')
    home.run("apply", "self")
    assert results(home) == {"login": "fail"}


def test_a_token_that_no_hook_is_given(home):
    change_settings(home, env={})
    home.env["CLAUDE_CODE_OAUTH_TOKEN"] = "made-up"
    assert results(home) == {"login": "fail"}


def test_an_env_file_that_others_can_read(home):
    home.write("keys", "A=b").chmod(0o644)
    home.run("agents", "set", "self", "env_file", "~/keys")
    home.run("apply", "self")
    assert results(home) == {"login": "fail"}
    run_the_fix(home, "login")
    assert results(home) == {}


def applied_model(box):
    """A night has no variable of the shell's."""
    model = ScriptedModel(box)
    box.run("agents", "set", "self", "model_command", box.env.pop("AGENTCTL_MODEL_COMMAND"))
    box.run("apply", "self")
    return model


def test_a_failing_model_is_called_only_when_asked_and_an_answer_clears_it(home):
    model = applied_model(home)
    model.script("review", {"fail": "401 invalid key"}, "{}")
    model.script("compose", {"fail": "401 invalid key"}, "{}")
    for days in (0.002, 0.001):
        Past(home.home).call(days, error="401")
    assert results(home) == {"model": "fail"}
    assert model.calls() == []
    for result in ("fail", "ok"):
        rows = home.run("doctor", "--call-model").items
        assert [row["result"] for row in rows if row["check"] == "model"] == [result] * 2
    assert results(home) == {}


def test_a_model_that_answers_does_not_hide_one_that_is_ignored(box):
    box.write(".config/opencode/opencode.jsonc", "{}")
    box.run("agents", "set", "self", "model", "no-provider")
    model = applied_model(box)
    for task in ("review", "compose"):
        model.script(task, "{}")
    rows = box.run("doctor", "--call-model").items
    assert [row["result"] for row in rows if row["check"] == "model"] == ["fail", "ok", "ok"]


def test_a_transcript_that_cannot_be_read_makes_the_answer_partial(home):
    backdate(state_dir(home.home) / "applied.json", 3)
    (home.home / PROJECT).mkdir(parents=True)
    os.mkfifo(home.home / PROJECT / f"{SESSION}.jsonl")
    done = home.run("doctor")
    assert (done.returncode, SESSION in done.json()["errors"][0]["message"]) == (4, True)


@pytest.mark.parametrize("calls", [75, 400])
def test_a_used_up_budget(home, calls):
    for _ in range(calls):
        Past(home.home).call(0.1, tokens=1)
    assert results(home) == {"loop": "fail"}
    run_the_fix(home, "loop")
    assert results(home) == {}


@pytest.mark.parametrize(
    ("days", "schedule", "result"),
    [(0, "off", "fail"), (1, None, "fail"), (3, None, "warn"), (7, "0 3 * * 0", "fail")],
)
def test_transcripts_that_go_too_soon(home, days, schedule, result):
    change_settings(home, cleanupPeriodDays=days)
    home.env |= {"DREAM_SCHEDULE": schedule} if schedule else {}
    row = amiss(home)["retention"]
    assert (row["result"], "`cleanupPeriodDays`" in row["fix"]) == (result, True)


def test_a_skill_that_the_runtime_drops(home):
    path = home.write(".claude/skills/lower/skill.md", "Steps")
    assert str(path) in amiss(home)["skills"]["fix"]


def test_a_description_that_hermes_cuts(box):
    skill(box, "short", "x" * 60, ".hermes")
    assert "skills" not in amiss(box)
    skill(box, "long", "x" * 61, ".hermes")
    assert amiss(box)["skills"]["message"].endswith("description of long")


def test_the_descriptions_that_the_real_claude_cuts_or_leaves_out(box, runtimes):
    claude = runtimes.in_sandbox(box, "claude")
    for number in range(12):
        skill(box, f"skill-{number}", "word " * 100)
    skill(box, "wordy", "word " * 400)
    claude.prompt("Hello", "--model", "claude-haiku-4-5")
    assert any("had no room" in row["message"] for row in box.items("doctor"))
    change_settings(box, skillListingBudgetFraction=0.05)
    claude.prompt("Hello", "--model", "claude-haiku-4-5")
    [row] = [row for row in box.items("doctor") if row["check"] == "skills"]
    assert row["message"] == "claude's latest session cut the description of wordy"


def test_the_descriptions_that_the_real_codex_cuts(box, runtimes):
    codex = runtimes.in_sandbox(box, "codex")
    skill(box, "brief", '"Use when:  it is short"', ".agents")
    skill(box, "wordy", "word " * 400, ".agents")
    codex.prompt("Hello")
    assert amiss(box)["skills"]["message"] == "codex's latest session cut the description of wordy"


def test_the_descriptions_that_the_real_codex_omits_by_default(box, runtimes, model_server):
    codex = runtimes.in_sandbox(box, "codex")
    config = codex.root / "config.toml"
    config.write_text(config.read_text().replace("omit_skill_descriptions = false", ""))
    skill(box, "brief", "Use when it is short", ".agents")
    codex.prompt("Hello")
    assert "when it is short" not in model_server.requests[-1].text
    assert "omit_skill_descriptions" in amiss(box)["skills"]["fix"]


def test_a_default_model_that_the_real_pi_replaces(box, runtimes, model_server):
    pi = runtimes.in_sandbox(box, "pi")
    pi.prompt("Hello")
    assert "model" not in amiss(box)
    change_settings(box, ".pi/agent/settings.json", defaultModel=f"{PI_MODEL}-typo")
    assert "model" not in amiss(box)
    pi.prompt("Hello")
    assert f"began on {model_server.requests[-1].model!r}" in amiss(box)["model"]["message"]


def test_the_fix_for_torn_lines_clears_the_warning_and_keeps_the_rest(home):
    past, path = Past(home.home), state_dir(home.home) / "journal/diary.jsonl"
    for torn in (b'{"schema":1,"at":"20\xff\n', b'{"schema":1}\n'):
        past.dream(0)
        path.write_bytes(path.read_bytes() + torn)
    assert "agentctl doctor" in home.ask("dream.log")["warnings"][0]["message"]
    assert "at line 2, 4;" in amiss(home)["journal"]["message"]
    run_the_fix(home, "journal")
    log = home.ask("dream.log")
    assert (results(home), log["warnings"], len(log["items"])) == ({}, [], 2)


def test_a_line_that_another_program_got_wrong(home):
    home.write(".cache/agentctl/turn-review-candidates.jsonl", '{"id": "c-1"}\n')
    assert results(home) == {"journal": "warn"}


def test_a_journal_that_cannot_be_written(home):
    state_dir(home.home).chmod(0o500)
    assert results(home) == {"journal": "fail"}
    run_the_fix(home, "journal")
    assert results(home) == {}


def test_with_thinking_on_it_sees_no_drift_and_still_starts_no_runtime(home):
    home.write(".local/bin/claude", "#!/bin/sh\ntouch ~/started; echo '2.1.358 (Claude Code)'")
    home.run("agents", "set", "self", "think_auto", "true")
    home.run("apply", "self")
    (home.home / "started").unlink()
    assert results(home) == {}
    assert not (home.home / "started").exists()


@pytest.fixture
def stand_in_crontab(home, monkeypatch):
    """The scratch home becomes the account's, and the only `crontab` is this script."""
    path = home.write("stand-ins/crontab", "#!/bin/sh\n")
    path.chmod(0o755)
    monkeypatch.setenv("PATH", str(path.parent))
    account = list(pwd.getpwuid(os.geteuid()))
    account[5] = str(home.home)
    monkeypatch.setattr(pwd, "getpwuid", lambda _: pwd.struct_passwd(account))
    return lambda script: path.write_text(f"#!/bin/sh\n{script}\n")


def test_where_cron_refuses_the_user_the_nights_call_is_a_hooks(home, stand_in_crontab):
    stand_in_crontab("echo 'You are not allowed to use this program' >&2; exit 1")
    answer = """[ -n "$ANTHROPIC_API_KEY" ] && echo '{"type": "result", "result": "{}"}'"""
    home.write(".local/bin/claude", f"#!/bin/sh\ncat >/dev/null\n{answer}\n")
    home.env["ANTHROPIC_API_KEY"] = "made-up"
    assert [row.result for row in try_each(learner_of(home))] == ["ok", "ok"]


def test_the_advice_on_a_mac(home, stand_in_crontab, monkeypatch):
    change_settings(home, env={})
    monkeypatch.setattr(sys, "platform", "darwin")
    stand_in_crontab("echo 'crontab: Operation not permitted' >&2; exit 1")

    rows = home.items("doctor")

    [login] = [row for row in rows if row["check"] == "login"]
    assert login["result"] == "warn" and "keychain" in login["message"]
    assert not re.search(r"\bapt\b|systemctl|journalctl", str(rows))
    assert crontab.is_daemon_running(home.home)
    with pytest.raises(AgentctlError) as refused:
        crontab.write(b"")
    assert "Full Disk Access" in refused.value.hint
