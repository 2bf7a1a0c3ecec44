"""What a person does during a dream-cycle stands, though the cycle has already looked."""

import os
import shlex
import time
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from agentctl.core.problems import Problems
from agentctl.learn.age import age
from agentctl.learn.lessons.transaction import writing
from agentctl.store.journal.skill_states import SkillMark, mark_log
from tests.support.dreaming import ANCHOR
from tests.support.learning import add_candidate, learner_of, skill_reply
from tests.support.sandbox import COMMAND
from tests.support.transcripts import FORK, SESSION, ago, user, write_claude

STAMPED = "---\ndescription: Old.\nmetadata:\n  created_by: agent\n---\nText.\n"


def dream_while(night, *words):
    """The model runs `agentctl curate WORDS` before it replies with a good skill."""
    curate = shlex.join([str(COMMAND), "curate", *words])
    meanwhile = f'[ "$AGENTCTL_TASK" != compose ] || {curate} </dev/null >&2'
    model = f"{meanwhile} && {night.box.env['AGENTCTL_MODEL_COMMAND']}"
    night.model.script("compose", skill_reply())
    command = shlex.join(["sh", "-c", model])
    dream = night.run(AGENTCTL_MODEL_COMMAND=command, DREAM_LOOKBACK_HOURS="0")
    assert dream.errors == () and len(night.model.calls("compose")) == 1
    return [(each.result, each.reason) for each in dream.outcomes if each.phase == "compose"]


def test_a_rejection_made_while_the_model_thinks_stands(night, box):
    id = add_candidate(box)

    outcomes = dream_while(night, "reject", "self", id, "--reason", "wrong")

    assert outcomes == [("rejected", "wrong")]
    assert (night.candidate(id)["status"], night.states()) == ("rejected", {})


def test_nothing_is_learned_from_a_session_withdrawn_while_the_model_thinks(night, box):
    # With evidence in another session it stays pending, so its status is no warning.
    write_claude(box, user(ANCHOR), session=FORK)
    for session in (SESSION, FORK):
        id = add_candidate(box, session_id=session)

    outcomes = dream_while(night, "withdraw", "self", "--session", FORK)

    assert outcomes == [("pending", "one of its sessions has just been withdrawn")]
    assert (night.candidate(id)["status"], night.states()) == ("pending", {})
    night.run()
    learned = (night.skills / "add-migration/SKILL.md").read_text()
    assert SESSION in learned and FORK not in learned


def write_old(box, name, text=STAMPED):
    path = box.write(f".claude/skills/{name}/SKILL.md", text)
    os.utime(path, (time.time() - 200 * 86400,) * 2)


def halfway_through_archiving(learner, box):
    for days in (200, 3, 2, 1):
        write_claude(box, user("Hello.", timestamp=ago(days=days)), session=f"ago-{days}")
    for name in ("first", "second"):
        write_old(box, name)
    ageing = age(learner)
    assert next(ageing).name == "first"
    return ageing


@pytest.mark.parametrize(
    ("meanwhile", "is_kept"),
    [
        pytest.param(lambda night: None, False, id="nothing"),
        pytest.param(lambda night: night.curate("pin", "second"), True, id="pin"),
        # As `cp -p` would, so that only its text tells of the edit.
        pytest.param(lambda night: write_old(night.box, "second", STAMPED + "!"), True, id="edit"),
    ],
)
def test_a_pin_or_an_edit_made_just_before_archiving_keeps_the_skill(
    night, box, meanwhile, is_kept
):
    ageing = halfway_through_archiving(learner := learner_of(box), box)

    meanwhile(night)

    assert [each.result for each in ageing] == ([] if is_kept else ["archived"])
    assert night.states() == ({"second": "active"} if is_kept else {})
    assert not learner.problems.errors


def test_ageing_waits_for_a_pin_that_is_being_written(box):
    ageing = halfway_through_archiving(learner_of(box), box)
    with ThreadPoolExecutor() as pool, writing(box.home, Problems("self")):
        rest = pool.submit(list, ageing)
        # Time enough to look at the pins, if it did so without the lock.
        wait([rest], timeout=0.3)
        mark_log(box.home).append(SkillMark(runtime="claude", name="second", mark="pinned"))
    assert rest.result() == []
