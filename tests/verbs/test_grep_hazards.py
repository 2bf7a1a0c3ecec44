"""Transcripts as they really are: half written, damaged, huge, copied and spilled."""

import json
import os

import pytest

from agentctl.search import lines
from tests.support.transcripts import (
    FORK,
    PROJECT,
    SESSION,
    ago,
    call,
    line,
    pi_entry,
    reply,
    result,
    spill_note,
    user,
    write_claude,
    write_pi,
)


def grep(box, pattern, **options):
    return box.items("sessions.grep", pattern=pattern, **options)


def texts(box, pattern, **options):
    return sorted(hit["text"] for hit in grep(box, pattern, **options))


def test_a_half_written_line_is_found_once_it_is_whole(box):
    second = line(user("pear b"))
    path = write_claude(box, user("pear a"), second[:-30])
    first_read = box.ask("sessions.grep", pattern="pear")
    with path.open("ab") as file:
        file.write(second[-30:])

    assert [hit["text"] for hit in first_read["items"]] == ["pear a"]
    assert first_read["warnings"] == []
    assert texts(box, "pear") == ["pear a", "pear b"]


def test_a_half_line_that_was_never_finished_is_a_warning(box):
    path = write_claude(box, line(user("pear", timestamp=ago(days=3)))[:-30])
    os.utime(path, (0, path.stat().st_mtime - 3600))

    assert box.ask("sessions.grep", pattern="pear")["warnings"][0]["code"] == "damaged_line"


def test_records_that_share_a_line_are_all_found_and_warned_of(box):
    write_claude(box, line(user("pear a"))[:-1], user("pear b"), b'{"type":"us', user("pear c"))

    answer = box.ask("sessions.grep", pattern="pear")

    assert [(hit["text"], hit["line"]) for hit in answer["items"]] == [
        ("pear c", 2),
        ("pear b", 1),
        ("pear a", 1),
    ]
    assert [warning["code"] for warning in answer["warnings"]] == ["damaged_line"] * 2
    assert answer["errors"] == []


def test_a_huge_line_gives_a_short_snippet(box):
    write_claude(box, result("t1", "x" * 20_000_000 + "pear"), user("pear"))

    hits = grep(box, "pear")

    assert [(hit["line"], len(hit["text"])) for hit in hits] == [(2, 4), (1, 500)]
    assert hits[1]["text"].endswith("xpear")


def test_a_line_past_the_limit_is_an_error_and_the_rest_is_read(box, monkeypatch):
    monkeypatch.setattr(lines, "MAX_LINE", 200_000)
    write_claude(box, user("pear" * 100_000), user("pear"))

    answer = box.ask("sessions.grep", pattern="pear")

    assert [hit["line"] for hit in answer["items"]] == [2]
    assert [error["code"] for error in answer["errors"]] == ["too_large"]


def test_half_an_emoji_is_a_hit_and_no_damage(box):
    write_claude(box, json.dumps(user("pear \ud83c")).encode() + b"\n")

    answer = box.ask("sessions.grep", pattern="pear")

    assert [hit["text"] for hit in answer["items"]] == ["pear \ufffd"]
    assert answer["warnings"] == []


def test_bytes_that_are_not_utf8_are_replaced_and_warned_of(box):
    write_claude(box, line(user("pear cafe")).replace(b"cafe", b"caf\xe9"))

    answer = box.ask("sessions.grep", pattern="pear")

    assert [hit["text"] for hit in answer["items"]] == ["pear caf\ufffd"]
    assert [warning["code"] for warning in answer["warnings"]] == ["damaged_line"]


def test_a_unicode_line_separator_does_not_end_a_record(box):
    write_claude(box, user("a\u2028b"), user("c"))

    assert [(hit["text"], hit["line"]) for hit in grep(box, "[bc]")] == [("c", 2), ("a\u2028b", 1)]


def test_content_may_be_a_string_or_blocks(box):
    image = {"type": "image", "source": {"data": "pear"}}
    write_claude(
        box, result("a", "pear 1"), result("b", [image, {"type": "text", "text": "pear 2"}])
    )

    assert texts(box, "pear") == ["pear 1", "pear 2"]


def test_a_prompt_typed_mid_turn_is_one_user_hit(sample):
    (hit,) = grep(sample, "use staging and not production", role=["user"])

    assert hit["session_id"].startswith("5a3ee6c9")


@pytest.mark.parametrize("names", [(SESSION, FORK), (FORK, SESSION)])
def test_copied_history_counts_once_under_the_earliest_session(box, names):
    first, second = names
    shared = user("pear")
    write_claude(box, shared, user("later"), session=second)
    write_claude(box, shared, session=first)

    assert [hit["session_id"] for hit in grep(box, "pear")] == [first]
    assert grep(box, "pear", count=True) == [{"agent": "self", "count": 1}]
    assert [hit["session_id"] for hit in grep(box, "pear", session=second)] == [second]


def test_pi_entries_that_only_share_an_id_are_both_kept(box):
    write_pi(box, {**pi_entry("user", "pear a"), "id": "same"})
    write_pi(box, {**pi_entry("user", "pear b"), "id": "same"}, session=FORK)

    assert texts(box, "pear") == ["pear a", "pear b"]


def test_spilled_output_is_a_hit_on_its_result(box):
    box.write(f"{PROJECT}/{SESSION}/tool-results/x.txt", "first\n" * 9000 + 'a "pear"\n')
    note = spill_note(f"/old/home/{PROJECT}/{SESSION}/tool-results/x.txt")
    records = call("t1", "Bash", {"command": "make"}), result("t1", note)
    write_claude(box, *records)
    write_claude(box, *records, user("later"), session=FORK)

    (hit,) = grep(box, '"pear"')

    assert (hit["tool"], hit["kind"], hit["line"]) == ("Bash", "tool_result", 2)
    assert hit["session_id"] == SESSION
    assert len(grep(box, '"pear"', session=FORK)) == 1


@pytest.mark.parametrize(
    "named",
    [
        "{home}/secret.txt",
        "{home}/x/tool-results/secret.txt",
        "{folder}/link",
        "/../tool-results/x",
    ],
)
def test_a_spill_path_that_leads_elsewhere_is_not_followed(box, named):
    secret = box.write("secret.txt", "pear")
    box.write("x/tool-results/secret.txt", "pear")
    box.write(".claude/projects/tool-results/x", "pear")
    folder = box.write(f"{PROJECT}/{SESSION}/tool-results/other.txt", "").parent
    (folder / "link").symlink_to(secret)
    write_claude(box, result("t1", spill_note(named.format(home=box.home, folder=folder))))

    assert grep(box, "pear") == []
    assert len(grep(box, "Preview")) == 1


def test_pi_spills_are_read_only_from_its_own_temporary_files(box):
    def spilled(path):
        details = {"fullOutputPath": str(path)}
        return pi_entry("toolResult", "tail", toolName="bash", details=details)

    link = box.root / "tmp/pi-bash-03.log"
    link.symlink_to(box.write("secret.txt", "pear by link"))
    write_pi(
        box,
        spilled(box.write(box.root / "tmp/pi-bash-01.log", "pear kept\ntail")),
        spilled(box.write("pi-bash-02.log", "pear elsewhere")),
        spilled(link),
        spilled(box.root / "tmp/pi-bash-04.log"),
    )

    assert texts(box, "pear") == ["pear kept\ntail"]
    assert len(grep(box, "tail")) == 4


def test_since_finds_new_records_on_both_sides_of_an_old_one(box):
    write_claude(box, user("pear 1"), user("pear old", timestamp=ago(days=9)), user("pear 2"))

    assert texts(box, "pear", since="1d") == ["pear 1", "pear 2"]


def test_empty_files_a_missing_newline_and_a_result_with_no_call_are_no_error(box):
    write_claude(box, session=FORK)
    write_claude(box, line(result("gone", "pear"))[:-1])

    answer = box.ask("sessions.grep", pattern="pear")

    assert [hit["tool"] for hit in answer["items"]] == [None]
    assert answer["errors"] == answer["warnings"] == []


def test_a_result_far_from_its_call_still_has_its_tool(box):
    filler = [reply("x" * 100_000) for _ in range(12)]
    write_claude(box, call("t1", "Grep", {}), *filler, result("t1", "pear"))

    assert [hit["line"] for hit in grep(box, "pear", tool="GREP")] == [14]


def test_a_bom_crlf_and_blank_lines_change_nothing(box):
    records = [line(user("pear a")), line(user("pear b"))]
    write_claude(box, b"\xef\xbb\xbf" + b"\n".join(records).replace(b"\n", b"\r\n") + b"  \n")

    for pattern in ("pear", r"\w"):
        answer = box.ask("sessions.grep", pattern=pattern)
        assert [hit["text"] for hit in answer["items"]] == ["pear b", "pear a"]
        assert answer["warnings"] == []


def test_a_utf16_transcript_is_an_error_that_names_the_cause(box):
    write_claude(box, line(user("pear")).decode().encode("utf-16"))

    assert [e["code"] for e in box.ask("sessions.grep", pattern="pear")["errors"]] == ["not_utf8"]


@pytest.mark.parametrize(
    "odd",
    [
        b'"pear"\n',
        b'["pear"]\n',
        b'{"type":"user","message":"pear"}\n',
        b'{"type":"user","message":{"content":[{"type":"text","text":["pear"]}]}}\n',
        b'{"pear":' + b"[" * 100_000 + b"\n",
        b'{"pear":' * 50_000 + b"\n",
        b"\0\0pear\0\0\n",
    ],
    ids=range(7),
)
def test_a_line_of_the_wrong_shape_is_a_warning(box, odd):
    write_claude(box, odd, user("pear"))

    answer = box.ask("sessions.grep", pattern="pear")

    assert [hit["line"] for hit in answer["items"]] == [2]
    assert [warning["code"] for warning in answer["warnings"]] == ["damaged_line"]


def test_unknown_records_are_skipped_in_silence(box):
    write_claude(box, user("Hello"), {"type": "new-in-next-release", "message": "pear"})

    assert box.ask("sessions.grep", pattern="pear")["warnings"] == []


@pytest.mark.parametrize(
    "spelling", ["2026-03-01T12:00:00+02:00", "2026-03-01 10:00:00", 1772359200000, 1772359200]
)
def test_times_come_out_in_utc_however_they_were_written(box, spelling):
    write_claude(box, user("pear", timestamp=spelling))

    assert grep(box, "pear")[0]["timestamp"] == "2026-03-01T10:00:00.000Z"
