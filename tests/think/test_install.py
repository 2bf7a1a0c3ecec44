"""Which hooks `apply` installs. Old runtimes are scripts that print what the real ones do."""

import json

import pytest
import yaml

THEIRS = {"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "echo hi"}]}]}}
USUAL = {"SessionStart", "UserPromptSubmit", "Stop", "SessionEnd"}


def apply(box, runtime, printed, **fields):
    program = box.write("bin/runtime", f"#!/bin/sh\necho '{printed}'\n")
    program.chmod(0o755)
    entry = {"runtime": runtime, "runtime_command": str(program), "dream_schedule": "off"}
    box.write(".config/agentctl/self.yaml", json.dumps(entry | {"skill_model": "small"} | fields))
    done = box.run("apply", "self")
    assert done.returncode == 0, done.stderr
    return done.json()


def events(hooks):
    return {event for event, entries in hooks.items() if "think/hook.py" in str(entries)}


@pytest.mark.parametrize(
    ("printed", "expected"),
    [
        ("2.1.81 (Claude Code)", {*USUAL, "PostToolUseFailure"}),
        ("2.0.0 (Claude Code)", USUAL),
        ("1.0.40 (Claude Code)", set()),
        ("node 22.1.0 is too old", set()),
    ],
)
def test_claude_gets_only_the_events_of_its_version(box, printed, expected):
    outcome = apply(box, "claude", printed, think_auto=True)
    assert events(json.loads((box.home / ".claude/settings.json").read_text())["hooks"]) == expected
    codes = [warning["code"] for warning in outcome["warnings"]]
    assert codes == ([] if len(expected) == 5 else ["unknown_hook_events"])


def test_hermes_gets_only_the_events_that_it_lists_and_is_asked_to_approve_them(box):
    printed = "Valid events: on_session_end, post_llm_call, pre_llm_call"
    outcome = apply(box, "hermes", printed, think_auto=True)
    hooks = yaml.safe_load((box.home / ".hermes/config.yaml").read_text())["hooks"]
    assert events(hooks) == {"pre_llm_call", "on_session_end"}
    unknown, untrusted = (warning["message"] for warning in outcome["warnings"])
    assert "on_session_finalize" in unknown and "pre_llm_call" in untrusted


@pytest.mark.parametrize("runtime", ["claude", "pi", "hermes"])
def test_they_are_off_by_default_go_in_once_and_come_out_again(box, runtime):
    def files():
        found = (it for it in box.home.rglob("*") if it.is_file() and it.name != "self.yaml")
        return {path: path.read_text() for path in found}

    printed = "2.1.358 (Claude Code) Valid events: pre_llm_call, on_session_end"
    box.write(".claude/settings.json", json.dumps(THEIRS))
    box.env["DREAM_AUTO_ENABLED"] = "true"
    apply(box, runtime, printed)
    without = files()
    assert "think/hook.py" not in str(without)
    apply(box, runtime, printed, think_auto=True)
    assert "think/hook.py" in str(files()) and "echo hi" in str(files())
    assert apply(box, runtime, printed, think_auto=True)["changes"] == []
    apply(box, runtime, printed)
    assert files() == without
