"""Who spoke, and what a session is called."""

import pytest

from agentctl.cli.render.text import short_ids
from agentctl.learn.review.unreviewed import unreviewed_work
from tests.support.learning import learner_of
from tests.support.transcripts import SESSION, result, user, write_claude

REFUSED = "The user doesn't want to proceed with this tool use. To go on, the user said:\n"
ASKED = {"questions": [{"options": [{"label": "pear"}]}]}


@pytest.mark.parametrize(
    ("record", "roles"),
    [
        (user("Another Claude session sent a message:\npear"), ["system"]),
        (user("<ide_selection>pear</ide_selection>\nA pear?"), ["system", "user"]),
        (user("Is `<ide_selection>pear</ide_selection>` a tag?"), ["user"]),
        (user("Never a pear", entrypoint="sdk-ts"), ["system"]),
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
