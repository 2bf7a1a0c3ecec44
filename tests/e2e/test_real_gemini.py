"""The real Gemini CLI. It takes seconds to start, so two runs answer everything."""

import json
import re
import subprocess

from tests.support.model_server import INPUT_TOKENS, OUTPUT_TOKENS, ToolCall
from tests.support.runtimes import BIN, KEY
from tests.support.system import require
from tests.support.tokens import counts

SETTINGS = {
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "privacy": {"usageStatisticsEnabled": False},
    "general": {"enableAutoUpdate": False},
    "context": {"fileName": "AGENTS.md"},
}
POLICY = """[[rule]]
toolName = "run_shell_command"
commandPrefix = "rm"
decision = "deny"
priority = 500
"""
OPTIONS = ("--model", "gemini-2.5-flash", "--prompt")


def shell(command):
    return ToolCall("run_shell_command", {"command": command})


def add_hooks(box):
    """One adds to the prompt, and one sends the model back to work, once."""
    context = json.dumps({"hookSpecificOutput": {"additionalContext": "It is autumn."}})
    denial = json.dumps({"decision": "deny", "reason": "Name a jar."})
    commands = {
        "SessionStart": f"echo '{context}'",
        "AfterAgent": f"if mkdir {box.root}/once 2>&-; then echo '{denial}'; else echo {{}}; fi",
    }
    hooks = {on: [{"hooks": [{"type": "command", "command": it}]}] for on, it in commands.items()}
    box.write(".gemini/settings.json", json.dumps(SETTINGS | {"hooks": hooks}))


def furnish(box, project):
    """Each file that it may load has a mark of its own."""
    box.write(".gemini/settings.json", json.dumps(SETTINGS))
    box.write(".gemini/policies/mine.toml", POLICY)
    box.write(project.parent / ".git/HEAD", "ref: refs/heads/main\n")
    folders = (box.home / ".gemini", project, project.parent, project.parent.parent)
    notes = [it / name for it in folders for name in ("GEMINI.md", "AGENTS.md", "CLAUDE.md")]
    for number, path in enumerate(notes):
        box.write(path, f"mark-note-{number}")
    owners = (box.home, project, project.parent)
    places = [it / name for it in owners for name in (".gemini", ".agents")]
    for number, place in enumerate(places):
        for name in (f"own-{number}", "ship"):
            text = f"---\nname: {name}\ndescription: mark-{name}-{number}\n---\nSteps.\n"
            box.write(place / "skills" / name / "SKILL.md", text)


def test_a_session_is_read_as_it_ran_and_again_once_it_is_resumed(box, runtimes, model_server):
    require((BIN / "gemini").exists(), "Gemini CLI: run .ci/install-runtimes")
    box.workspace = project = box.workspace / "a project"
    furnish(box, project)
    box.env |= {
        "PATH": f"{BIN}:{box.env['PATH']}",
        "GEMINI_API_KEY": KEY,
        "GOOGLE_GEMINI_BASE_URL": model_server.url,
        "GEMINI_CLI_TRUST_WORKSPACE": "true",
        # It would start itself a second time, with a larger heap.
        "GEMINI_CLI_NO_RELAUNCH": "true",
    }
    report = ToolCall("complete_task", {"result": {"response": "In the shed."}})
    model_server.script(report, when=lambda request: "complete_task" in request.tools)
    model_server.script(
        ["Looking for a quince.", shell("echo no $((6 * 7)) fruit; exit 3"), shell("rm -r build")],
        [ToolCall("activate_skill", {"name": "ship"}), shell("seq 700000 710000")],
        ToolCall("write_file", {"file_path": "NOTES.md", "content": "Ripe.\n"}),
        ToolCall("invoke_agent", {"agent_name": "generalist", "prompt": "Find the ladder."}),
        "The quince is ripe.",
    )

    def hits(text, *fields):
        found = box.items("sessions.grep", pattern=text)
        return [tuple(it[field] for field in fields) for it in found]

    def recalled():
        assert box.run("index", "update", "self").returncode == 0
        return sorted(it["text"] for it in box.items("recall", query="quince", full=True))

    def used():
        replies = len(model_server.requests)
        return (replies * INPUT_TOKENS, replies * OUTPUT_TOKENS, 0, 0)

    start = {"env": box.env, "cwd": project, "input": "", "timeout": 300, "text": True}
    words = [BIN / "gemini", "--yolo", *OPTIONS, "Pick a quince"]
    done = subprocess.run(words, capture_output=True, **start)

    assert done.returncode == 0, done.stderr
    [session] = box.items("sessions.list", project=str(project))
    assert [session[it] for it in ("title", "cwd", "subagents")] == [
        "Pick a quince",
        str(project),
        1,
    ]
    assert hits("no 42 fruit", "tool", "is_error") == [("run_shell_command", True)]
    assert hits("Find the ladder", "role", "lane") == [
        *(("system", "subagent"), ("assistant", "unknown"))
    ]
    # Only the side file has the middle of a long output.
    assert hits("^703000$", "role") == [("tool",)] and not model_server.requests_with("703000")
    assert [(it["subject"], it["cause"]) for it in box.items("sessions.perms")] == [("rm", "rule")]
    assert [it["prompt"] for it in box.items("ws.blame", path=str(project / "NOTES.md"))] == [
        "Pick a quince"
    ]
    skills = box.items("skills", usage=True)
    listed = [it["description"] for it in skills] + [it["body"] for it in box.items("mem")]
    assert set(listed) == set(re.findall(r"mark-[\w-]+", model_server.requests[0].text))
    assert {it["name"]: it["uses"] for it in skills if it["uses"]} == {"ship": 1}
    assert counts(box) == used()
    said = ["Looking for a quince.", "Pick a quince", "The quince is ripe."]
    assert recalled() == said

    model_server.script("Make quince jam.", "A tall one.")
    add_hooks(box)
    box.workspace = box.root
    done = box.run("resume", "last", "--", *OPTIONS, "And then?", input="", timeout=300)

    assert (done.returncode, done.stdout[:16]) == (0, "Make quince jam."), done.stderr
    assert sorted(hits("autumn|And then|a jar", "role", "text")) == [
        ("system", "<hook_context>It is autumn.</hook_context>"),
        ("system", "Name a jar."),
        ("user", "And then?"),
    ]
    assert "The quince is ripe." in model_server.requests_with("And then?")[-1].text
    said = sorted([*said, "Make quince jam."])
    assert sorted(hits("quince", "text", "session_id")) == [
        (it, session["session_id"]) for it in said
    ]
    assert (recalled(), counts(box)) == (said, used())
