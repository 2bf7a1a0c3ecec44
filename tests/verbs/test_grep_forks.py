"""History that a fork copied belongs to the earliest session."""

import pytest

from agentctl.search import parallel
from tests.support.transcripts import (
    FORK,
    PROJECT,
    SESSION,
    ago,
    result,
    spill_note,
    user,
    write_claude,
)


def texts(box, **options):
    return [hit["text"] for hit in box.items("sessions.grep", pattern="pear", **options)]


def count(box, **options):
    return box.items("sessions.grep", pattern="pear", count=True, **options)[0]["count"]


@pytest.fixture(params=["one process", "forked"])
def forked(box, request, monkeypatch):
    """An interactive session, its headless fork, and an older headless session."""
    if request.param == "forked":
        monkeypatch.setattr(parallel, "BYTES_WORTH_A_FORK", 1)
    old = [user(f"old pear {n}", entrypoint="sdk-cli", timestamp=ago(days=n)) for n in (2, 1)]
    history = [user(f"pear {n}") for n in range(40)]
    copies = [{**record, "entrypoint": "sdk-cli"} for record in history]
    write_claude(box, *old, session="33333333")
    write_claude(box, *history)
    write_claude(box, *copies, user("new pear", entrypoint="sdk-cli"), session=FORK)
    return box


def test_copied_history_stays_in_the_lane_of_its_first_session(forked):
    assert texts(forked, lane="headless", limit=0) == ["new pear", "old pear 1", "old pear 2"]
    assert len(texts(forked, lane="interactive")) == 40
    assert (count(forked, lane="headless"), count(forked, lane="interactive")) == (3, 40)


@pytest.mark.parametrize(("limit", "truncated"), [(1, True), (2, True), (3, False)])
def test_copies_from_another_lane_do_not_use_up_the_limit(forked, limit, truncated):
    answer = forked.ask("sessions.grep", pattern="pear", lane="headless", limit=limit)

    found = [hit["text"] for hit in answer["items"]]
    assert found == ["new pear", "old pear 1", "old pear 2"][:limit]
    assert answer["truncated"] == truncated


def test_a_named_session_has_its_copies_in_its_own_lane(forked):
    assert len(texts(forked, lane="headless", session=FORK)) == 41
    assert count(forked, lane="headless", session=FORK) == 41


def test_a_side_file_is_found_through_a_fork_once_its_session_is_deleted(box):
    side_file = box.write(f"{PROJECT}/{SESSION}/tool-results/x.txt", "a pear")
    write_claude(box, result("t1", spill_note(side_file)), session=FORK)

    (hit,) = box.items("sessions.grep", pattern="pear")

    assert (hit["text"], hit["session_id"]) == ("a pear", FORK)


def test_the_end_of_a_line_is_found_before_crlf(box):
    write_claude(box, result("t1", "fig\r\npear\r\nplum"))

    (hit,) = box.items("sessions.grep", pattern="pear$")

    assert hit["text"] == "fig\r\npear\r\nplum"
    assert (hit["match_start"], hit["match_end"]) == (5, 9)
