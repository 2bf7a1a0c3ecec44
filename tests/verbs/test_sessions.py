"""`sessions list` and `sessions show`."""

import re
import shlex

import pytest

from agentctl.core.errors import BadInput
from tests.support.sandbox import REPO
from tests.support.transcripts import (
    FORK,
    SESSION,
    ago,
    call,
    pi_entry,
    record,
    reply,
    user,
    write_claude,
    write_pi,
)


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


def test_an_empty_file_is_no_session(box):
    write_claude(box)

    assert box.items("sessions.list") == []


def test_a_time_that_is_no_date_gives_way_to_the_sessions(box):
    first = user("pear")
    write_claude(box, first, *(user("pear", timestamp="2026-13-45T99:00:00.000Z") for _ in "ab"))

    (hit,) = box.items("sessions.grep", pattern="pear", limit=1)

    assert hit["timestamp"] == first["timestamp"]


@pytest.mark.parametrize("odd", [None, 7, {"type": "new", "text": {"a": 1}, "id": 3}])
def test_an_unknown_block_does_not_hide_its_neighbours(box, odd):
    blocks = [odd, {"type": "text", "text": "pear"}, "pear"]
    write_claude(box, record("assistant", blocks))
    write_pi(box, pi_entry("assistant", blocks))

    answer = box.ask("sessions.grep", pattern="pear")

    assert (len(answer["items"]), answer["warnings"]) == (4, [])


def test_show_redacts_the_keys_of_a_call_unless_told_not_to(box):
    key = "postgres://app:hunter2@db"
    write_claude(box, call("t", "Connect", {key: "main", "mode": "ro"}))

    assert "hunter2" not in box.items("sessions.show", session=SESSION)[0]["text"]
    assert key in box.items("sessions.show", session=SESSION, redact=False)[0]["text"]


def test_the_ids_in_greps_table_lead_show_to_the_same_event(sample):
    hits = sample.items("sessions.grep", pattern="migrat")
    table = sample.run("sessions", "self", "grep", "migrat", "-o", "table", env={"COLUMNS": "100"})
    ids = [line.split("  ", 1)[1].split()[:2] for line in table.stdout.splitlines()[1:]]
    assert {len(event) for _, event in ids} == {8, 10}

    for hit, (session, event) in zip(hits, ids, strict=True):
        (row,) = sample.items("sessions.show", session=session, event=event.upper())
        assert row["event_id"] == hit["event_id"]


def test_the_examples_in_the_docs_run_on_the_sample(box):
    examples = re.findall(r"^agentctl (.+)", (REPO / "docs/sessions.md").read_text(), re.MULTILINE)

    assert {box.run("--sample", *shlex.split(line)).returncode for line in examples} == {0}
