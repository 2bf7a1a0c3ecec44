"""Sessions that Copilot CLI wrote, and the files that it was seen to load."""

import pytest

from tests.runtimes.test_codex import found
from tests.runtimes.test_read_only import write_copilot
from tests.support.sandbox import FIXTURES


def ran(tool, **ending):
    start = {"toolCallId": "c", "toolName": tool, "arguments": {"command": "make"}}
    return [
        ("tool.execution_start", start),
        ("tool.execution_complete", {"toolCallId": "c", "success": True, **ending}),
    ]


@pytest.mark.parametrize("version", ["1.0.78", "1.0.102"])
def test_a_failure_a_rule_and_a_subagents_prompt(box, version):
    box.with_home(FIXTURES / "versions" / f"copilot-{version}")
    assert found(box, r"^(no flour|fine)\n<", "is_error") == [True, False]
    assert [(it["subject"], it["cause"]) for it in box.items("sessions.perms")] == [("rm", "rule")]
    assert found(box, "Never touch", "role", role=["user", "system"]) == ["system"]


def test_a_typed_answer_and_a_typed_command_are_the_persons(box):
    box.with_home(FIXTURES / "versions/copilot-1.0.102")
    assert found(box, "pear|flour", "role", "text", "is_error", session="4ff53ead") == [
        ("user", "No, always use the pear branch.", False),
        ("user", "echo no flour; exit 3", False),
        ("tool", "no flour", True),
    ]


@pytest.mark.parametrize(
    ("printed", "is_error"),
    [
        ("pear\n<exited with exit code 1>", True),
        ("pear\n<exited with exit code 0>\n", False),
        ("pear\n<detached command with shellId: a completed with exit code -1>", True),
        ("pear\n<exited with exit code 1>\n<exited with exit code 0>", False),
        ("User responded: pear", False),
    ],
)
def test_only_a_commands_last_line_is_its_status(box, printed, is_error):
    write_copilot(box, "a", *ran("bash", result={"content": printed}))
    assert found(box, "pear", "role", "is_error") == [("tool", is_error)]


def test_a_session_has_its_name_or_summary_or_else_its_prompt(box):
    box.with_home(FIXTURES / "versions/copilot-1.0.102")
    for session, workspace in (("a", "summary: |\r\n  Pear\r\n  work\r\n"), ("b", "name: [")):
        path = write_copilot(box, session, ("user.message", {"content": "Hello"}))
        box.write(path.with_name("workspace.yaml"), workspace)
    titles = {row["title"] for row in box.items("sessions.list")}
    assert titles == {"pear: rollout", "Bake the bread", "Pear work", "Hello"}


def test_a_refusal_with_two_records_counts_once(box):
    start, end = ran("bash", success=False, error={"code": "denied", "message": "Denied"})
    kind = "denied-no-approval-rule-and-could-not-request-from-user"
    asked = ("permission.requested", {"requestId": "r", "permissionRequest": {"toolCallId": "c"}})
    decided = ("permission.completed", {"requestId": "r", "result": {"kind": kind}})
    write_copilot(box, "a", start, asked, decided, end)
    assert [(it["cause"], it["count"]) for it in box.items("sessions.perms")] == [("unattended", 1)]


def test_skills_and_instructions_are_those_that_it_loads(box):
    box.write(".config/agentctl/self.yaml", "runtime: copilot\n")
    box.write(".copilot/settings.json", '{"disabledSkills": ["off"]}')
    project = box.workspace
    skills = [".copilot/skills/a", ".agents/skills/group/b", project / ".claude/skills/c"]
    skills += [project / ".agents/skills/d", project / ".github/skills/e"]
    for folder in [*skills, ".claude/skills/unseen", ".copilot/skills/off"]:
        box.write(f"{folder}/SKILL.md", "---\ndescription: Use it.\n---\n")
    loaded = [".copilot/instructions/a.instructions.md", project / ".claude/rules/b.md"]
    loaded += [project / name for name in ("AGENTS.md", "CLAUDE.md", "GEMINI.md")]
    for path in loaded:
        box.write(path, "loaded")
    for path in (".claude/CLAUDE.md", project / ".github/instructions/README.md"):
        box.write(path, "unseen")

    def of_copilot(verb, field):
        return sorted(row[field] for row in box.run(verb, "self").items)

    assert of_copilot("skills", "name") == list("abcde")
    assert of_copilot("mem", "body") == ["loaded"] * len(loaded)


@pytest.mark.parametrize(
    ("told", "lane"),
    [
        ("You are running in non-interactive mode and have no way", "headless"),
        ("You are an interactive tool that helps users", "interactive"),
        ("You review pull requests.", "unknown"),
    ],
)
def test_the_first_system_prompt_gives_the_lane(box, told, lane):
    write_copilot(
        box,
        "a",
        ("user.message", {"content": "Hello"}),
        ("system.message", {"content": f"You are the GitHub Copilot CLI. {told}"}),
        ("assistant.message", {"content": "Hello"}),
        ("system.message", {"content": "You are an interactive tool"}),
    )
    assert [it["lane"] for it in box.items("sessions.list")] == [lane]
    assert [it["lane"] for it in box.items("sessions.grep", pattern="Hello")] == [lane] * 2
