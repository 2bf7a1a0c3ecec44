"""The loop knows of the library's copies, and never changes them."""

import json
import os

import pytest
from msgspec.structs import replace

from agentctl.learn.pull_request import _new_skills
from agentctl.store.library.copies import File
from tests.support import lessons
from tests.support.copies import copy_of, give, memory, skill
from tests.support.dreaming import files_of, memory_reply
from tests.support.learning import learner_of, skill_reply
from tests.support.transcripts import ago, user, write_claude

# As when the library took it from a learned skill's folder.
STAMPED = copy_of("skill", "ship-it", "Ship a release\ncreated_by: agent", "Tag.", {}, None, None)


def test_a_copy_never_ages_though_it_bears_the_stamp(night):
    box = night.box
    give(box, STAMPED)
    twin = box.write(".claude/skills/twin/SKILL.md", STAMPED.files[0].content)
    for path in (twin, night.skills / "ship-it/SKILL.md"):
        os.utime(path, (0, 0))
    for days in (4, 3, 2, 1):
        write_claude(box, user("Hello.", timestamp=ago(days=days)), session=f"ago-{days}")

    night.run(DREAM_STALE_DAYS="1", DREAM_ARCHIVE_DAYS="2", DREAM_LOOKBACK_HOURS="0")

    assert night.states() == {"ship-it": None}
    assert night.states(state="archived") == {"twin": "archived"}


def test_copies_are_not_tuned_merged_or_offered_where_the_same_lessons_are(night):
    box, names = night.box, ("add-column", "new-column")
    for name in names:
        lessons.write(box, name, kind="skill", body=skill_reply()["body"])
    texts = [(night.skills / name / "SKILL.md").read_bytes() for name in names]
    judge = {"kind": "rule", "checks": [{"op": "section_present", "arg": "Rollback"}]}
    tasks = [{"task_id": n, "task": f"Add column {n}", "judge": judge} for n in range(20)]
    file = box.write("tasks.jsonl", "\n".join(map(json.dumps, [{"reviewed": True}, *tasks])))
    box.run("dream", "tasks", "self", "--import", file, "--for", names[0]).check_returncode()

    def planned():
        switches = ("AGENTCTL_TUNE_NIGHTLY", "DREAM_MERGE_WEEKLY")
        dream = night.run(dry_run=True, **dict.fromkeys(switches, "true"))
        return {it.task for it in dream.would_call}, len(_new_skills(learner_of(box)))

    assert planned() == ({"replay", "merge"}, 2)
    for name in names:
        night.curate("archive", name)
    copies = [
        replace(skill(name=name), files=(File(path="SKILL.md", content=text),))
        for name, text in zip(names, texts, strict=True)
    ]
    assert len(give(box, *copies).changes) == 2
    assert planned() == (set(), 0)
    assert box.run("dream", "tune", "self", names[0]).returncode == 2


def test_a_copy_takes_no_room_in_memory_so_is_never_consolidated(night):
    give(night.box, memory("word " * 300, project="/srv/app"))
    row = night.compose(memory_reply(), kind="memory", variables={"DREAM_MEMORY_CHARS": "1000"})
    assert row["status"] == "composed" and night.model.calls("consolidate") == []


def test_a_copy_counts_against_no_cap(night):
    give(night.box, STAMPED)
    row = night.compose(skill_reply(), variables={"DREAM_MAX_SKILLS": "1"})
    assert row["status"] == "composed"


@pytest.mark.parametrize("project", [None, "/srv/app"])
def test_the_model_is_shown_a_copy_and_cannot_change_it(night, project):
    give(night.box, memory(project=project), memory("Elsewhere.", "far", project="/srv/other"))
    before = files_of(night.box.home / ".claude")

    row = night.compose(memory_reply("no-fridays", action="update"), kind="memory")

    prompt = str(night.model.calls("compose")[0])
    assert prompt.count("Never on a Friday.") == 1 and "Elsewhere." not in prompt
    assert row["status"] == "needs_review" and "the library's" in row["reason"]
    assert files_of(night.box.home / ".claude") == before


def test_a_lesson_shares_a_file_with_a_copy_and_cannot_take_its_name(box):
    give(box, memory(), runtime="pi")
    lessons.write(box, runtime="pi")
    with pytest.raises(Exception, match="is taken"):
        lessons.write(box, "no-fridays", runtime="pi")
    give(box, runtime="pi")
    assert [(it.key.name, it.is_edited) for it in lessons.live(box)] == [("rule", False)]


@pytest.mark.parametrize("command", ["archive", "rollback", "pin"])
def test_curate_says_whose_it_is(night, command):
    give(night.box, skill(), memory())
    for name in ("ship-it", "no-fridays"):
        assert "is the library's" in night.curate(command, name, status=2).stderr
