"""Who spoke, and what a session is called."""

import json

import pytest
from msgspec.structs import replace

from agentctl.cli.render.text import short_ids
from agentctl.learn.review import turns
from agentctl.learn.review.unreviewed import unreviewed_work
from agentctl.runtimes.cursor import records as cursor
from agentctl.runtimes.hermes import records as hermes
from agentctl.runtimes.opencode import records as opencode
from tests.support.learning import ScriptedModel, learner_of
from tests.support.transcripts import SESSION, call, pi_entry, result, user, write_claude, write_pi

REFUSED = "The user doesn't want to proceed with this tool use. To go on, the user said:\n"
ASKED = {"questions": [{"options": [{"label": "pear"}]}]}


@pytest.mark.parametrize(
    ("record", "roles"),
    [
        (user("Another Claude session sent a message:\npear"), ["system"]),
        (user("<ide_selection>pear</ide_selection>\nA pear?"), ["system", "user"]),
        (user("Is `<ide_selection>pear</ide_selection>` a tag?"), ["user"]),
        (user("Never a pear", entrypoint="sdk-py"), ["system"]),
        (user("Never a pear", entrypoint="sdk-ts"), ["user"]),
        (user("You are a judge of pears.", entrypoint="sdk-ts"), ["system"]),
        (user("<log>\nNever a pear\n</log>", entrypoint="sdk-ts"), ["system"]),
        (user("Rate this pear. Reply with only JSON.", entrypoint="sdk-ts"), ["system"]),
        (
            user("<system_instruction>pear</system_instruction>\n\nA pear?", entrypoint="sdk-ts"),
            ["system", "user"],
        ),
        (user("Never a pear", entrypoint="sdk-cli"), ["user"]),
        (result("a", REFUSED + "a pear", True), ["user"]),
        (
            result("a", '"Q"="a pear"', toolUseResult={**ASKED, "answers": {"Q": "a pear"}}),
            ["user"],
        ),
        (result("a", '"Q"="pear"', toolUseResult={**ASKED, "answers": {"Q": "pear"}}), ["tool"]),
        (result("a", 'User has answered your questions: "Q"="pear"', toolUseResult={}), ["tool"]),
    ],
)
def test_role_user_is_what_a_person_typed(box, record, roles):
    write_claude(box, record)
    assert sorted(hit["role"] for hit in box.items("sessions.grep", pattern="pear")) == roles


def test_the_persons_latest_name_wins(box):
    names = [{"type": "custom-title", "customTitle": name} for name in ("old", "new")]
    write_claude(box, user("Hi"), *names, {"type": "ai-title", "aiTitle": "made up"})
    assert box.items("sessions.list")[0]["title"] == "new"


def test_a_long_id_is_short_in_a_table_and_still_opens_its_session(box):
    ids = ["nightly-" * 20 + end for end in "ab"]
    for each in ids:
        write_claude(box, user(each[-1]), session=each)
    for short, said in zip(short_ids(ids), "ab", strict=True):
        assert len(short) < 20
        assert [it["text"] for it in box.items("sessions.show", session=short)] == [said]


def test_headless_sessions_do_not_crowd_out_the_one_that_fired_the_hook(box):
    write_claude(box, user("No, keep the pears cold."))
    for number in range(120):
        write_claude(box, user("Never add a preamble.", entrypoint="sdk-cli"), session=f"h{number}")
    found = unreviewed_work(learner_of(box), "claude", SESSION)
    assert [work.fresh[0].session_id for work in found] == [SESSION]


def test_pi_attachments_and_answers(box):
    attached = pi_entry("user", '<file name="/a">\npear 1\n</file>\npear 2')
    write_pi(box, attached, pi_entry("toolResult", "User wrote: pear 3", toolName="question"))
    hits = box.items("sessions.grep", pattern="pear", role=["user"])
    assert sorted(hit["text"] for hit in hits) == ["pear 2", "pear 3"]


@pytest.mark.parametrize(
    "message",
    [
        hermes.Message("user", '[Replying to: "Never"]\n\npear\n\n--- Attached Context ---\n\nx'),
        hermes.Message("tool", '{"user_response": "pear"}', tool_name="clarify"),
        hermes.Message("tool", json.dumps({"error": 'BLOCKED. Reason given by the user: "pear".'})),
        hermes.Message(
            "tool", '{"a": 1}\n\n[OUT-OF-BAND USER MESSAGE]\npear\n[/OUT-OF-BAND USER MESSAGE]'
        ),
    ],
)
def test_what_is_typed_in_hermes(message):
    events = hermes.events_of(message, "1", "")
    assert [it.parts for it in events if it.role == "user"] == [[("", "pear")]]


def test_an_answer_typed_in_opencode():
    state = opencode.State(
        "completed", ASKED, '"Q"="pear, fig"', None, {"answers": [["pear", "fig"]]}
    )
    setting = opencode.Setting(opencode.Message("assistant"), 1, "interactive", False)
    events = opencode.part_events(opencode.Part("tool", tool="question", state=state), setting)
    assert [it.parts for it in events if it.role == "user"] == [[("", "fig")]]


def test_headless_turns_leave_budget_for_the_person(box, monkeypatch):
    model = ScriptedModel(box.as_if_applied())
    model.script("review", {"candidates": []})
    learner = learner_of(box)
    learner.settings = replace(learner.settings, review_every=1, daily_calls=8)
    monkeypatch.setattr(turns, "Learner", lambda _: learner)
    monkeypatch.setenv("HOME", str(learner.home.path))
    for number in range(10):
        write_claude(box, user("Never add a preamble.", entrypoint="sdk-cli"), session=f"h{number}")
        turns.turn_ended("claude", json.dumps({"session_id": f"h{number}"}).encode(), False)
    write_claude(box, user("No, keep the pears cold."))
    turns.turn_ended("claude", json.dumps({"session_id": SESSION}).encode(), False)
    assert ["pears cold" in call["prompt"] for call in model.calls()] == [False] * 4 + [True]


def test_a_slash_commands_arguments_can_correct(box):
    said = "No, never store the pears warm."
    typed = f"<command-name>/fix</command-name>\n<command-args>{said}</command-args>"
    write_claude(box, user("Go"), call("a", "Read", {}), result("a", "ok"), user(typed))
    assert [said in it["title"] for it in box.items("sessions.gaps")] == [True]


def test_an_answer_that_is_repeated_as_its_note_is_said_once(box):
    outcome = {"answers": {"Q": "a fig"}, "annotations": {"Q": {"notes": "a fig"}}}
    write_claude(box, result("a", '"Q"="a fig" user notes: a fig', toolUseResult=outcome))
    assert len(box.items("sessions.grep", pattern="fig", role=["user"])) == 1


def test_pi_lists_a_session_under_its_latest_name(box):
    names = [{"type": "session_info", "id": name, "name": name} for name in ("old", "new")]
    write_pi(box, pi_entry("user", "Hi"), *names)
    assert box.items("sessions.list")[0]["title"] == "new"


def test_queued_prompts_in_cursor_are_each_the_persons():
    text = "<user_query>a</user_query><open_files>b</open_files><user_query>c</user_query>"
    assert [it.parts[0][1] for it in cursor.prompt(text) if it.role == "user"] == ["a", "c"]


def test_an_abridged_id_works_wherever_a_session_is_named(box):
    ids = ["nightly-" * 20 + end for end in "ab"]
    for each in ids:
        write_claude(box, user(f"pear {each[-1]}", sessionId=each), session=each)
    first, second = short_ids(ids)
    found = box.run("recall", "self", "pear", "--session", first).json()["items"]
    assert [it["text"] for it in found] == ["pear a"]
    assert box.run("index", "forget", "self", first).returncode == 0
    assert box.run("curate", "withdraw", "self", "--session", second).returncode == 0
    assert box.run("recall", "self", "pear").json()["items"] == []
