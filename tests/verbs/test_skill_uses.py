"""What counts as a use of a skill."""

import json

import pytest

from tests.support.transcripts import (
    FORK,
    ago,
    call,
    line,
    pi_entry,
    reply,
    result,
    user,
    write_claude,
    write_pi,
)


@pytest.fixture
def skill(box):
    return box.write(".claude/skills/tidy/SKILL.md", "---\nname: tidy\ndescription: Tidy.\n---\n")


def uses(box):
    return box.items("skills", usage=True)[0]["uses"]


def test_real_sessions_show_calls_commands_and_reads_but_not_listings(sample):
    rows = sample.items("skills", usage=True)

    assert {(row["runtime"], row["name"]): row["uses"] for row in rows} == {
        ("claude", "db-migrate"): 1,
        ("claude", "release-notes"): 2,
        ("claude", "rotate-logs"): 0,
        ("pi", "db-migrate"): 1,
        ("pi", "release-notes"): 1,
        ("pi", "rotate-logs"): 0,
    }
    assert all((row["last_used"] is None) == (row["uses"] == 0) for row in rows)


def test_a_call_that_a_fork_copied_is_one_use(box, skill):
    records = call("t", "Skill", {"skill": "tidy"}), result("t", "Launching skill: tidy")
    write_claude(box, *records)
    write_claude(box, *records, session=FORK)

    (row,) = box.items("skills", usage=True)

    assert (row["uses"], row["last_used"]) == (1, records[0]["timestamp"])


@pytest.mark.parametrize(
    ("tool", "arguments", "expected"),
    [
        ("Read", {"file_path": "{skill}"}, 1),
        ("Bash", {"command": "cd / && cat ~/.claude/skills/tidy/SKILL.md | head"}, 1),
        ("Bash", {"command": "if true; then cat {skill}; fi"}, 1),
        ("Read", {"file_path": "/a" * 3000 + "/.claude/skills/tidy/SKILL.md"}, 0),
        ("Bash", {"command": "grep -r tidy {skill}"}, 0),
        ("Bash", {"command": "cat > {skill} <<EOF"}, 0),
        ("Bash", {"command": "sed -i s/a/b/ {skill}"}, 0),
        ("Write", {"file_path": "{skill}"}, 0),
        ("Read", {"file_path": "/srv/app/.claude/skills/tidy/SKILL.md"}, 0),
        ("Read", {"file_path": "/srv/vendor/tidy/SKILL.md"}, 0),
        ("Skill", {"skill": "plugin:tidy"}, 0),
    ],
)
def test_only_reading_this_skills_own_file_is_a_use(box, skill, tool, arguments, expected):
    arguments = {key: value.format(skill=skill) for key, value in arguments.items()}
    write_claude(box, call("t", tool, arguments), result("t", "ok"))

    assert uses(box) == expected


def test_a_failed_call_or_a_mention_is_no_use(box, skill):
    typed = "<command-name>/tidy</command-name>"
    write_claude(
        box,
        call("t", "Skill", {"skill": "tidy"}),
        result("t", "Unknown skill: tidy", True),
        reply(typed),
        result("u", typed),
        user(f"what does {typed} mean? See {skill}"),
    )

    assert uses(box) == 0


@pytest.fixture
def script(box, skill):
    return box.write(skill.parent / "scripts/run.py", "print()")


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("DIR/scripts/run.py --all", 1),
        ("python3 -u ~/.claude/skills/tidy/scripts/run.py", 1),
        ('uv run --with rich "${HOME}/.claude/skills/tidy/scripts/run.py"', 1),
        ('export D=DIR; X=1 timeout 5 python "$D/scripts/run.py"', 1),
        ('"${CLAUDE_ROOT:-$HOME/.claude}/skills/tidy/scripts/run.py"', 1),
        ("python $CLAUDE_ROOT/skills/tidy/scripts/run.py", 1),
        ("# it's tidy\ncd ~/.claude/skills && cd tidy/scripts\npython run.py", 1),
        ("cd DIR && python -m scripts.run", 1),
        ("cd DIR && cat SKILL.md", 1),
        ("bash -lc 'cd DIR && ./scripts/run.py'", 1),
        ('echo "$(DIR/scripts/run.py)"', 1),
        ("(cd DIR && ls); ./scripts/run.py", 0),
        ("cd DIR && git status && ls scripts/ && python -m pytest", 0),
        ("grep -r tidy DIR/scripts/run.py; chmod +x DIR/scripts/run.py", 0),
        ("cat DIR/scripts/run.py; bash -n DIR/scripts/run.py", 0),
        ("python lint.py DIR/scripts/run.py", 0),
        ("cat > notes <<'EOF'\nDIR/scripts/run.py\nEOF", 0),
        ("cd DIR && cat > SKILL.md", 0),
        ("python .claude/skills/tidy/scripts/run.py", 0),
        ("DIR-up/scripts/run.py", 0),
    ],
)
def test_running_a_script_is_a_use_and_handling_it_is_not(box, skill, script, command, expected):
    command = command.replace("DIR", str(skill.parent))
    write_claude(box, call("t", "Bash", {"command": command}), result("t", "ok"))

    assert uses(box) == expected


def test_a_script_that_fails_has_run_unless_it_was_refused_or_is_missing(box, script):
    refusal = "The user doesn't want to proceed with this tool use."
    write_claude(
        box,
        call("a", "Bash", {"command": "./run.py"}, cwd=str(script.parent)),
        result("a", "Exit code 1", True),
        call("b", "Bash", {"command": str(script)}),
        result("b", refusal, True),
        call("c", "Bash", {"command": f"{script}x"}),
        result("c", "Exit code 127", True),
    )

    assert uses(box) == 1


def test_a_script_counts_in_pi_and_codex(box):
    box.write(".agents/skills/tidy/SKILL.md", "---\nname: tidy\ndescription: Tidy.\n---\n")
    folder = box.home / ".agents/skills/tidy"
    ran = {"type": "toolCall", "id": "t", "name": "bash", "arguments": {"command": f"{folder}/go"}}
    write_pi(box, pi_entry("assistant", [ran]), pi_entry("toolResult", "ok", toolCallId="t"))
    arguments = json.dumps({"cmd": "sh go.sh", "workdir": str(folder)})
    items = [
        {"type": "function_call", "name": "exec_command", "call_id": "t", "arguments": arguments},
        {"type": "function_call_output", "call_id": "t", "output": "ok"},
    ]
    records = [("session_meta", {"id": "s", "cwd": "/w"}), *(("response_item", it) for it in items)]
    lines = (line({"timestamp": ago(), "type": kind, "payload": it}) for kind, it in records)
    box.write(".codex/sessions/2026/01/01/rollout-2026-01-01T00-00-00-s.jsonl", b"".join(lines))

    rows = box.items("skills", usage=True)

    assert {row["runtime"]: row["uses"] for row in rows} == {"pi": 1, "codex": 1}


def test_a_subagents_preloading_is_a_use(box, skill):
    loaded = "<command-message>tidy</command-message>\n<command-name>tidy</command-name>"
    write_claude(box, user(loaded, isSidechain=True, isMeta=True))

    assert uses(box) == 1


def test_a_bare_name_means_a_plugins_skill_unless_another_has_it(box, skill):
    for name in ("tidy", "sweep"):
        box.write(f"kit/skills/{name}/SKILL.md", "---\ndescription: Does.\n---\n")
    installed = {"plugins": {"kit@m": [{"installPath": str(box.home / "kit")}]}}
    box.write(".claude/plugins/installed_plugins.json", json.dumps(installed))
    box.write(".claude/settings.json", '{"enabledPlugins": {"kit@m": true}}')
    calls = ((call(it, "Skill", {"skill": it}), result(it, "ok")) for it in ("tidy", "sweep"))
    write_claude(box, *(record for pair in calls for record in pair))

    rows = box.items("skills", usage=True)

    assert {row["name"]: row["uses"] for row in rows} == {"tidy": 1, "kit:tidy": 0, "kit:sweep": 1}


@pytest.mark.parametrize(
    ("root", "path", "text"),
    [
        (".hermes", ".hermes/cron/jobs.json", '{"jobs": [{"name": "j", "skills": ["ops/tidy"]}]}'),
        (".hermes", ".hermes/cron/jobs.json", '\ufeff[{"id": "j", "skill": "tidy", "x": "idle"}]'),
        (".codex", ".codex/automations/a/automation.toml", 'name = "j"\nprompt = "Go.\\n$tidy"'),
        (".claude", ".claude/scheduled-tasks/j/SKILL.md", "Run /tidy, not idle-time."),
        (".claude", "a/.claude/scheduled_tasks.json", '{"tasks":[{"id":"j","prompt":"/tidy"}]}'),
    ],
)
def test_a_job_of_the_runtimes_scheduler_is_listed(box, root, path, text):
    for name in ("tidy", "idle"):
        box.write(f"{root}/skills/{name}/SKILL.md", f"---\nname: {name}\ndescription: Do.\n---\n")
    write_claude(box, user("Hello.", cwd=str(box.home / "a")))
    box.write(path, text)

    rows = box.items("skills", usage=True)

    assert {row["name"]: row.get("jobs") for row in rows} == {"tidy": ["j"], "idle": None}
