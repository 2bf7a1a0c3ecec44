import pytest

from tests.support.dreaming import ANCHOR, memory_reply
from tests.support.learning import BODY, add_candidate, skill_reply
from tests.support.transcripts import FORK, SESSION, user, write_claude


def update(night, more, **candidate):
    row = night.compose(skill_reply(action="update", body=BODY + more), id=f"c-{more}", **candidate)
    night.curate("adopt", row["id"])


def test_rollback_walks_back_through_the_versions_and_history_keeps_them_all(night):
    path = night.learn()
    first = path.read_bytes()
    update(night, "two")
    second = path.read_bytes()
    update(night, "three")
    latest = night.curate("history", "add-migration").items[0]
    assert "+three" in latest["diff"] and "-two" in latest["diff"]

    night.curate("rollback", "add-migration")
    assert path.read_bytes() == second
    night.curate("rollback", "add-migration")
    assert path.read_bytes() == first
    night.curate("rollback", "add-migration")
    assert night.states(state="archived") == {"add-migration": "archived"}
    night.curate("restore", "add-migration")
    night.curate("rollback", "add-migration", "--to", latest["change"])
    assert "three" in path.read_text() and night.states() == {"add-migration": "active"}


def test_a_rejected_candidate_is_not_composed_until_it_is_sent_back(night, box):
    add_candidate(box)
    night.model.script("compose", skill_reply())
    night.curate("reject", "c-000001", "--reason", "wrong")
    assert night.run().outcomes == ()
    assert night.candidate("c-000001")["reason"] == "wrong"
    night.curate("retry", "c-000001")
    assert night.run().outcomes[0].result == "composed"


@pytest.mark.parametrize("command", ["pin", "archive", "rollback", "restore"])
def test_a_hand_written_skill_is_never_touched(night, box, command):
    mine = box.write(".claude/skills/mine/SKILL.md", "Mine.")
    assert "no learned skill" in night.curate(command, "mine", status=2).stderr
    assert mine.read_text() == "Mine."


def test_restore_overwrites_nothing(night, box):
    path = night.learn()
    night.curate("archive", "add-migration")
    box.write(path, "Mine.")
    assert "in the way" in night.curate("restore", "add-migration", status=1).stderr
    assert path.read_text() == "Mine."


def test_withdraw_takes_back_all_that_came_from_one_session_and_no_more(night, box):
    write_claude(box, user(ANCHOR), session=FORK)
    good = night.learn()
    clean = good.read_bytes()
    update(night, "tainted", session_id=FORK)
    night.compose(skill_reply("bad-skill"), id="c-skill", session_id=FORK)
    night.compose(memory_reply(), id="c-memory", kind="memory", session_id=FORK)
    add_candidate(box, "c-only", session_id=FORK)
    for session in (FORK, SESSION):
        add_candidate(box, "c-both", session_id=session)

    night.curate("withdraw", "--session", FORK[:8])

    assert good.read_bytes() == clean
    assert (night.states(), box.items("mem")) == ({"add-migration": "active"}, [])
    statuses = {row["id"]: row["status"] for row in box.items("candidates")}
    gone = dict.fromkeys(["c-tainted", "c-skill", "c-memory", "c-only"], "withdrawn")
    assert statuses == {**gone, "c-add-migration": "composed", "c-both": "pending"}
    assert not any(it["changed"] for it in night.curate("withdraw", "--session", FORK).items)
    night.model.script("compose", skill_reply("from-both"))
    night.run()
    assert FORK not in (night.skills / "from-both/SKILL.md").read_text()


def test_withdrawing_a_part_of_a_merge_brings_the_other_part_back(night, box):
    write_claude(box, user(ANCHOR), session=FORK)
    night.learn("good-one")
    night.compose(skill_reply("bad-one"), session_id=FORK)
    night.model.script("merge", skill_reply("both-ones", action="merge"))
    night.curate("adopt", night.run(DREAM_MERGE_WEEKLY="1").outcomes[0].candidate)
    night.curate("withdraw", "--session", FORK)
    assert night.states() == {"good-one": "active"}


def test_show_spells_out_what_is_invisible(night):
    row = night.compose(skill_reply(body=BODY + "a\u200bb\x1b[2J\U000e0041"))
    page = night.curate("show", row["id"], "-o", "table").stdout
    assert r"a\u200bb\x1b[2J\U000e0041" in page


def test_withdrawing_a_later_sighting_leaves_what_was_composed_without_it(night, box):
    night.learn()
    add_candidate(box, "c-add-migration", session_id=FORK)
    night.curate("withdraw", "--session", FORK)
    assert night.states() == {"add-migration": "active"}
    assert night.candidate("c-add-migration")["status"] == "composed"


def test_a_runtime_is_named_in_any_letter_case_and_sharing_needs_someone(night):
    night.learn()
    assert night.curate("pin", "add-migration", "--runtime", "Claude").items[0]["changed"]
    assert "runtime 'pi'" in night.curate("pin", "add-migration", "--runtime=pi", status=2).stderr
    assert "no other agent" in night.curate("share", "add-migration", status=2).stderr
