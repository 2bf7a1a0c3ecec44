import os
import time
import uuid
from contextlib import contextmanager

import pytest
import time_machine

from agentctl.learn.dream import is_due
from agentctl.learn.learner import Learner, own_home
from agentctl.learn.lessons.policy import new_skills_allowed
from agentctl.store.jobs import AppliedJob, jobs_path, render_jobs
from agentctl.store.journal.spend import SpentCall, spend_log
from tests.support.learning import BODY, add_candidate, skill_reply
from tests.support.lessons import write
from tests.support.transcripts import PROJECT, ago, call, line, result, user, write_claude

DAY = 86400
STAMPED = "---\nname: old\ndescription: Old.\nmetadata:\n  created_by: agent\n---\nText.\n"


class Calendar:
    """Days from now, on which transcripts are written and expire as Claude Code's do."""

    def __init__(self, box):
        self._box, self._start = box, time.time() + 60

    @contextmanager
    def day(self, number):
        with time_machine.travel(self._start + number * DAY):
            for path in (self._box.home / PROJECT).glob("*.jsonl"):
                if path.stat().st_mtime < time.time() - 30 * DAY:
                    path.unlink()
            yield

    def work(self, *records):
        records = [{**each, "timestamp": ago()} for each in (user("Hello."), *records)]
        path = write_claude(self._box, *records, session=str(uuid.uuid4()))
        os.utime(path, (time.time(),) * 2)


def skill_call(name, failed=False):
    return call("s", "Skill", {"skill": name}), result("s", "Launching", failed)


def test_120_days_age_skills_rightly_while_transcripts_expire(night, box):
    for name in ("unused", "day-70", "typed", "pinned", "in-a-job", "edited", "mentioned"):
        night.learn(name)
    by_hand = box.write(".claude/skills/by-hand/SKILL.md", "---\ndescription: Mine.\n---\n")
    edited = night.skills / "edited/SKILL.md"
    edited.write_text(edited.read_text() + "Mine now.\n")
    theirs = {path: path.read_bytes() for path in (by_hand, edited)}
    night.curate("pin", "pinned")
    job = AppliedJob(
        name="j", schedule="", prompt="Run /in-a-job.", runtime="claude", workspace="/"
    )
    box.write(jobs_path(box.home), render_jobs([job]))
    calendar, story = Calendar(box), []

    for number in range(1, 121):
        with calendar.day(number):
            calendar.work(user("Is mentioned any good?"), *skill_call("mentioned", failed=True))
            if number == 70:
                calendar.work(*skill_call("day-70"))
            if number % 20 == 0:
                calendar.work(user("<command-name>/typed</command-name>"))
        with calendar.day(number + 0.1):
            story += [(number, each.name, each.result) for each in night.run().outcomes]

    assert story == [
        *((30, name, "stale") for name in ("day-70", "mentioned", "unused")),
        (70, "day-70", "revived"),
        *((90, name, "archived") for name in ("mentioned", "unused")),
        (100, "day-70", "stale"),
    ]
    assert night.states(state="archived") == {"mentioned": "archived", "unused": "archived"}
    assert night.states(state="stale") == {"day-70": "stale"}
    assert not (night.skills / "unused").exists()
    assert {path: path.read_bytes() for path in theirs} == theirs
    uses = {row["name"]: row["uses"] for row in box.items("skills", usage=True)}
    assert (uses["day-70"], uses["typed"]) == (1, 6)


def test_days_that_nothing_covers_are_not_idle(night, box):
    night.learn()
    calendar = Calendar(box)
    with calendar.day(180):
        calendar.work()
    with calendar.day(200):
        assert night.run().outcomes == ()
    with calendar.day(211):
        assert [(each.result, each.reason) for each in night.run().outcomes] == [
            ("stale", "idle for 31 days")
        ]


def test_a_projects_skill_ages_only_while_that_project_is_in_use(night, box):
    (gone := box.home / "gone").mkdir()
    for name, cwd in (("left", "/srv/left"), ("in-use", "/srv/app"), ("gone", str(gone))):
        write(box, name, kind="skill", scope="project", cwd=cwd)
    gone.rmdir()
    calendar, story = Calendar(box), []

    for number in range(0, 106, 7):
        with calendar.day(number):
            calendar.work()
            if number in (0, 7) or number >= 84:
                records = [user("Hello.", cwd="/srv/left", timestamp=ago())]
                path = write_claude(box, *records, session=str(uuid.uuid4()))
                os.utime(path, (time.time(),) * 2)
        with calendar.day(number + 0.1):
            story += [(number, each.name, each.result) for each in night.run().outcomes]

    assert story == [
        *((35, name, "stale") for name in ("gone", "in-use")),
        *((91, name, "archived") for name in ("gone", "in-use")),
        # With the first two weeks, whose transcripts have long expired.
        (105, "left", "stale"),
    ]


def old_skill(box):
    path = box.write(".claude/skills/old/SKILL.md", STAMPED)
    box.write(".claude/skills/old/.DS_Store", "Beside it.")
    os.utime(path, (time.time() - 200 * DAY,) * 2)
    for days in (200, 3, 2, 1):
        write_claude(box, user("Hello.", timestamp=ago(days=days)), session=str(uuid.uuid4()))
    return path


def test_ageing_needs_no_model_and_a_restored_skill_starts_afresh(night, box):
    path = old_skill(box)
    add_candidate(box)
    night.model.script("compose", {"fail": "401"})
    assert night.run(dry_run=True).outcomes[0].result == "archived" and path.exists()

    assert night.run().status == "partial" and not path.exists()

    night.curate("restore", "old")
    night.run()
    assert (path.read_text(), night.states()) == (STAMPED, {"old": "active"})
    assert path.with_name(".DS_Store").read_text() == "Beside it."


def test_nothing_ages_while_a_transcript_cannot_be_read(night, box):
    path = old_skill(box)
    os.mkfifo(box.home / PROJECT / "stuck.jsonl")
    assert night.run().status == "failed" and path.exists()


def test_near_duplicates_are_staged_as_a_merge_once_a_week(night, box):
    night.learn("add-column")
    night.learn("new-column")
    night.model.script("merge", skill_reply("add-column", action="merge", body=BODY + "\nBoth."))
    assert night.run().outcomes == ()

    [staged] = night.run(DREAM_MERGE_WEEKLY="true").outcomes

    assert staged.result == "staged" and len(night.states()) == 2
    assert night.run(DREAM_MERGE_WEEKLY="true").outcomes == ()
    night.curate("adopt", staged.candidate)
    assert night.states() == {"add-column": "active"}
    assert night.states(state="archived") == {"new-column": "archived"}


def aged_after_100_days(night, box):
    calendar = Calendar(box)
    for number in (0, 25, 50, 75, 100):
        with calendar.day(number):
            calendar.work()
            dream = night.run()
    return dream


def test_an_added_file_makes_a_skill_a_persons_and_litter_does_not(night, box):
    for name in ("added", "littered", "scheduled"):
        night.learn(name)
    box.write(night.skills / "added/references/notes.md", "Mine.")
    for name in (".DS_Store", "scripts/__pycache__/a.pyc", ".SKILL.md.swp", "SKILL.md~"):
        box.write(night.skills / "littered" / name, "")
    box.write(".claude/scheduled-tasks/yearly/SKILL.md", "Run /scheduled.")

    aged_after_100_days(night, box)

    assert night.states() == {"added": None, "scheduled": "active"}
    assert night.states(state="archived") == {"littered": "archived"}
    night.curate("rollback", "added", status=1)


def test_nothing_ages_while_a_schedulers_file_cannot_be_read(night, box):
    night.learn()
    path = box.write(".claude/scheduled_tasks.json", '{"tasks": [{"prompt": "/add-mi')

    dream = aged_after_100_days(night, box)

    assert night.states() == {"add-migration": "active"}
    assert [it.code for it in dream.warnings if str(path) in it.message] == ["unreadable_jobs"]


@pytest.mark.parametrize("path", ["scheduled-tasks/yearly/SKILL.md", "skills/new-column/notes.md"])
def test_a_skill_that_is_scheduled_or_added_to_is_not_merged(night, box, path):
    night.learn("add-column")
    night.learn("new-column")
    box.write(f".claude/{path}", "Run /new-column.")

    dream = night.run(DREAM_MERGE_WEEKLY="true")

    assert (dream.outcomes, dream.calls) == ((), 0)


def test_each_accounts_skills_age_by_its_own_days_and_jobs(night, box):
    old_skill(box)
    for name in ("unwatched", "scheduled"):
        path = box.write(f".claude-work/skills/{name}/SKILL.md", STAMPED.replace("old", name))
        os.utime(path, (time.time() - 200 * DAY,) * 2)
    box.write(".claude-work/scheduled-tasks/yearly/SKILL.md", "Run /scheduled.")
    for env in ({}, {"CLAUDE_CONFIG_DIR": "~/.claude-work"}):
        box.run("apply", "self", env=env)

    night.run()
    assert night.states() == {"unwatched": "active", "scheduled": "active"}

    long_ago = user("Hello.", timestamp=ago(days=199), sessionId="at-work")
    box.write(".claude-work/projects/p/at-work.jsonl", line(long_ago))
    night.run()
    assert night.states() == {"scheduled": "active"}


@pytest.mark.parametrize("days", [100, 366, -366, -20000])
def test_nights_and_a_session_under_a_wrong_clock_age_nothing(night, box, days):
    night.learn()
    calendar = Calendar(box)
    calendar.work()
    with time_machine.travel(time.time() + days * DAY):
        assert night.run().outcomes == ()
        calendar.work()
        assert night.run().outcomes == ()
    assert night.run().outcomes == ()

    aged_after_100_days(night, box)

    assert night.states(state="archived") == {"add-migration": "archived"}


def test_a_skill_learned_while_the_clock_was_behind_is_new(night, box):
    calendar = Calendar(box)
    for days in (120, 100, 80, 60, 40, 20, 1):
        with time_machine.travel(time.time() - days * DAY):
            calendar.work()
    night.run()
    with time_machine.travel(time.time() - 366 * DAY):
        night.learn()
        os.utime(night.skills / "add-migration/SKILL.md", (time.time(),) * 2)

    assert (night.run().outcomes, night.states()) == ((), {"add-migration": "active"})


def test_what_is_dated_in_the_future_holds_up_no_new_skill_and_no_merge(night, box):
    night.model.script("merge", skill_reply("add-column", action="merge", body=BODY + "\nBoth."))
    with time_machine.travel(time.time() + 366 * DAY):
        night.learn("add-column")
        night.learn("new-column")
        learner = Learner(own_home())
        allowed = new_skills_allowed(learner)
        spend_log(box.home).append(
            SpentCall(id="m", phase="answered", task="merge", model=None, tokens=1)
        )

    assert new_skills_allowed(learner) == allowed + 2
    assert is_due(learner)
    [row] = box.items("status")
    assert (row["last_dream"], row["budget"]["calls"]) == (None, 0)
    assert [it.result for it in night.run(DREAM_MERGE_WEEKLY="true").outcomes] == ["staged"]
