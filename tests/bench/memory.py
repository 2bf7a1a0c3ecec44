"""Each command's peak memory and time, in a home with ten years of journal, and in one whose
candidates file is at its limit.

    .venv/bin/python -m tests.bench.memory FOLDER [--peer PYTHON] [--only WORD]...

The homes are made up, and built in FOLDER once. `--peer` is the Python of another release.
The model is a script that has one idea for each review.
"""

import argparse
import json
import random
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import msgspec

from agentctl.store.candidates import MAX_FILE_BYTES, Candidate, Noticed, candidates_path
from agentctl.store.journal.changes import FileEdit, Kept, LessonChange, Move
from agentctl.store.journal.diary import Dream, DreamOutcome, GapSeen
from agentctl.store.journal.lanes import SessionLane
from agentctl.store.journal.reviews import Review
from agentctl.store.journal.skill_states import SkillMark, Watch
from agentctl.store.journal.spend import SpentCall
from agentctl.store.journal.verdicts import Proposal, Verdict
from agentctl.store.places import state_dir
from tests.bench.timing import print_header
from tests.support.history import LESSONS, Past, days_ago
from tests.support.sandbox import Sandbox
from tests.support.transcripts import PROJECT, SESSION, line, user

TARGET_MB = 150
DAYS = 3650
# In a day. The calls are the default cap.
CALLS, REVIEWS, EVENTS_EACH, IDEAS, SESSIONS = 100, 50, 25, 20, 20

CORRECTION = "No, never edit an applied migration. Add a new one."
IDEA = {"kind": "memory", "title": "Add migrations", "idea": "Add one.", "anchor": CORRECTION}
MEMORY = {
    "action": "add",
    "name": "indenting",
    "description": "Use tabs",
    "body": "Indent with tabs.",
}
CLIENT = {"name": "bench", "version": "1"}
HELLO = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": CLIENT}
MCP_WRITE = [
    {"id": 1, "method": "initialize", "params": HELLO},
    {"method": "notifications/initialized"},
    {"id": 2, "method": "tools/call", "params": {"name": "memory", "arguments": MEMORY}},
]
# What the hook's detached child does, here where it can be measured.
REVIEW = "from agentctl.learn.review.turns import turn_ended; turn_ended('claude', b'{}', False)"
MAIN = "from agentctl.cli.main import main; main()"
# A child's peak starts at its parent's size, so a small process starts the command.
MEASURE = """import os, sys
_, status, usage = os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)
print(os.waitstatus_to_exitcode(status), usage.ru_maxrss, sum(usage[:2]), file=sys.stderr)"""
COMMANDS = (
    "dream run self",
    "review",
    "status self",
    "doctor self",
    "report self",
    "candidates self",
    "candidates self -o table",
    "candidates self --limit 50",
    "skills self",
    "dream log self",
    "curate show self c-0",
    "curate reject self c-0",
    "curate pin self bench",
    "curate history self bench",
    "curate archive self bench",
    f"curate withdraw self --session {SESSION}",
    "mcp",
)

dice = random.Random(0)
WORDS = " ".join(LESSONS.values()).split()
PHRASES = " ".join(dice.choices(WORDS, k=20000))


def text(length):
    return PHRASES[(start := dice.randrange(90000)) : start + length]


def digits(count):
    return dice.randbytes(count // 2).hex()


def idea(number, at):
    texts = {"title": text(45), "idea": text(160), "anchor": text(70), "session_id": digits(36)}
    fields = {"runtime": "claude", "kind": "skill", "cwd": "/srv/shop", "source": "review"}
    return Candidate(id=f"c-{number:x}", created_at=at, **texts, **fields)


def a_day(day):
    """Each entry, with its file's topic."""
    at = days_ago(day)
    own = {"at": at, "runtime": "claude"}
    for _ in range(CALLS):
        call = {"id": digits(12), "task": "review", "model": "claude-haiku-4-5", "tokens": 9000}
        for phase in ("started", "answered"):
            yield "spend", SpentCall(at=at, phase=phase, via="claude", **call)
    for _ in range(REVIEWS):
        yield "reviews", Review(events=tuple(digits(12) for _ in range(EVENTS_EACH)), **own)
    for number in range(SESSIONS):
        yield "lanes", SessionLane(session_id=(session := digits(36)), lane="interactive", **own)
        yield "gaps", GapSeen(at=at, gap=f"g-{digits(10)}", sessions=(session,))
        yield "skills", SkillMark(name=f"s{day + number}", mark="used", uses=1, last_used=at, **own)
    outcomes = []
    for number in range(IDEAS):
        it = idea((DAYS - day) * IDEAS + number, at)
        status = {0: "staged", 1: "composed"}.get(number, dice.choice(["covered", "rejected"]))
        about = {"kind": "skill", "runtime": "claude", "name": f"s{day}"}
        draft = Proposal(action="create", description=text(150), body=text(2500), **about)
        said = {"at": at, "candidate": it.id, "status": status, "reason": text(80)}
        verdict = Verdict(proposal=draft if status == "staged" else None, **said)
        yield from (("candidates", Noticed(at=at, line=it)), ("copy", it), ("verdicts", verdict))
        outcomes.append(
            DreamOutcome(phase="compose", result=status, name=it.title, reason=text(80))
        )
        if status == "composed":
            yield from a_skills_life(verdict, about)
    spent = {"calls": CALLS, "tokens": 900000, "errors": (), "warnings": (), "seconds": 60}
    yield "diary", Dream(at=at, started=at, status="ok", outcomes=tuple(outcomes), **spent)
    yield "watches", Watch(since=at, **own)


def a_skills_life(verdict, about):
    folder, version = f".claude/skills/{about['name']}", digits(64)
    path, archived = f"{folder}/SKILL.md", f".local/state/agentctl/archive/claude/1/{about['name']}"
    for action, step, kept, verdicts in (
        ("create", FileEdit(path, None, version), version, (verdict,)),
        ("archive", Move(folder, archived), None, ()),
    ):
        parts = {"steps": (step,), "kept": (Kept(about["name"], path, kept),), "verdicts": verdicts}
        fields = {"at": verdict.at, "id": digits(12), "action": action, "reason": text(45)}
        for phase in ("planned", "done"):
            yield "changes", LessonChange(phase=phase, **fields, **parts, **about)


def ten_years(home):
    (folder := state_dir(home) / "journal").mkdir(parents=True)
    files = {"copy": candidates_path(home).open("wb")}
    for day in range(DAYS, 1, -1):
        for topic, entry in a_day(day):
            if topic not in files:
                files[topic] = (folder / f"{topic}.jsonl").open("wb")
            files[topic].write(msgspec.json.encode(entry) + b"\n")
    for file in files.values():
        file.close()


def full_candidates(home):
    with candidates_path(home).open("wb") as file:
        for number in range(MAX_FILE_BYTES):
            entry = msgspec.json.encode(idea(number, days_ago(400 - number / 1000))) + b"\n"
            if file.tell() + len(entry) > MAX_FILE_BYTES:
                break
            file.write(entry)


def prepared(folder, build, user_name):
    """A fresh copy, since the commands write."""
    if not (built := folder / build.__name__).exists():
        candidates_path(built).parent.mkdir(parents=True)
        build(built)
    shutil.rmtree(root := folder / f"{build.__name__}-{user_name}", ignore_errors=True)
    shutil.copytree(built, root / "home")
    box = Sandbox(root)
    Past(box.home).applied(2)
    Past(box.home).skill(1, "bench")
    box.write(".config/agentctl/self.yaml", "review_every: 1\nruntime: claude\n")
    reply = {"candidates": [IDEA]}
    box.env["AGENTCTL_MODEL_COMMAND"] = shlex.join(["echo", json.dumps(reply)])
    return box


def measured(box, python, command):
    arguments, stdin = ["-c", MAIN, *command.split()], ""
    if command.startswith(("status", "doctor", "report", "candidates", "skills", "dream log")):
        # On a busy machine, a query that ran out of time would look small.
        arguments += ["--timeout", "3600"]
    elif command == "review":
        arguments = ["-c", REVIEW]
        box.write(f"{PROJECT}/{SESSION}.jsonl", line(user(CORRECTION, timestamp=days_ago(0))))
    elif command == "mcp":
        stdin = "".join(json.dumps({"jsonrpc": "2.0", **it}) + "\n" for it in MCP_WRITE)
    printed = box.root / f"{command.replace(' ', '_')}.out"
    with printed.open("wb") as output, tempfile.TemporaryFile() as errors:
        process = subprocess.Popen(
            [python, "-IS", "-c", MEASURE, python, "-I", *arguments],
            env=box.env,
            cwd=box.home,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=errors,
            bufsize=0,
        )
        process.stdin.write(stdin.encode())
        # The server would end with its input, before it had replied.
        while stdin and process.poll() is None and b'"id":2' not in printed.read_bytes():
            time.sleep(0.1)
        process.communicate()
        errors.seek(0)
        status, kibibytes, seconds = errors.read().split()[-3:]
    megabytes = int(kibibytes) * 1024 / 1e6
    notes = [f"exit {int(status)}"] * (status != b"0") + ["**not met**"] * (megabytes > TARGET_MB)
    return ", ".join([f"{megabytes:.0f} MB", f"{float(seconds):.1f} s", *notes])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--peer")
    parser.add_argument("--only", action="append", help="the commands that hold this word")
    parser.add_argument("--home", choices=["ten_years", "full_candidates"])
    options = parser.parse_args()
    pythons = {"this": sys.executable} | ({"peer": options.peer} if options.peer else {})
    columns = {
        f"{build.__name__}, {name}": (prepared(options.folder.resolve(), build, name), python)
        for build in (ten_years, full_candidates)
        if options.home in (None, build.__name__)
        for name, python in pythons.items()
    }
    print_header("command", *columns)
    for command in COMMANDS:
        if any(word in command for word in options.only or [""]):
            cells = [measured(box, python, command) for box, python in columns.values()]
            print(f"| `{command}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
