"""Which days count as idle, and what a skill's count of them does to it."""

import json
import os
import time
import uuid

import pytest
import time_machine

from agentctl.core.problems import Problems
from agentctl.core.times import now
from agentctl.learn import dream
from agentctl.learn.age import age
from agentctl.learn.brake import pause_home, unpause_home
from agentctl.store.jobs import AppliedJob, jobs_path, render_jobs
from agentctl.store.journal.skill_states import SkillMark, mark_log, standings
from agentctl.store.pauses import Pause
from tests.support.dreaming import files_of, memory_reply
from tests.support.learning import learner_of
from tests.support.transcripts import ago, call, result, user, write_claude

DAY = 86400
STAMPED = "---\nname: {}\ndescription: Old.\nmetadata:\n  created_by: agent\n---\nText.\n"


class Life:
    """A home whose clock stands still, on a day that is counted from the test's start."""

    def __init__(self, box, clock):
        self.box, self._clock, self._start = box, clock, time.time()

    def on(self, day):
        self._clock.move_to(self._start + day * DAY)
        return self

    def until(self, day):
        """With a session often enough to show that the days did pass."""
        while (today := (time.time() - self._start) / DAY) + 25 < day:
            self.on(today + 25).work()
        return self.on(day)

    def write(self, name="old", folder=".claude/skills", text=STAMPED):
        return self.touch(self.box.write(f"{folder}/{name}/SKILL.md", text.format(name)))

    def touch(self, path):
        os.utime(path, (time.time(),) * 2)
        return path

    def work(self, using=None):
        use = [call("s", "Skill", {"skill": using}), result("s", "Launching")] if using else []
        records = [{**each, "timestamp": ago()} for each in (user("Hello."), *use)]
        return self.touch(write_claude(self.box, *records, session=str(uuid.uuid4())))

    def mark(self, mark):
        mark_log(self.box.home).append(SkillMark(runtime="claude", name="old", mark=mark))

    def age(self, dry_run=False, errors=0, **variables):
        learner = learner_of(self.box, dry_run, **variables)
        outcomes = [(each.name, each.result, each.reason) for each in age(learner)]
        assert len(learner.problems.errors) == errors, learner.problems.errors
        return outcomes

    def idle(self):
        """Of each skill that has been idle for a day or more."""
        outcomes = self.age(dry_run=True, DREAM_STALE_DAYS="1", DREAM_ARCHIVE_DAYS="1")
        return {name: int(reason.split()[2]) for name, _, reason in outcomes if reason}


@pytest.fixture
def life(box):
    with time_machine.travel(int(time.time()), tick=False) as clock:
        yield Life(box, clock)


def test_a_skill_is_stale_from_its_30th_idle_day_and_archived_on_its_90th(life):
    path, _ = life.write(), life.work()
    second = 1 / DAY

    story = [life.until(day).age() for day in (30 - second, 30, 90 - second, 90)]

    stale, archived = ("old", "stale", "idle for 30 days"), ("old", "archived", "idle for 90 days")
    assert story == [[], [stale], [], [archived]]
    assert not path.parent.exists()


@pytest.mark.parametrize(("has_dreamt", "idle"), [(False, 200), (True, 1)])
def test_one_session_vouches_only_for_a_leap_from_before_the_first_night(life, has_dreamt, idle):
    life.write(), life.work()
    if has_dreamt:
        dream.run(learner_of(life.box, DREAM_LOOKBACK_HOURS="0"))
    life.on(199).work()
    assert life.on(200).idle() == {"old": idle}


def test_paused_days_are_not_idle(life):
    home = life.box.home
    life.write(), life.work()
    life.until(10)
    pause_home(home, Pause(by="op", at=now()))
    life.until(110)
    unpause_home(home, keeps_own=False)
    life.until(115).work()

    assert (life.age(), life.idle()) == ([], {"old": 15})


def test_a_use_revives_a_skill_once_and_outlasts_its_transcript(life):
    life.write(), life.work()
    life.on(30).age()
    transcript = life.on(31).work(using="old")

    assert [life.age(), life.on(32).age()] == [[("old", "revived", None)], []]

    transcript.unlink()
    assert life.on(40).idle() == {"old": 9}
    marks = [it.mark for it in mark_log(life.box.home).read(Problems("self"))]
    assert marks == ["stale", "used", "revived"]


def test_only_a_learned_skills_uses_are_journaled(life):
    life.write("old"), life.write("unused")
    life.write("mine", text="---\ndescription: Mine.\n---\n")
    life.work(using="mine"), life.work(using="old")
    life.age()
    known = standings(life.box.home, Problems("self"))
    assert {name: (it.uses, it.last_used) for (_, name), it in known.items()} == {"old": (1, ago())}


def test_a_dry_run_tells_all_and_writes_nothing(life):
    life.write("oldest"), life.work()
    life.until(50).write("older"), life.write("used"), life.work()
    life.until(90).work(using="used")
    before = files_of(life.box.home)

    told = life.age(dry_run=True)

    assert files_of(life.box.home) == before
    assert [each[:2] for each in told] == [("older", "stale"), ("oldest", "archived")]
    assert life.age() == told


@pytest.mark.parametrize(
    ("kept_for", "next_look", "idle"),
    [(30, 29, 29), (30, 30, 0), (7, 6, 6), (7, 7, 0), (365, 29, 29), (365, 30, 0)],
)
def test_days_with_no_transcript_are_idle_only_if_none_can_have_expired(
    life, kept_for, next_look, idle
):
    life.box.write(".claude/settings.json", json.dumps({"cleanupPeriodDays": kept_for}))
    life.write()
    life.on(-5).age(), life.on(-3).age(), life.on(0).age()
    assert life.on(next_look).idle().get("old", 0) == idle


def test_watched_days_add_up_once_each_across_a_gap(life):
    life.write()
    first = life.work()
    life.on(5).age(), life.on(10).age()
    first.unlink()
    life.on(100).work()
    life.on(101).age()
    assert life.on(103).idle() == {"old": 13}


def test_each_runtime_ages_its_skills_by_its_own_transcripts(life):
    life.write("old"), life.work()
    life.write("of-pi", ".pi/agent/skills")
    assert life.until(50).age() == [("old", "stale", "idle for 50 days")]
    assert life.on(53).idle() == {"old": 53, "of-pi": 3}


def test_an_unpinned_skill_ages_again(life):
    life.write(), life.work()
    life.until(40).mark("pinned")
    assert life.age() == []
    life.mark("unpinned")
    assert life.age() == [("old", "stale", "idle for 40 days")]
    life.mark("pinned")
    assert life.age() == [("old", "revived", None)]


@pytest.mark.parametrize(
    ("name", "prompt", "is_exempt"),
    [("j", "Run /OLD.", True), ("old", "Go.", True), ("j", "Run bold, a-old, old-b, older", False)],
)
def test_a_skill_that_a_job_names_is_exempt(life, name, prompt, is_exempt):
    life.write(), life.work()
    job = AppliedJob(name=name, schedule="", prompt=prompt, runtime="claude", workspace="/")
    life.box.write(jobs_path(life.box.home), render_jobs([job]))
    assert life.until(40).idle() == ({} if is_exempt else {"old": 40})


def test_nothing_ages_while_the_jobs_cannot_be_read(life):
    life.box.write(jobs_path(life.box.home), "{")
    assert life.age() == []
    life.write(), life.work()
    assert life.on(100).age(errors=1) == []


def test_a_skill_that_the_runtime_does_not_load_has_had_no_chance(life):
    life.write("off"), life.write("on"), life.work()
    life.box.write(".claude/settings.json", json.dumps({"skillOverrides": {"off": "off"}}))
    assert life.on(20).idle() == {"on": 20}


def test_a_skill_that_is_deleted_meanwhile_does_not_stop_the_rest(life):
    _, gone, _ = map(life.write, "abc")
    life.work(), life.until(100)
    ageing = age(learner_of(life.box))
    assert next(ageing).name == "a"
    gone.unlink()
    assert [each.name for each in ageing] == ["c"]


def test_neither_a_memory_nor_an_edited_skill_ages_and_an_old_file_date_ages_nothing(life, night):
    life.on(-100).work()
    life.on(0)
    night.compose(memory_reply(), kind="memory")
    edited, kept = night.learn("edited"), night.learn("kept")
    edited.write_text(edited.read_text() + "Mine now.\n")
    life.on(-100).touch(kept)
    assert life.on(20).idle() == {"kept": 20}


def test_a_memory_does_not_revive_the_skill_of_its_name(life, night):
    life.write()
    night.compose(memory_reply("old"), kind="memory")
    assert [len(life.on(day).age()) for day in (30, 31)] == [1, 0]
