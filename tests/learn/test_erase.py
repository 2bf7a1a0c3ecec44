"""A withdrawn session is not quoted, and an erased one leaves no word in the home."""

import threading
import time

import pytest

from agentctl.core.writes import append_lines
from agentctl.learn import indexing
from agentctl.learn.curate import erase as erasing
from agentctl.learn.curate.withdraw import withdraw
from agentctl.store import thinking
from agentctl.store.journal import rewriting
from agentctl.store.journal.diary import Filed, palace_log
from agentctl.store.places import state_dir
from agentctl.store.tasks import Imported, Judge, TuningTask, import_log, imported_tasks
from tests.support.dreaming import files_of, memory_reply
from tests.support.learning import BODY, add_candidate, learner_of, skill_reply, when
from tests.support.planting import plant
from tests.support.transcripts import FORK, SESSION, user, write_claude
from tests.support.work import failure

WORD = "quokkafeed"
SAID = f"the {WORD} always needs utf-8"
SEEN = {"session_id": FORK, "anchor": SAID, "title": f"Mind the {WORD}", "idea": SAID}


def holders(box):
    word = WORD[1:].encode()
    return [
        str(path.relative_to(box.home))
        for path in box.home.rglob("*")
        if WORD in path.name or (path.is_file() and word in path.read_bytes())
    ]


def erase(box):
    learner = learner_of(box)
    withdraw(learner, FORK)
    return erasing.erase(learner, FORK)


@pytest.fixture
def taught(night, box):
    """FORK has taught the word in each way, between lessons of another session. It is gone now."""
    transcript = write_claude(box, user(f"No, {SAID}."), session=FORK)
    good = night.learn()
    edit = night.compose(skill_reply(action="update", body=BODY + SAID), id="c-edit", **SEEN)
    night.curate("adopt", edit["id"])
    bad = skill_reply(f"feed-{WORD}", body=BODY + SAID)
    night.compose(bad, id="c-skill", variables={"DREAM_MAX_NEW_SKILLS": "99"}, **SEEN)
    night.curate("pin", f"feed-{WORD}")
    memory = memory_reply(f"{WORD}-rule", description=SAID, body=SAID)
    night.compose(memory, id="c-memory", kind="memory", **SEEN)
    night.compose(memory_reply(), id="c-good", kind="memory")
    night.compose({"action": "reject", "reason": f"{WORD} is known"}, id="c-no", **SEEN)
    add_candidate(box, "c-both", **SEEN)
    add_candidate(box, "c-both", title="Order migrations")
    folder = thinking.runs_dir(box.home) / "t-1"
    about = {"subject": WORD, "trigger": "mcp", "runtime": "claude", "status": "failed"}
    thinking.write(
        folder,
        thinking.RunMeta(id="t-1", question=SAID, session_id=FORK, **about),
        thinking.Tree(thoughts=[thinking.Thought(id=1, parent=0, text=SAID)]),
        thinking.Insights(),
        thinking.Failures(),
        thinking.Questions(questions=[SAID]),
    )
    tasks = [
        TuningTask(task_id=it, task=text, judge=Judge("rubric", rubric=text), sessions=(it,))
        for it, text in ((FORK, SAID), (SESSION, "Migrate"))
    ]
    import_log(box.home).append(Imported(skill=None, tasks=tuple(tasks)))
    patch = f"diff --git a/feed-{WORD}/SKILL.md\n+{SAID}\ndiff --git a/other/SKILL.md\n+Steps\n"
    box.write(state_dir(box.home) / "patches/one.patch", patch)
    transcript.unlink()
    return good


def test_a_withdrawn_session_is_not_quoted_and_an_erased_one_leaves_no_word(taught, night, box):
    before = files_of(box.home)
    foreseen = night.curate("withdraw", "--session", FORK, "--erase", "--dry-run").items
    assert {f"feed-{WORD}", "t-1", "c-both"} <= {it["name"] for it in foreseen}
    assert {path: it for path, it in files_of(box.home).items() if it} == {
        path: it for path, it in before.items() if it
    }

    night.curate("withdraw", "--session", FORK)

    for verb in ("candidates", "think.list", "dream.log", "report"):
        assert WORD not in str(items := box.items(verb)) and items, verb
    assert WORD not in str(box.items("think.show", run="t-1"))
    for id in ("c-edit", "c-good", "c-both"):
        assert WORD not in night.curate("show", id).stdout
    both = night.candidate("c-both")
    assert (both["title"], both["count"], both["status"]) == ("Order migrations", 1, "pending")
    assert holders(box)

    done = night.curate("withdraw", "--session", FORK[:8], "--erase").items

    assert holders(box) == []
    assert any("transcript" in it["name"] for it in done if it["kind"] == "copy")
    assert night.candidate("c-both") == both
    assert night.states() == {"add-migration": "active"}
    assert [it.task for it in imported_tasks(box.home, learner_of(box).problems)] == ["Migrate"]
    assert "+Steps" in (state_dir(box.home) / "patches/one.patch").read_text()
    assert "+Add a new one instead." in night.curate("show", "c-good").stdout
    for name in ("add-migration", "append-only"):
        assert night.curate("history", name).items[-1]["diff"]
        night.curate("rollback", name)
        night.curate("restore", name)
    assert not any(it.changed for it in erase(box))


def test_the_tasks_of_a_withdrawn_session_are_not_listed(taught, night, box):
    assert WORD in box.run("dream", "tasks", "self").stdout

    night.curate("withdraw", "--session", FORK)

    listed = box.run("dream", "tasks", "self").stdout
    assert WORD not in listed and "Migrate" in listed


def test_an_archived_skill_of_a_withdrawn_session_is_listed_without_its_words(taught, night, box):
    night.curate("archive", "add-migration")
    night.curate("withdraw", "--session", FORK)

    rows = box.items("skills", state="archived")

    assert {it["name"]: it["description"] == "(withdrawn)" for it in rows} == {
        "add-migration": False,
        f"feed-{WORD}": True,
    }


def test_erasing_that_is_cut_short_anywhere_is_finished_by_the_next(taught, box, monkeypatch):
    withdraw(learner_of(box), FORK)

    def dies_after_a_change(path, rewritten):
        if rewriting.rewrite_lines(path, rewritten):
            raise KeyboardInterrupt

    monkeypatch.setattr(erasing, "rewrite_lines", dies_after_a_change)
    deaths = 0
    while True:
        try:
            erase(box)
            break
        except KeyboardInterrupt:
            deaths += 1

    assert (deaths > 5, holders(box)) == (True, [])


def test_a_lesson_that_was_edited_stays_a_persons_until_it_is_deleted(taught, night, box):
    path = night.skills / f"feed-{WORD}/SKILL.md"
    path.write_text(mine := path.read_text() + "Mine.\n")

    for _ in range(2):
        done = night.curate("withdraw", "--session", FORK, "--erase").items
        assert any(str(path) in (it["note"] or "") for it in done) and path.read_text() == mine
    assert not [it for it in holders(box) if "versions" in it]
    path.unlink()
    path.parent.rmdir()
    erase(box)

    assert holders(box) == []


def test_a_line_that_waits_for_a_rewrite_lands_in_the_new_file(tmp_path):
    path = tmp_path / "log"
    path.write_bytes(b"old\n")
    appender = threading.Thread(target=append_lines, args=(path, b"late\n"))

    def rewritten(line):
        appender.start()
        time.sleep(0.1)
        return b"new\n"

    rewriting.rewrite_lines(path, rewritten)
    appender.join()

    assert path.read_bytes() == b"new\nlate\n"


def test_erasing_a_part_of_a_merge_leaves_the_other_part_whole(night, box):
    transcript = write_claude(box, user(SAID), session=FORK)
    good = night.learn("good-one").read_bytes()
    night.compose(skill_reply(f"{WORD}-one"), **SEEN)
    night.model.script("merge", skill_reply(f"all-{WORD}", action="merge", reason=SAID))
    night.curate("adopt", night.run(DREAM_MERGE_WEEKLY="1").outcomes[0].candidate)
    transcript.unlink()

    erase(box)

    assert (holders(box), (night.skills / "good-one/SKILL.md").read_bytes()) == ([], good)
    assert night.states() == {"good-one": "active"}


def test_erasing_a_part_of_a_consolidation_leaves_the_other_memories(night, box):
    transcript = write_claude(box, user(SAID), session=FORK)
    night.compose(memory_reply("good", body="Long. " * 60), id="c-1", kind="memory")
    night.compose(memory_reply(WORD, body=f"{SAID}. " * 12), id="c-2", kind="memory", **SEEN)
    both = memory_reply(f"all-{WORD}", description=SAID, replaces=["good", WORD])
    night.model.script("consolidate", {"memories": [both]})
    full = {"DREAM_MEMORY_CHARS": "900"}
    row = night.compose(memory_reply("new", body="More. " * 20), kind="memory", variables=full)
    assert "consolidated 2" in row["reason"]
    transcript.unlink()

    erase(box)

    assert holders(box) == []
    assert sorted(it.name for it in box.home.glob(".claude/projects/*/memory/*")) == [
        "MEMORY.md",
        "good.md",
        "new.md",
    ]


def test_a_gap_that_other_sessions_share_loses_the_erased_ones_wording(night, box):
    refusal = {"action": "reject", "reason": "known"}
    night.model.script("compose", when(WORD, refusal | {"reason": f"{WORD} is known"}, refusal))
    paths = [
        write_claude(box, *failure(1, f"Cannot find module /srv/{word}/a.js or"), session=session)
        for session, word in (("s-1", "app"), ("s-2", "app"), (FORK, WORD))
    ]
    night.run(DREAM_LOOKBACK_HOURS="24")
    [row] = [it for it in box.items("candidates") if it["count"] == 3]
    assert WORD in row["anchor"] + row["title"]
    paths[-1].unlink()

    erase(box)

    assert (holders(box), night.candidate(row["id"])["count"]) == ([], 2)


def test_a_palace_that_cannot_be_reached_is_an_error(night, box):
    palace_log(box.home).append(Filed(what="session", key=SESSION, drawers=("1",)))
    box.write(".config/agentctl/self.yaml", "mempalace_command: /nowhere/server\n")

    done = night.curate("withdraw", "--session", SESSION, "--erase", status=4)

    assert [it["code"] for it in done.json()["errors"]] == ["not_erased"]


@pytest.mark.parametrize("runtime", ["codex", "hermes", "opencode"])
def test_an_erased_session_of_another_runtime_stays_only_in_that_runtimes_files(box, runtime):
    plant(box, runtime, SAID)
    theirs = holders(box)
    sessions = {it["session_id"] for it in box.items("sessions.grep", pattern=WORD)}
    box.write(".config/agentctl/self.yaml", "recall_days: 3650\n")
    indexing.update(learner_of(box))
    for session in sessions:
        add_candidate(box, f"c-{session}", **SEEN | {"session_id": session})
    assert any(it.endswith("recall.db") for it in holders(box))

    for session in sessions:
        withdraw(learner := learner_of(box), session)
        erasing.erase(learner, session)

    assert sorted(holders(box)) == sorted(theirs)
