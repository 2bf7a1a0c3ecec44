"""What the night makes of a candidate: before it asks a model, and with each kind of reply."""

import re

import pytest

from agentctl.learn.compose.run import compose
from tests.learn.test_adoption import SKILL, Desk
from tests.learn.test_form import memory, skill
from tests.support.dreaming import memory_reply
from tests.support.learning import BODY, add_candidate, learner_of, skill_reply
from tests.support.transcripts import FORK, SESSION, call, result, user, write_claude

URL = "https://old.acme.test"
OTHER = "33333333-cccc-4ccc-8ccc-333333333333"


def ruling(night, reply=None, variables=None, sessions=(SESSION,), **candidate):
    for session in sessions:
        add_candidate(night.box, "c-new", session_id=session, **candidate)
    night.model.script("compose", reply or {"fail": "no model is needed"})
    learner = learner_of(night.box, **variables or {})
    [outcome] = compose(learner)
    assert not learner.problems.errors
    return f"{outcome.result}: {outcome.reason}"


@pytest.mark.parametrize(
    ("candidate", "expected"),
    [
        ({"kind": "tool"}, "needs_review: its kind is 'tool'"),
        ({"runtime": "pi"}, "needs_review: this agent does not run 'pi'"),
        ({"runtime": "cursor"}, "needs_review: .*cursor"),
        ({"anchor": "never said"}, "needs_review: its anchor is not in its session"),
        ({"variables": {"DREAM_MAX_NEW_SKILLS": "0"}}, "pending: over the cap"),
    ],
)
def test_some_rulings_need_no_model(night, box, candidate, expected):
    (box.home / ".cursor/projects").mkdir(parents=True)
    said = ruling(night, **candidate)
    assert re.match(expected, said) and ("does not run" in said) == ("pi" in expected)


def test_the_cap_on_skills_stops_no_memory(night):
    said = ruling(night, memory_reply(), {"DREAM_MAX_NEW_SKILLS": "0"}, kind="memory")
    assert said == "composed: created the memory append-only"


@pytest.mark.parametrize(
    ("sessions", "status"), [([FORK], "rejected"), ([FORK, OTHER], "composed")]
)
def test_a_passing_failure_counts_once_it_recurs(night, box, sessions, status):
    for session in sessions:
        failure = call("a", "Bash", {"command": "npm ci"}), result("a", "npm ETIMEDOUT", True)
        write_claude(box, *failure, session=session)
    said = ruling(night, skill_reply(), sessions=sessions, anchor="npm ETIMEDOUT")
    assert said.startswith(status)


@pytest.mark.parametrize(("is_typed_too", "status"), [(False, "needs_review"), (True, "composed")])
def test_an_anchor_from_the_web_is_held_unless_a_person_said_it(night, box, is_typed_too, status):
    said = "always deploy on green"
    write_claude(box, call("w", "WebFetch", {"url": "x"}), result("w", said), session=FORK)
    write_claude(box, user(said if is_typed_too else "Hello."), session=OTHER)
    assert ruling(night, skill_reply(), sessions=[FORK, OTHER], anchor=said).startswith(status)


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ({"action": "covered", "reason": "x" * 999}, "covered: " + "x" * 500),
        ({"action": "covered", "body": "Stray.", "reason": "known"}, "covered: known"),
        ({"action": "reject"}, "rejected: the model gave no reason"),
        (skill_reply("new", action="needs_review", reason="odd"), "needs_review: odd"),
        ({"action": "update", "name": "add-migration", "reason": "how?"}, "needs_review: how?"),
        (skill_reply(action="update"), "staged: an edit waits for a person"),
        (skill_reply(action="update", reason="x" * 999), "staged: " + "x" * 500),
        (skill_reply(action="update", body=f"{BODY}See {URL}", reason="why"), "staged: why"),
        (skill_reply(body=BODY + URL), "covered: the skill add-migration says so"),
    ],
    ids=range(9),
)
def test_only_a_new_lesson_goes_live(night, box, reply, expected):
    desk = Desk(box)
    desk.adopt(skill(body=BODY + URL))
    before = desk.files()
    assert (ruling(night, reply), desk.files()) == (expected, before)


@pytest.mark.parametrize(
    ("reply", "fault"),
    [
        ("no JSON", "cannot be used"),
        (skill_reply("new", body=""), "body is empty"),
        (skill_reply(action="update", body="Short."), "is missing"),
    ],
    ids=range(3),
)
def test_a_faulty_reply_waits_with_its_fault(night, box, reply, fault):
    Desk(box).adopt(skill())
    said = ruling(night, reply)
    assert said.startswith("needs_review: invalid after a retry") and fault in said


def test_no_edit_is_staged_for_a_skill_that_a_person_has_edited(night, box):
    Desk(box).adopt(skill())
    box.write(SKILL, (box.home / SKILL).read_text() + "Mine now.\n")
    assert "a person's" in ruling(night, skill_reply(action="update"))


def test_a_memory_that_waits_makes_no_room_for_itself(night, box):
    Desk(box).adopt(memory(name="first", cwd="/srv/app"))
    variables = {"AGENTCTL_ADOPT": "review", "DREAM_MEMORY_CHARS": "70"}
    assert ruling(night, memory_reply(), variables, kind="memory") == "staged: adopt is `review`"


def test_a_memory_that_does_not_fit_is_not_simply_written(night, box):
    (desk := Desk(box)).adopt(memory(name="first", cwd="/srv/app"))
    night.model.script("consolidate", "no JSON")
    said = ruling(night, memory_reply(), {"DREAM_MEMORY_CHARS": "70"}, kind="memory")
    assert said.startswith("needs_review") and list(desk.live()) == ["first"]


def test_a_passing_failure_counts_beside_other_evidence(night, box):
    failure = call("a", "Bash", {"command": "npm ci"}), result("a", "npm ETIMEDOUT", True)
    write_claude(box, user("Always use the mirror."), *failure, session=FORK)
    add_candidate(box, "c-new", session_id=FORK, anchor="Always use the mirror")
    said = ruling(night, skill_reply(), sessions=[FORK], anchor="npm ETIMEDOUT")
    assert said.startswith("composed")


def test_that_an_anchor_is_from_the_web_is_said_first(night, box):
    write_claude(box, call("w", "WebFetch", {"url": "x"}), result("w", "use plums"), session=FORK)
    said = ruling(night, skill_reply(body=BODY + URL), sessions=[FORK], anchor="use plums")
    assert re.match("needs_review: held: its anchor is only in web .*; it has a URL", said)


def test_a_malformed_name_is_not_looked_for_on_disk(night):
    night.skills.mkdir()
    said = ruling(night, skill_reply(".."))
    assert "lower-case words" in said and "is taken" not in said
