"""Other people's real transcripts, from many versions of both runtimes."""

import json
import random
import re

import pytest


@pytest.fixture
def both(box, public):
    return box.with_home(public / "claude").with_home(public / "pi")


def test_every_transcript_is_read_without_complaint(both):
    answer = both.ask("sessions.grep", pattern="", limit=0)

    assert answer["errors"] == answer["warnings"] == []
    files = {str(path) for path in both.home.rglob("*.jsonl") if path.stat().st_size}
    assert {hit["path"] for hit in answer["items"]} == files
    assert all(hit["cwd"] and hit["session_id"] for hit in answer["items"])


def test_every_call_and_result_in_the_files_is_an_event(both):
    expected = 0
    for path in both.home.rglob("*.jsonl"):
        for record in map(json.loads, path.read_bytes().splitlines()):
            if record["type"] in ("user", "assistant", "message"):
                content = record["message"].get("content")
                blocks = content if isinstance(content, list) else []
                expected += record["message"]["role"] in ("toolResult", "bashExecution")
                expected += sum(
                    b["type"] in ("tool_use", "toolCall", "tool_result") for b in blocks
                )

    events = [
        event
        for session in both.items("sessions.list")
        for event in both.items("sessions.show", session=session["session_id"])
    ]

    assert sum(event["kind"].startswith("tool_") for event in events) == expected


def test_any_stretch_of_a_hit_finds_its_event_again(both):
    rng = random.Random(1)
    for event in rng.sample(both.items("sessions.grep", pattern=r"(?s).{60}", limit=0), 60):
        start = rng.randrange(40)
        text = event["text"][start : start + rng.randint(3, 20)]
        again = both.items("sessions.grep", pattern=text, fixed_strings=True, limit=0)
        assert event["event_id"] in {hit["event_id"] for hit in again}, text


def test_only_typed_text_has_the_user_role(both):
    typed = both.items("sessions.grep", pattern="", role=["user"], limit=0)

    injected = (
        r"<local-command|<bash-stdout|Caveat:|Base directory|\[Request interrupted|You are \*"
    )
    assert len(typed) > 30
    assert [hit["text"] for hit in typed if re.match(injected, hit["text"])] == []


def test_refusals_are_told_from_failures(both):
    causes = [row["cause"] for row in both.items("sessions.perms", all=True)]

    assert sorted(causes) == ["unattended"] * 6 + ["user"] * 4
