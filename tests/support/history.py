"""Months of one agent's learning, made up and written straight into its journal."""

import itertools
import os
import random
import time
from pathlib import Path

import msgspec

from agentctl.core.problems import Problem
from agentctl.core.times import from_epoch
from agentctl.store import thinking
from agentctl.store.applied import Installed, record_path, render_record
from agentctl.store.candidates import Candidate, Noticed, noticed_log
from agentctl.store.environment import env_path, render_env
from agentctl.store.heartbeats import turn_counter
from agentctl.store.journal.changes import FileEdit, LessonChange, Move, change_log, version_of
from agentctl.store.journal.diary import Dream, diary
from agentctl.store.journal.reviews import Review, review_log
from agentctl.store.journal.skill_states import SkillMark, Watch, archive_dir, mark_log, watch_log
from agentctl.store.journal.spend import SpentCall, spend_log
from agentctl.store.journal.verdicts import Verdict, verdict_log
from tests.support.transcripts import PROJECT, SESSION, call, line, reply, result, user

DAY = 86400
LESSONS = {
    "add-migration": "No, never edit an applied migration. Add a new one.",
    "rotate-signing-keys": "Always publish the new key before you retire the old one.",
    "bisect-flaky-test": "Run it 50 times with the seed fixed before you call it flaky.",
    "release-notes": "Group the notes by what a user sees, not by commit.",
    "drain-a-node": "Cordon it first, and wait for the batch jobs.",
    "backfill-in-batches": "That locked the table. Do 5,000 rows at a time.",
    "pin-base-images": "Use the digest instead of the tag.",
    "triage-ci-failure": "Read the first error, not the last.",
    "regenerate-client": "Don't edit the client by hand; it comes from the schema.",
    "profile-slow-query": "Show me EXPLAIN ANALYZE before you add an index.",
}
REFUSED = ("docker compose up -d", "git push origin main", "npm publish", "kubectl get pods")

_numbers = itertools.count(1)


def days_ago(days):
    return from_epoch(time.time() - days * DAY)


def backdate(path, days):
    os.utime(path, (time.time() - days * DAY,) * 2)


class Past:
    """Each method takes the number of days ago."""

    def __init__(self, home):
        self.home = Path(home)

    def write(self, path, content, days=0):
        path = self.home / path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        backdate(path, days)
        return path

    def add(self, log, entry):
        """Not `log.append`, which waits for the disk."""
        log.path.parent.mkdir(parents=True, exist_ok=True)
        with log.path.open("ab") as file:
            file.write(msgspec.json.encode(entry) + b"\n")

    def applied(self, days, **variables):
        installed = [Installed(runtime="claude", root=str(self.home / ".claude"))]
        self.write(record_path(self.home), render_record(installed), days)
        self.write(env_path(self.home), render_env(variables), days)
        (self.home / ".claude").mkdir(exist_ok=True)

    def hook_fired(self, days):
        self.write(turn_counter(self.home, "claude"), "\n", days)

    def turns(self, days, count=1, session=SESSION):
        at = {"timestamp": days_ago(days)}
        records = [it for _ in range(count) for it in (user("Go on", **at), reply("Done.", **at))]
        self.write(f"{PROJECT}/{session}.jsonl", b"".join(map(line, records)), days)

    def refusals(self, days, commands, entrypoint="sdk-cli"):
        records, at = [], {"timestamp": days_ago(days), "entrypoint": entrypoint}
        for command in commands:
            id = f"t{next(_numbers)}"
            cause = "This command requires approval"
            if entrypoint == "cli":
                cause = "The user doesn't want to proceed with this tool use."
            records += [call(id, "Bash", {"command": command}, **at), result(id, cause, True, **at)]
        self.write(f"{PROJECT}/{id}.jsonl", b"".join(map(line, records)), days)

    def call(self, days, task="review", tokens=4000, error=None, model="claude-haiku-4-5"):
        fields = {"task": task, "model": model, "via": "claude", "tokens": tokens, "error": error}
        phase, id = "failed" if error else "answered", str(next(_numbers))
        self.add(spend_log(self.home), SpentCall(at=days_ago(days), id=id, phase=phase, **fields))

    def review(self, days, code=None, message="it went wrong"):
        error = code and Problem("self", code, message, "try again")
        self.add(review_log(self.home), Review(at=days_ago(days), runtime="claude", error=error))

    def dream(self, days, status="ok", code=None, message="it went wrong", **fields):
        errors = (Problem("self", code, message, "try again"),) if code else ()
        at, nothing = days_ago(days), {"outcomes": (), "calls": 0, "tokens": 0, "warnings": ()}
        entry = Dream(
            at=at, started=at, seconds=1, status=status, errors=errors, **nothing | fields
        )
        self.add(diary(self.home), entry)
        self.add(watch_log(self.home), Watch(at=at, runtime="claude", since=at))

    def candidate(self, days, title, anchor="never do that", status=None, reason=None):
        at, id = days_ago(days), f"c-{next(_numbers):06x}"
        fields = {"runtime": "claude", "kind": "skill", "idea": title, "session_id": SESSION}
        idea = Candidate(id=id, created_at=at, title=title, anchor=anchor, **fields)
        self.add(noticed_log(self.home), Noticed(at=at, line=idea))
        if status:
            verdict = Verdict(at=at, candidate=id, status=status, reason=reason)
            self.add(verdict_log(self.home), verdict)
        return id

    def skill(self, days, name, anchor="never do that", description=None, noticed=None):
        title = name.replace("-", " ").capitalize()
        id = self.candidate(noticed or days + 0.5, title, anchor, "composed")
        about = description or f"Use when you need to {title.lower()}."
        stamp = "metadata:\n  created_by: agent"
        text = f"---\nname: {name}\ndescription: {about}\n{stamp}\n---\nSteps\n".encode()
        self.write(path := f".claude/skills/{name}/SKILL.md", text, days)
        verdicts = (Verdict(candidate=id, status="composed"),)
        self._change(days, "create", name, title, FileEdit(path, None, version_of(text)), verdicts)

    def mark(self, days, name, mark, uses=0):
        at = days_ago(days)
        entry = SkillMark(at=at, runtime="claude", name=name, mark=mark, uses=uses, last_used=at)
        self.add(mark_log(self.home), entry)

    def archive(self, days, name):
        source = self.home / ".claude/skills" / name
        target = archive_dir(self.home, "claude") / str(next(_numbers)) / name
        target.parent.mkdir(parents=True)
        source.rename(target)
        self._change(days, "archive", name, "idle for 90 days", Move(str(source), str(target)))

    def thought(self, days, question, thoughts, insight="Lock the rows in one order.", crash=None):
        """`thoughts` are (parent, state, confidence, text)."""
        id, at = f"t-{next(_numbers):06x}", days_ago(days)
        meta = thinking.RunMeta(
            id=id, question=question, subject=id, trigger="hard_turn", runtime="claude", started=at
        )
        meta.status, meta.tokens = "failed" if crash else "done", 3100 * len(thoughts)
        tree = [
            thinking.Thought(id=number, parent=parent, state=state, confidence=sure, text=text)
            for number, (parent, state, sure, text) in enumerate(thoughts, 1)
        ]
        said = {"code": "internal", "message": "'confidence'", "hint": "", "traceback": ""}
        thinking.write(
            thinking.runs_dir(self.home) / id,
            meta,
            thinking.Tree(thoughts=tree),
            thinking.Insights(insights=[thinking.Insight(text=insight, confidence=0.85)]),
            thinking.Failures(failures=[thinking.Failure(at=at, type=crash, **said)] * bool(crash)),
            thinking.Questions(),
        )

    def _change(self, days, action, name, reason, step, verdicts=()):
        fields = {"kind": "skill", "runtime": "claude", "name": name, "reason": reason}
        id, at = f"x-{next(_numbers)}", days_ago(days)
        entry = LessonChange(
            at=at, id=id, phase="done", action=action, steps=(step,), verdicts=verdicts, **fields
        )
        self.add(change_log(self.home), entry)


def live_through(home, days, seed=0):
    """A healthy agent, whose work and luck the seed decides."""
    past, dice = Past(home), random.Random(seed)
    past.applied(days + 1)
    pace, unlearned, skills = dice.randint(2, 9), dice.sample(list(LESSONS), len(LESSONS)), {}
    for day in range(days, -1, -1):
        for _ in range(dice.randint(0, 2 * pace) // (4 if day % 7 in (5, 6) else 1)):
            past.call(day + 0.01, tokens=dice.randint(4000, 22000))
            past.review(day + 0.01)
            if dice.random() < 0.06:
                past.candidate(day, "An idea", status=dice.choice(["covered", "rejected"]))
        if unlearned and dice.random() < 10 / (days + 10):
            name = unlearned.pop()
            past.skill(day, name, LESSONS[name], noticed=day + dice.uniform(0.4, 4))
            past.call(day, "compose", dice.randint(20000, 60000), model="claude-sonnet-4-6")
            skills[name] = {"chance": dice.choice([0, 0.04, 0.15, 0.5]), "last": day, "uses": 0}
        _use_and_age(past, dice, day, skills)
        if dice.random() < 0.01:
            past.review(day, "model_failed", f"claude failed: API Error: 529 Overloaded ({day})")
        if dice.random() < 0.05:
            past.call(day, "think", dice.randint(20000, 50000), model="claude-sonnet-4-6")
        past.dream(day)
    past.refusals(dice.uniform(0, days), dice.choices(REFUSED, k=dice.randint(1, 9)))
    past.refusals(dice.uniform(0, days), dice.choices(REFUSED, k=1), entrypoint="cli")
    past.turns(0.01)
    past.hook_fired(0.01)
    return past


def _use_and_age(past, dice, day, skills):
    for name, skill in list(skills.items()):
        idle = skill["last"] - day
        if idle and dice.random() < skill["chance"]:
            skill.update(last=day, uses=skill["uses"] + 1)
            past.mark(day, name, "used", skill["uses"])
            if idle > 30:
                past.mark(day, name, "revived")
        elif idle == 30:
            past.mark(day, name, "stale")
        elif idle == 90:
            past.archive(day, name)
            del skills[name]


THOUGHTS = [
    (0, "dead_end", 0.4, "The batch may be large enough to time out."),
    (1, "weak", 0.2, "But the log says deadlock, and not time-out."),
    (0, "kept", 0.55, "Two jobs update invoices and lines, in opposite orders."),
    (3, "repeated", 0.5, "Two jobs touch the same tables."),
    (3, "kept", 0.7, "The backfill sorts by date, and the biller by id."),
    (5, "kept", 0.9, "Sorting both by id would remove the cycle."),
]


def live_as_a_fleet(homes, days=120):
    """The first few agents each have something wrong."""
    pasts = [live_through(home, days, seed) for seed, home in enumerate(homes)]
    for number, past in enumerate(pasts):
        if number % 4 == 0:
            past.candidate(number % 5 + 1, "Retry uploads with back-off", status="staged")
        if number % 7 == 0:
            question = "Why does the invoice backfill deadlock under load?"
            crash = "KeyError" if number == 7 else None
            past.thought(number + 1, question, THOUGHTS[: 3 if crash else 6], crash=crash)
    for past in pasts[1:2]:
        past.hook_fired(3)
        past.turns(0.5, count=14)
    for past in pasts[2:3]:
        for days_back in (0.003, 0.002, 0.001):
            past.call(days_back, error=(cause := "claude failed: API Error: 401 invalid x-api-key"))
            past.review(days_back, "model_failed", cause)
    return pasts
