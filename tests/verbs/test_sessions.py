"""`sessions list` and `sessions show`."""

import pytest

from agentctl.core.errors import BadInput
from tests.support.transcripts import FORK, SESSION, ago, call, reply, user, write_claude


def test_list_has_one_row_a_session_newest_first(sample):
    rows = sample.items("sessions.list")

    assert len(rows) == 10
    assert [row["timestamp"] for row in rows] == sorted(
        (r["timestamp"] for r in rows), reverse=True
    )
    (parent,) = [row for row in rows if row["subagents"]]
    assert (parent["title"], parent["lane"]) == ("Dump the invoice audit log.", "headless")
    assert len(sample.items("sessions.list", lane="interactive")) == 2


def test_list_since_goes_by_last_activity(box):
    write_claude(box, user("old", timestamp=ago(days=9)), reply("x" * 90_000), {"type": "mode"})
    write_claude(box, user("older", timestamp=ago(days=10)), session=FORK)

    assert [row["session_id"] for row in box.items("sessions.list", since="1d")] == [SESSION]


def test_a_title_skips_commands_and_hides_secrets(box):
    write_claude(box, user("<command-name>/clear</command-name>"), user("use\n password=hunter2"))

    assert box.items("sessions.list")[0]["title"].startswith("use password=[redacted:")


def test_show_reads_around_every_hit(sample):
    hits = sample.items("sessions.grep", pattern="currency", context=1)
    assert len(hits) > 10

    for hit in hits:
        rows = sample.items(
            "sessions.show", session=hit["session_id"], event=hit["event_id"], context=1
        )
        expected = [*hit["before"], hit, *hit["after"]]
        assert [row["event_id"] for row in rows] == [row["event_id"] for row in expected]


def test_show_gives_uncut_text_in_written_order_with_subagents_last(sample):
    rows = sample.items("sessions.show", session="72b7937a")

    assert rows[0]["text"] == "Dump the invoice audit log."
    assert rows[2]["text"].count("reconciled") == 1330
    assert (rows[2]["tool"], rows[-1]["lane"]) == ("Bash", "subagent")
    assert sample.ask("sessions.show", session="72b7937a", limit=2)["truncated"]


def test_show_labels_the_parts_of_a_call(box):
    write_claude(box, call("t", "Edit", {"file_path": "a.py", "new_string": "x = 1"}))

    (row,) = box.items("sessions.show", session=SESSION)

    assert row["text"] == "file_path: a.py\nnew_string: x = 1"


def test_a_renamed_transcript_is_found_by_the_id_in_its_records(box):
    write_claude(box, user("pear", sessionId=SESSION), session="backup")
    (hit,) = box.items("sessions.grep", pattern="pear")

    assert len(box.items("sessions.show", session=hit["session_id"])) == 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"session": "nope"}, "no session 'nope'"),
        ({"session": "72b", "event": "nope"}, "no event 'nope'"),
        ({"session": "72b", "context": 2}, "needs an event"),
    ],
)
def test_show_names_what_it_cannot_find(sample, options, cause):
    with pytest.raises(BadInput, match=cause):
        sample.ask("sessions.show", **options)
