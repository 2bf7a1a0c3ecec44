"""A learner over a scratch home, and a model command whose replies are scripted."""

import json
import os
import shlex
import sys

from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.core.times import now
from agentctl.learn.inbox import add_candidates
from agentctl.learn.learner import Learner
from agentctl.store.candidates import Candidate
from tests.support.system import wait_for
from tests.support.transcripts import SESSION

_COMMAND = """
import json, os, pathlib, sys
folder, task = pathlib.Path(sys.argv[1]), os.environ["AGENTCTL_TASK"]
asked = {"task": task, "model": os.environ["AGENTCTL_MODEL"], "prompt": sys.stdin.read()}
with open(folder / "calls.jsonl", "a+") as log:
    log.seek(0)
    number = sum(json.loads(line)["task"] == task for line in log)
    log.write(json.dumps(asked) + "\\n")
script = json.loads((folder / "script.json").read_text())[task]
replies = script["replies"]
reply = replies[min(number - script["from"], len(replies) - 1)]
while isinstance(reply, dict) and "if" in reply:
    reply = reply["then" if reply["if"] in asked["prompt"] else "else"]
if isinstance(reply, dict) and "fail" in reply:
    sys.exit(reply["fail"])
print(reply if isinstance(reply, str) else json.dumps(reply))
"""

BODY = """## When to Use
Before you change the billing schema.

## Workflow
1. Add a new numbered file under `migrations/`.
2. Give each new NOT NULL column a default.
3. Run `./run.sh` and read its output.

## Rules
- Never edit a migration that has been applied.

## Examples
`ALTER TABLE invoices ADD COLUMN currency text NOT NULL DEFAULT 'EUR';`
"""


def skill_reply(name="add-migration", **fields):
    description = "Adds a schema migration safely. Use when a table needs a new column."
    return {"action": "create", "name": name, "description": description, "body": BODY, **fields}


def when(in_the_prompt, then, otherwise):
    return {"if": in_the_prompt, "then": then, "else": otherwise}


class ScriptedModel:
    """Sets itself as the sandbox's model command."""

    def __init__(self, box):
        self._folder = box.root / "model"
        self._script = {}
        program = box.write(self._folder / "model.py", _COMMAND)
        command = [sys.executable, "-IS", str(program), str(self._folder)]
        box.env["AGENTCTL_MODEL_COMMAND"] = shlex.join(command)
        # Each night reviews the turns that no hook has.
        self.script("review", {"candidates": []})

    def script(self, task, *replies):
        """Each is text, JSON, `{"fail": stderr}` or `when(...)`. The last one repeats."""
        self._script[task] = {"from": len(self.calls(task)), "replies": replies}
        (self._folder / "script.json").write_text(json.dumps(self._script))

    def calls(self, task=None):
        log = self._folder / "calls.jsonl"
        calls = map(json.loads, log.read_text().splitlines() if log.exists() else [])
        return [call for call in calls if task in (None, call["task"])]


def settle(box):
    """Wait for the detached children, which are known by their home."""

    def is_ours(pid):
        try:
            with open(f"/proc/{pid}/environ", "rb") as file:
                return f"HOME={box.home}\0".encode() in file.read() and int(pid) != os.getpid()
        except OSError:
            return False

    def is_quiet():
        return not any(map(is_ours, filter(str.isdigit, os.listdir("/proc"))))

    wait_for(lambda: is_quiet() and is_quiet(), "the hook's children", seconds=90)


def learner_of(box, dry_run=False, **variables):
    home = Home(agent="self", path=box.home, workspace=box.workspace, env=box.env | variables)
    return Learner(home, dry_run=dry_run)


def add_candidate(box, id="c-000001", **fields):
    line = {
        "created_at": now(),
        "runtime": "claude",
        "kind": "skill",
        "title": "Add a migration",
        "idea": "Schema changes go in a new migration.",
        "session_id": SESSION,
        "anchor": "never edit an applied migration",
        "cwd": "/srv/app",
        "source": "review",
    }
    add_candidates(box.home, [Candidate(id=id, **line | fields)], Problems("self"))
    return id
