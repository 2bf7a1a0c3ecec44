"""For `record.py`: two more homes, with what 0.1.0 could not store.

The first home stays as 0.1.0's was, so that the same tests open it in every release's sample.
"""

import json
import subprocess
import sys

from agentctl.core.times import now
from agentctl.learn import hook
from agentctl.think import hook as think_hook
from tests.support.dreaming import Night, memory_reply
from tests.support.learning import ScriptedModel, add_candidate, settle, skill_reply, when
from tests.support.runtimes import BIN
from tests.support.sandbox import FIXTURES, Sandbox
from tests.support.thinking import QUESTION, script_run
from tests.support.transcripts import SESSION, ago, reply, user, write_claude
from tests.support.work import failure, write_sessions

BRIEF = "---\r\nname: write-brief\r\ndescription: Writes a brief.\r\n---\r\nBe thorough.\r\n"
HOUSE_RULES = "# House rules\n\nBe kind.\n"
EDIT = "Name the Risks."
COPILOT_SESSION = "5b1f0c3e-7a42-4d19-9c55-2e8f6a0d4b71"


def run(box, *words):
    done = box.run(*words)
    assert done.returncode == 0, (words, done.stdout, done.stderr)
    return done.json()


def fire(box, script, *words, **payload):
    command = [sys.executable, "-I", script.__file__, "claude", *words]
    subprocess.check_output(command, input=json.dumps(payload).encode(), env=box.env)
    settle(box)


def applied(box, entry):
    for key, value in entry.items():
        run(box, "agents", "set", "self", key, value)
    run(box, "apply", "self")


def sandbox_in(box, folder):
    (root := box.root / folder).mkdir(exist_ok=True)
    return Sandbox(root, box.is_warm)


def claude(box):
    night = Night(box)
    # `apply` asks the real one which hooks it has.
    (runtime := box.home / "runtime").symlink_to(BIN / "claude")
    box.write(".claude/settings.json", '{"permissions": {"allow": ["Read"]}}\n')
    entry = {
        "runtime": "claude",
        "runtime_command": "~/runtime",
        "mcp": "true",
        "permissions.deny": "Bash(rm *)",
        "prices.house-4": "{input: 2, output: 8}",
        "exclude_projects": "/srv/legal",
        "dream_after_failures": "3",
        "daily_calls": "1000",
        "think_auto": "true",
        "crons.triage": '{schedule: "0 6 * * *", prompt: "Triage the builds."}',
    }
    applied(box, entry)
    runtime.unlink()
    box.write(runtime, "#!/bin/sh\necho No credit. >&2; exit 7\n").chmod(0o755)
    assert box.run("cron", "run", "triage").returncode == 7
    persons_files(night)
    contradiction(night)
    night.learn(scope="project")
    script_run(night.model)
    fire(box, think_hook, "prompt", "prompt", session_id=SESSION, prompt=f"dream: {QUESTION}")
    night.model.script("compose", {"action": "needs_review", "reason": "Unsure."})
    run(box, "dream", "run", "self", "--if-due")
    write_sessions(box, 3, lambda number: [it | {"timestamp": now()} for it in failure(number)])
    fire(box, hook, session_id=SESSION)
    backlog(night)


def persons_files(night):
    """On drafted tasks: an edit of a skill that was adopted, and one of instructions that waits."""
    box = night.box
    box.write(".claude/skills/write-brief/SKILL.md", BRIEF)
    topics = [f"{a}{b}ora" for a in "bcdf" for b in "aeiou"]
    tasks = [{"request": f"Brief me on {it}", "must": ["Risks"]} for it in topics]
    night.model.script("replay", when(EDIT, "Risks: none", "Fine."))
    night.model.script("reflect", {"edits": [{"new": EDIT}]})
    night.model.script("draft", *({"tasks": tasks[it : it + 5]} for it in range(0, 20, 5)))
    draft = ["--draft", "20", "--for", "write-brief", "--export", file := box.root / "tasks.jsonl"]
    run(box, "dream", "tasks", "self", *draft)
    run(box, "dream", "tasks", "self", "--import", file, "--reviewed")
    trial = run(box, "dream", "tune", "self", "write-brief")
    run(box, "curate", "adopt", "self", trial["candidate"])
    box.write(
        file := box.root / "tmp/t",
        (box.root / "tasks.jsonl").read_text().replace('"write-brief"', "null"),
    )
    instructions = box.write(".claude/CLAUDE.md", HOUSE_RULES)
    run(box, "dream", "tune", "self", instructions, "--tasks", file, "--reviewed")


def contradiction(night):
    """A project's lesson, and later words against it that wait for a person."""
    box = night.box
    for hours, word, adopt in ((5, "tabs", "auto"), (1, "spaces", "review")):
        said, at = f"Indent with {word}.", ago(hours=hours)
        write_claude(box, user(said, timestamp=at), session=word)
        idea = {"kind": "memory", "title": said, "anchor": said, "session_id": word, "said_at": at}
        lesson = memory_reply("indent", description=said, body=said)
        night.compose(lesson, id=f"c-{word}", variables={"AGENTCTL_ADOPT": adopt}, **idea)


def backlog(night):
    turns = [
        say(f"Turn {number}.", timestamp=ago(days=30, seconds=-2 * number - late))
        for number in range(25)
        for late, say in enumerate((user, reply))
    ]
    write_claude(night.box, *turns, session="long")
    night.model.script("review", {"candidates": []}, {"fail": "overloaded"})
    night.box.run("dream", "run", "self", "--since", "90d")


def copilot(box):
    model = ScriptedModel(box.with_home(FIXTURES / "copilot"))
    box.write("runtime", '#!/bin/sh\necho "$@"\n').chmod(0o755)
    box.write(".copilot/settings.json", '// Mine\n{"model": "theirs"}\n')
    entry = {
        "runtime": "copilot",
        "runtime_command": "~/runtime",
        "model": "claude-haiku-4.5",
        "mcp": "true",
        "permissions.deny": "Bash(rm *)",
        "crons.triage": '{schedule: "0 6 * * *", prompt: "Triage the builds."}',
    }
    applied(box, entry)
    about = {"runtime": "copilot", "session_id": COPILOT_SESSION, "anchor": "don't skip the test"}
    for kind, lesson in (("skill", skill_reply()), ("memory", memory_reply())):
        add_candidate(box, f"c-{kind}", kind=kind, title=f"A {kind}", **about)
        model.script("compose", lesson)
        run(box, "dream", "run", "self")


def record_other_homes(box):
    claude(sandbox_in(box, "claude"))
    copilot(sandbox_in(box, "copilot"))
