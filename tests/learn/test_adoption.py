"""Putting a proposal in effect: what it may overwrite, where it goes, and what is recorded."""

from concurrent.futures import ThreadPoolExecutor, wait

import pytest
from msgspec.structs import replace

from agentctl.core.problems import Problems
from agentctl.learn.lessons.adoption import is_over_budget
from agentctl.learn.lessons.decisions import settle, stage
from agentctl.learn.lessons.learned import Key, Learned
from agentctl.learn.lessons.plans import Keep, Plan, Rewrite
from agentctl.learn.lessons.policy import Ruling
from agentctl.learn.lessons.transaction import writing
from agentctl.store.journal.changes import done_changes
from agentctl.store.journal.verdicts import Verdict, latest_verdicts, verdict_log
from agentctl.store.journal.withdrawals import Withdrawal, withdrawal_log
from tests.learn.test_form import memory, skill
from tests.support.dreaming import files_of
from tests.support.learning import BODY, add_candidate, learner_of
from tests.support.transcripts import PROJECT, SESSION

SKILL = ".claude/skills/add-migration/SKILL.md"
MINE = "---\nname: {}\ndescription: Mine.\n---\nMine.\n"


class Desk:
    def __init__(self, box):
        self.box, self._count = box, 0
        for root in (".claude/projects", ".pi/agent/sessions"):
            (box.home / root).mkdir(parents=True, exist_ok=True)

    def candidate(self):
        self._count += 1
        id = add_candidate(self.box, f"c-{self._count}", title=f"Idea {self._count}")
        return next(row for row in learner_of(self.box).ask("candidates").items if row.id == id)

    def settle(self, ruling, row=None, dry_run=False):
        return settle(learner_of(self.box, dry_run), "compose", row or self.candidate(), ruling)

    def adopt(self, proposal):
        """Gives the reason of a refusal, which must keep the draft and change no lesson."""
        before = self.files()
        outcome = self.settle(Ruling("composed", "made", proposal))
        verdict = latest_verdicts(self.box.home, Problems("self"))[outcome.candidate]
        assert (verdict.status, verdict.reason) == (outcome.result, outcome.reason)
        if outcome.result == "composed":
            assert (verdict.proposal, self.files() != before) == (None, True)
            return None
        assert (verdict.status, verdict.proposal) == ("needs_review", proposal)
        assert self.files() == before
        return outcome.reason

    def files(self):
        return files_of(self.box.home / ".claude") | files_of(self.box.home / ".pi")

    def live(self):
        return {key.name: it for key, it in Learned(learner_of(self.box)).live.items()}

    def on(self, *names):
        return {"action": "update", "based_on": {it: self.live()[it].version for it in names}}

    def verdicts(self):
        return [(it.status, it.reason) for it in verdict_log(self.box.home).read(Problems("self"))]


@pytest.fixture
def desk(box):
    return Desk(box)


@pytest.mark.parametrize(
    ("path", "draft", "is_taken"),
    [
        (".claude/skills/add-migration/notes.txt", skill(), True),
        (".claude/skills/Add-Migration/SKILL.md", skill(), True),
        ("../work/" + SKILL, skill(cwd="/no/such/folder"), True),
        (".claude/skills/other/SKILL.md", skill(), False),
        (".pi/agent/skills/add-migration/SKILL.md", skill(), False),
        (f"{PROJECT}/memory/append-only.md", memory(cwd="/srv/app"), True),
        (f"{PROJECT}/memory/other.md", memory(cwd="/srv/app"), False),
        (".pi/agent/AGENTS.md", replace(memory(), runtime="pi"), False),
    ],
)
def test_a_name_that_a_person_uses_is_taken(desk, box, path, draft, is_taken):
    box.write(path, MINE.format(draft.name))
    assert desk.adopt(draft) == (f"the name {draft.name!r} is taken" if is_taken else None)


def test_a_skill_of_the_project_that_it_came_from_is_not_hidden(desk, box):
    box.write(f"project/{SKILL}", MINE)
    assert "is taken" in desk.adopt(skill(cwd=str(box.home / "project")))


def test_a_learned_name_stays_taken_in_any_folder_and_once_it_is_gone(desk, box):
    desk.adopt(memory(cwd="/srv/a"))
    path = desk.live()["append-only"].path
    path.rename(path.with_name("renamed.md"))
    for name in ("append-only", "renamed"):
        assert "is taken" in desk.adopt(memory(name=name, cwd="/srv/b"))


@pytest.mark.parametrize("since", ["updated", "edited", "edited before", "deleted"])
def test_an_edit_overwrites_only_our_version_that_it_was_based_on(desk, box, since):
    desk.adopt(skill())
    path, base = box.home / SKILL, desk.on("add-migration")
    if since == "updated":
        assert desk.adopt(skill(body=BODY + "Two.", **base)) is None
    elif since == "deleted":
        path.unlink()
    else:
        path.write_text(path.read_text() + "Mine now.\n")
        base = desk.on("add-migration") if since == "edited before" else base

    assert "has changed since" in desk.adopt(skill(body=BODY + "Three.", **base))


def test_a_skill_is_written_as_a_skill(desk, box):
    desk.adopt(skill(sessions=(SESSION,)))
    front, body = (box.home / SKILL).read_text().split("\n---\n")
    assert "type:" not in front and BODY in body and SESSION in body


def test_a_merge_rewrites_the_skill_of_its_name_and_archives_the_other(desk, box):
    desk.adopt(skill(name="a")), desk.adopt(skill(name="b"))

    assert desk.adopt(skill(name="b", body=BODY + "Both.", **desk.on("a", "b"))) is None

    assert {name: "Both." in it.body for name, it in desk.live().items()} == {"b": True}
    assert [row["name"] for row in box.items("skills", state="archived")] == ["a"]
    change = list(done_changes(box.home, Problems("self")))[-1]
    assert (change.name, [kept.name for kept in change.kept]) == ("b", ["a", "b"])


def test_a_memory_is_edited_where_it_is_and_only_what_differs_is_written(desk, box):
    desk.adopt(memory(cwd="/srv/a"))
    path = desk.live()["append-only"].path

    desk.adopt(memory(cwd="/srv/b", body="\nNew.\n", **desk.on("append-only")))

    lesson = desk.live()["append-only"]
    assert (lesson.path, lesson.type, lesson.body.strip()) == (path, "feedback", "New.")
    [step] = list(done_changes(box.home, Problems("self")))[-1].steps
    assert box.home / step.path == path


def test_memories_that_are_merged_go_with_their_lines_of_the_index(desk):
    desk.adopt(memory(name="a")), desk.adopt(memory(name="b"))
    desk.adopt(memory(name="both", **desk.on("a", "b")))
    folder = desk.live()["both"].path.parent
    assert sorted(it.name for it in folder.iterdir()) == ["MEMORY.md", "both.md"]
    assert (folder / "MEMORY.md").read_text().count("\n") == 1


def test_a_memory_with_no_place_in_the_home_waits(desk, box):
    box.write(".claude/settings.json", f'{{"autoMemoryDirectory": "{box.root}/outside"}}')
    assert "outside the home" in desk.adopt(memory())


def test_a_budget_is_shared_by_the_memories_that_are_loaded_together(desk, box):
    def note(name, size, **fields):
        return memory(name=name, description="d", body="x" * (size - 1), **{"cwd": "/a"} | fields)

    for each in (note("a", 10), note("b", 20, cwd="/b"), note("me", 40, type="user")):
        desk.adopt(each)
    learner = learner_of(box, DREAM_MEMORY_CHARS="100", DREAM_PROFILE_CHARS="50")
    learned = Learned(learner)
    # A file ends in a newline.
    extra = len(desk.live()["a"].body) - 9

    for name, room, fields in [
        ("new", 90 - extra, {}),
        ("new", 80 - extra, {"cwd": "/b"}),
        ("new", 10 - extra, {"type": "user"}),
        ("a", 100, {"cwd": "/b", **desk.on("a")}),
    ]:
        drafts = (note(name, size, **fields) for size in (room, room + 1))
        assert [is_over_budget(learner, learned, it) for it in drafts] == [False, True], fields
    assert not is_over_budget(learner, learned, skill())


@pytest.mark.parametrize("status", ["rejected", "withdrawn", "staged"])
def test_what_was_decided_meanwhile_stands(desk, box, status):
    row = desk.candidate()
    verdict_log(box.home).append(Verdict(candidate=row.id, status=status, reason="theirs"))
    outcome = desk.settle(Ruling("composed", "made", skill()), row)
    assert (outcome.result, outcome.reason, outcome.name) == (status, "theirs", row.title)
    assert (desk.verdicts(), desk.live()) == ([(status, "theirs")], {})


def test_a_ruling_waits_for_a_rejection_that_is_being_written(desk, box):
    row = desk.candidate()
    with ThreadPoolExecutor() as pool, writing(box.home, Problems("self")):
        settled = pool.submit(desk.settle, Ruling("composed", "made", skill()), row)
        # Time enough to look at the verdicts, if it did so without the lock.
        wait([settled], timeout=0.3)
        verdict_log(box.home).append(Verdict(candidate=row.id, status="rejected"))
    assert (settled.result().result, settled.result().reason, desk.live()) == ("rejected", "", {})


@pytest.mark.parametrize("status", ["composed", "staged"])
def test_no_draft_of_a_withdrawn_session_is_kept(desk, box, status):
    withdrawal_log(box.home).append(Withdrawal(session_id=SESSION))
    assert desk.settle(Ruling(status, "made", skill(sessions=("s", SESSION)))).result == "pending"
    assert (desk.verdicts(), desk.live()) == ([], {})


def test_a_candidate_that_waits_is_journaled_once_for_each_reason(desk):
    row, story = desk.candidate(), [("pending", "cap"), ("pending", "other"), ("covered", "other")]
    for status, reason in [story[0], *story]:
        assert desk.settle(Ruling(status, reason), row).result == status
    assert desk.verdicts() == story


def test_neither_a_dry_run_nor_a_staged_draft_changes_a_lesson(desk):
    assert desk.settle(Ruling("composed", "made", skill()), dry_run=True).name == "add-migration"
    assert desk.settle(Ruling("staged", "waits", skill(name="x" * 999))).name == "x" * 100
    assert (desk.verdicts(), desk.live()) == ([("staged", "waits")], {})


def test_a_ruling_that_brings_its_plan_is_carried_out_by_it(desk, box):
    path = box.home / "planned.md"
    steps, keeps = [Rewrite(path, None, b"x")], [Keep("a", path, b"x")]
    plan = Plan("merge", "memory", "claude", "a", "why", steps, keeps)
    desk.settle(Ruling("composed", "made", memory(), plan))
    assert (path.read_text(), desk.files()) == ("x", {})


@pytest.mark.parametrize(
    ("draft", "idea", "evidence"),
    [
        (skill(description="Use it.", sessions=("s1", "s2"), anchor="a"), "Use it.", ("s1", "a")),
        (None, "why", ("", "")),
    ],
)
def test_a_staged_proposal_becomes_a_candidate(box, draft, idea, evidence):
    key, ruling = Key("skill", "claude", "x"), Ruling("staged", "why", draft)
    stage(learner_of(box), "merge", "c-1", key, "Title", ruling, "merge")

    [row] = box.items("candidates")
    assert (row["status"], row["reason"], row["idea"]) == ("staged", "why", idea)
    assert [(it["session_id"], it["anchor"]) for it in row["evidence"]] == [evidence]
    assert latest_verdicts(box.home, Problems("self"))["c-1"].proposal == draft


def test_staging_waits_for_other_writers(box):
    key, ruling = Key("skill", "claude", "x"), Ruling("staged", "why", skill())
    with ThreadPoolExecutor() as pool, writing(box.home, Problems("self")):
        staged = pool.submit(stage, learner_of(box), "merge", "c-1", key, "Title", ruling, "merge")
        wait([staged], timeout=0.3)
        assert latest_verdicts(box.home, Problems("self")) == {}
    assert staged.result().result == "staged"
