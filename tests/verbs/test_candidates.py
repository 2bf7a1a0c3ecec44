import json
import os

import pytest

from agentctl.core.problems import Problems
from agentctl.learn import inbox
from agentctl.store.candidates import MAX_FILE_BYTES, MAX_LINE_BYTES
from tests.support.history import Past

STORE = ".cache/agentctl/turn-review-candidates.jsonl"
LINE = {
    "schema": 1,
    "id": "c-1",
    "created_at": "2026-12-25T03:10:00Z",
    "runtime": "claude",
    "kind": "skill",
    "title": "Add a migration",
    "idea": "Never edit one that has run.",
    "session_id": "s-1",
    "anchor": "never edit",
    "files": ["db/0042.sql"],
}


def line(**changes):
    return json.dumps(LINE | changes) + "\n"


def ids(items):
    return [item["id"] for item in items]


def test_an_answer_too_large_to_hold_has_the_newest_and_says_so(box, monkeypatch):
    monkeypatch.setattr("agentctl.verbs.candidates.MAX_ANSWER_BYTES", 5000)
    ids = [Past(box.home).candidate(days, "An idea") for days in range(20)]
    answer = box.ask("candidates")
    assert [row["id"] for row in answer["items"]] == ids[:4]
    assert [error["code"] for error in answer["errors"]] == ["too_large"]
    assert [row["id"] for row in box.items("candidates", limit=1000)] == ids


def test_the_copy_is_never_filled_past_the_size_that_can_be_read(box, monkeypatch):
    monkeypatch.setattr(inbox, "MAX_FILE_BYTES", inbox.MAX_LINE_BYTES + 10)
    Past(box.home).candidate(1, "An idea")
    inbox.add_candidates(box.home, [], problems := Problems("self"))
    assert [warning.code for warning in problems.warnings] == ["too_large"]
    assert not inbox.candidates_path(box.home).exists() and len(box.items("candidates")) == 1


def test_a_line_is_listed_as_stored_and_pending(box):
    box.write(STORE, line(unknown={"to": "us"}))
    evidence = [
        {"session_id": "s-1", "anchor": "never edit", "files": ["db/0042.sql"], "said_at": None}
    ]
    added = {"agent": "self", "cwd": None, "source": None, "status": "pending", "reason": None}
    assert box.items("candidates") == [LINE | added | {"count": 1, "evidence": evidence}]


def test_no_store_is_no_candidates(box):
    assert box.items("candidates") == []


def test_lines_with_one_id_are_one_candidate(box):
    later = {"created_at": "2026-12-26T00:00:00Z", "title": "Later"}
    box.write(
        STORE,
        line(session_id="s-2", status="rejected", reason="too narrow", **later)
        + line()
        + line(files=["db/0042.sql", "db/0043.sql"]),
    )
    (item,) = box.items("candidates")
    assert (item["title"], item["created_at"]) == (LINE["title"], LINE["created_at"])
    assert (item["status"], item["reason"], item["count"]) == ("rejected", "too narrow", 2)
    assert [(place["session_id"], place["files"]) for place in item["evidence"]] == [
        ("s-1", ["db/0042.sql", "db/0043.sql"]),
        ("s-2", ["db/0042.sql"]),
    ]


def test_filters_narrow_the_list(box):
    old = line(id="c-2", kind="Memory", status="Staged", created_at="2026-01-01T00:00:00Z")
    box.write(STORE, line() + old)
    assert ids(box.items("candidates", kind="memory")) == ["c-2"]
    assert ids(box.items("candidates", status="staged")) == ["c-2"]
    assert ids(box.items("candidates", status="pending")) == ["c-1"]
    assert ids(box.items("candidates", since="2026-12-25T03:10:00Z")) == ["c-1"]


def test_newest_comes_first_however_times_are_spelled(box):
    times = ["2026-12-25T03:10:00.5Z", "2026-12-25T03:10:00Z", "2026-12-25T04:00:00+02:00"]
    times += ["2026-12-25T01:00:00Z", 1700000000]
    box.write(STORE, "".join(line(id=f"c-{n}", created_at=time) for n, time in enumerate(times)))
    assert [item["created_at"] for item in box.items("candidates")] == [
        "2026-12-25T03:10:00.500Z",
        "2026-12-25T03:10:00.000Z",
        "2026-12-25T02:00:00Z",
        "2026-12-25T01:00:00Z",
        "2023-11-14T22:13:20Z",
    ]


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + line(),
        line().replace("\n", "\r\n"),
        line().replace("\n", "\r") * 2,
        "\n  \n" + line() + "\n",
        line().rstrip(),
        line(note="\ud83d", files=None),
        line(title="half \ud83d"),
        line() + line(id="c-2")[:60],
        line().encode() + '{"id": "é'.encode()[:-1],
    ],
    ids=[
        "bom",
        "crlf",
        "cr",
        "blank",
        "no-newline",
        "null",
        "half-emoji",
        "half-line",
        "half-letter",
    ],
)
def test_an_unusual_file_reads_without_complaint(box, content):
    box.write(STORE, content)
    answer = box.ask("candidates")
    assert (ids(answer["items"]), answer["errors"], answer["warnings"]) == (["c-1"], [], [])


@pytest.mark.parametrize(
    ("bad", "code", "cause"),
    [
        ('{"schema": 2, "id": {"new": "shape"}}\n', "newer_schema", "schema is 2"),
        ("not json\n", "damaged_line", "malformed"),
        (line()[:60] + "\n", "damaged_line", "skipped"),
        ('{"id": "c-9"}\n', "damaged_line", "missing required field `created_at`"),
        (line(title=7), "damaged_line", "$.title"),
        (line(created_at="01/02/2026"), "damaged_line", "`created_at` is not a time"),
        # From 3.14, Python's limit is the size of the stack.
        ('{"x": ' + "[" * 1_000_000 + "\n", "damaged_line", "while deserializing"),
        (line(idea="x" * MAX_LINE_BYTES), "damaged_line", "limit of 1 MiB"),
    ],
    ids=["newer", "text", "cut", "missing", "type", "date", "deep", "long"],
)
def test_a_bad_line_is_a_warning_and_the_rest_is_listed(box, bad, code, cause):
    path = box.write(STORE, line() + bad + line(id="c-2"))
    answer = box.ask("candidates")
    (warning,) = answer["warnings"]
    assert ids(answer["items"]) == ["c-2", "c-1"]
    assert warning["code"] == code
    assert warning["message"].startswith(f"{path}:2: ")
    assert cause in warning["message"]


def test_a_record_appended_to_a_cut_one_is_kept(box):
    box.write(STORE, line()[:60] + line(id="c-2"))
    answer = box.ask("candidates")
    assert ids(answer["items"]) == ["c-2"]
    assert [warning["code"] for warning in answer["warnings"]] == ["damaged_line"]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: path.write_text(line(), "utf-16"), "UTF-16"),
        (lambda path: path.write_text(line(), "utf-16-be"), "UTF-16"),
        (lambda path: (path.unlink(), os.mkfifo(path)), "not a regular file"),
        (lambda path: (path.unlink(), path.symlink_to(path)), "symbolic links"),
        (lambda path: os.truncate(path, MAX_FILE_BYTES + 1), "limit of 64 MiB"),
    ],
)
def test_an_unreadable_store_is_an_error_that_names_the_cause(box, spoil, cause):
    spoil(box.write(STORE, ""))
    (error,) = box.ask("candidates")["errors"]
    assert cause in error["message"]


def test_secrets_are_hidden_unless_asked_for(box):
    secret = "password=hunter2"
    fields = dict.fromkeys(("title", "idea", "anchor", "reason", "cwd"), secret)
    box.write(STORE, line(files=[secret], **fields))
    (item,) = box.items("candidates")
    assert item["anchor"] == "password=[redacted:password]"
    assert "hunter2" not in json.dumps(item)
    assert box.items("candidates", redact=False)[0]["anchor"] == secret
