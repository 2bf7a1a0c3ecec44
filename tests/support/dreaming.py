"""A sandbox with one session to learn from, and short ways to dream in it."""

import pytest

from agentctl.core.times import now
from agentctl.learn import dream
from agentctl.learn.review.history import history_since, unread_turns
from agentctl.store.journal.reviews import Review, review_log
from tests.support.learning import ScriptedModel, add_candidate, learner_of, skill_reply
from tests.support.transcripts import (
    SESSION,
    ago,
    call,
    line,
    pi_entry,
    reply,
    result,
    user,
    write_claude,
)

ANCHOR = "never edit an applied migration"


def memory_reply(name="append-only", **fields):
    text = {"description": "Never edit an applied migration", "body": "Add a new one instead."}
    return {"action": "create", "type": "feedback", "name": name, **text, **fields}


def files_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def give_lesson(machine, account, runtime="claude", root=".claude", kinds=("skill",)):
    """A real user gets a session with a correction, and the candidate `c-KIND` for each kind."""
    if runtime == "pi":
        header = {"type": "session", "id": SESSION, "timestamp": now(), "cwd": "/srv/app"}
        path, records = f"sessions/--srv-app--/0_{SESSION}", [header, pi_entry("user", ANCHOR)]
    else:
        path, records = f"projects/-srv-app/{SESSION}", [user(ANCHOR)]
    machine.write(account, f"{root}/{path}.jsonl", b"".join(map(line, records)))
    idea = {"created_at": now(), "runtime": runtime, "session_id": SESSION, "anchor": ANCHOR}
    lines = [
        line({"id": f"c-{it}", "kind": it, "title": f"A {it} for {runtime}", "idea": "", **idea})
        for it in kinds
    ]
    machine.write(account, ".cache/agentctl/turn-review-candidates.jsonl", b"".join(lines))


class Night:
    def __init__(self, box):
        self.box = box
        self.model = ScriptedModel(box)
        self.skills = box.home / ".claude/skills"
        write_claude(
            box,
            call("t1", "Bash", {"command": "curl https://docs.acme.test/migrate"}),
            result("t1", "Migrations run in order."),
            user(f"No, {ANCHOR}. Add a new one."),
            reply("Understood."),
        )
        # It has been read, so a night's calls are those of composing.
        learner, since = learner_of(box), ago(days=1)
        turns, _ = unread_turns(learner, history_since(learner, since, 60), since)
        marks = tuple(turn.mark for turn in turns)
        review_log(box.home).append(Review(runtime="claude", events=marks, at_night=True))

    def run(self, dry_run=False, **variables):
        return dream.run(learner_of(self.box, dry_run, **variables))

    def compose(self, *replies, id="c-000001", variables=None, **candidate):
        """Dream on one new candidate; gives its row afterwards."""
        add_candidate(self.box, id, **candidate)
        self.model.script("compose", *replies)
        assert self.run(**(variables or {})).errors == ()
        return self.candidate(id)

    def learn(self, name="add-migration", **fields):
        """Gives the path of a newly composed skill."""
        row = self.compose(
            skill_reply(name, **fields), id=f"c-{name}", variables={"DREAM_MAX_NEW_SKILLS": "99"}
        )
        assert row["status"] == "composed", row["reason"]
        return self.skills / name / "SKILL.md"

    def candidate(self, id):
        return next(row for row in self.box.items("candidates") if row["id"] == id)

    def states(self, **options):
        return {row["name"]: row["state"] for row in self.box.items("skills", **options)}

    def curate(self, command, *words, status=0):
        done = self.box.run("curate", command, "self", *words)
        assert done.returncode == status, done.stderr
        return done


@pytest.fixture
def night(box):
    return Night(box)
