"""Copilot CLI, Cursor and Gemini CLI, on made-up transcripts in their formats."""

import json
import os
import random

import pytest
import regex

from agentctl.runtimes.cursor.records import time_in
from tests.search.test_fast_path import SHAPES, some_literal, some_text
from tests.support.sandbox import FIXTURES

CURSOR = ".cursor/projects/srv-app/agent-transcripts"
_lines = iter(range(10**6))


def write_copilot(box, session, *records):
    lines = [
        {"id": f"e{next(_lines)}", "type": kind, "data": data}
        for kind, data in [("session.start", {"sessionId": session}), *records]
    ]
    path = f".copilot/session-state/{session}/events.jsonl"
    return box.write(path, "".join(json.dumps(line) + "\n" for line in lines))


def write_cursor(box, session, *messages):
    lines = [{"role": role, "message": {"content": blocks}} for role, *blocks in messages]
    return box.write(f"{CURSOR}/{session}.jsonl", "".join(json.dumps(it) + "\n" for it in lines))


def copilot_turn(box, session, asked, command, answer):
    call = {"toolCallId": "c", "toolName": "bash", "arguments": {"command": command}}
    return write_copilot(
        box,
        session,
        ("user.message", {"content": asked, "transformedContent": asked}),
        ("assistant.message", {"content": "", "toolRequests": [call]}),
        ("tool.execution_start", call),
        ("tool.execution_complete", {"toolCallId": "c", "success": True}),
        ("assistant.message", {"content": answer}),
    )


def cursor_turn(box, session, asked, command, answer):
    return write_cursor(
        box,
        session,
        ("user", {"type": "text", "text": f"<user_query>\n{asked}\n</user_query>"}),
        ("assistant", {"type": "tool_use", "name": "Shell", "input": {"command": command}}),
        ("assistant", {"type": "text", "text": answer}),
    )


def gemini_turn(box, session, asked, command, answer):
    call = {"id": "c", "name": "run_shell_command", "args": {"command": command}}
    lines = [
        {"sessionId": session},
        {"id": f"{session}-1", "type": "user", "content": [{"text": asked}]},
        {"id": f"{session}-2", "type": "gemini", "toolCalls": [call]},
        {"id": f"{session}-2", "type": "gemini", "toolCalls": [call | {"status": "executing"}]},
        {"id": f"{session}-3", "type": "gemini", "content": answer},
    ]
    path = f".gemini/tmp/app/chats/session-{session}.jsonl"
    return box.write(path, "".join(json.dumps(it) + "\n" for it in lines))


each_runtime = pytest.mark.parametrize("turn", [copilot_turn, cursor_turn, gemini_turn])


@each_runtime
def test_a_request_that_recurs_word_for_word_is_harvested_as_a_task(box, turn):
    for session in "abc":
        turn(box, session, "Cut a release of the billing service", "make release", "Released.")
    turn(box, "d", "Draw me a small pear", "ls", "O")

    [task] = box.run("dream", "tasks", "self").items

    assert (task["task"], task["outcome"]) == ("Cut a release of the billing service", "Released.")
    assert sorted(task["sessions"]) == list("abc")
    assert task["judge"] == {"kind": "rule", "checks": [{"op": "contains", "arg": "make release"}]}


@each_runtime
def test_the_fast_path_agrees_with_a_plain_search(box, turn):
    rng = random.Random(1)
    sessions = {str(n): [f"a{some_text(rng)}z" for _ in range(3)] for n in range(15)}
    for session, texts in sessions.items():
        turn(box, session, *texts)
    with_hits = 0
    for shape in [it for it in SHAPES * 2 if not it.startswith("(?x)")]:
        pattern = shape.format(**{name: regex.escape(some_literal(rng)) for name in "abc"})
        plain = regex.compile(pattern, regex.MULTILINE)
        line_end = "\r\n" if "\r" in pattern else "\n"
        expected = [
            session
            for session, texts in sessions.items()
            for text in texts
            if plain.search(text.replace("\r\n", line_end))
        ]
        hits = box.items("sessions.grep", pattern=pattern, limit=0, redact=False)
        assert sorted(hit["session_id"] for hit in hits) == sorted(expected), pattern
        with_hits += bool(expected)
    assert with_hits > len(SHAPES) / 2


@each_runtime
def test_damage_is_a_warning_and_a_half_written_line_waits(box, turn):
    path = turn(box, "a", "pear a", "pear b", "pear c")
    whole = path.read_bytes()
    path.write_bytes(b'{"ro' + whole.replace(b"\n", b"", 1)[:-9])
    before = box.ask("sessions.grep", pattern=".")
    path.write_bytes(b"\xef\xbb\xbf" + whole.replace(b"\n", b"\r\n\r\n"))
    after = box.ask("sessions.grep", pattern=".")

    assert sorted(hit["text"] for hit in before["items"]) == ["pear a", "pear b"]
    assert [warning["code"] for warning in before["warnings"]] == ["damaged_line"]
    assert (len(after["items"]), after["warnings"]) == (3, [])


def test_apply_leaves_cursors_folder_alone_and_says_why(box):
    box.with_home(FIXTURES / "cursor").write(".config/agentctl/self.yaml", "runtime: cursor\n")
    before = sorted((box.home / ".cursor").rglob("*"))
    done = box.run("apply", "self")
    assert (done.returncode, "read_only_runtime" in done.stdout) == (0, True)
    assert sorted((box.home / ".cursor").rglob("*")) == before


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("approved", ("allowed", "user")),
        ("denied-interactively-by-user", ("denied", "user")),
        ("denied-by-rules", ("denied", "rule")),
        ("denied-by-content-exclusion-policy", ("denied", "rule")),
        ("denied-by-permission-request-hook", ("denied", "hook")),
        ("denied-no-approval-rule-and-could-not-request-from-user", ("denied", "unattended")),
        ("cancelled", None),
    ],
)
def test_a_copilot_decision_is_told_by_its_request_where_no_call_is_named(box, kind, expected):
    request = {"kind": "shell", "fullCommandText": "git push"}
    write_copilot(
        box,
        "a",
        ("permission.requested", {"requestId": "r", "permissionRequest": request}),
        ("permission.completed", {"requestId": "r", "result": {"kind": kind}}),
    )
    rows = box.items("sessions.perms", all=True)
    assert [(it["decision"], it["cause"], it["tool"], it["input"]) for it in rows] == (
        [(*expected, "shell", request)] if expected else []
    )


def test_a_cursor_event_has_the_time_of_the_prompt_before_it_or_of_its_file(box):
    box.with_home(FIXTURES / "cursor")
    os.utime(cursor_turn(box, "a", "Plain", "ls", "Untimed."), (86400, 86400))
    hits = box.items("sessions.grep", pattern="off by one|Noted|Untimed")
    assert [(hit["timestamp"], hit["cwd"]) for hit in hits] == [
        ("2026-12-21T22:28:00.000Z", "/home/ada/ledger"),
        ("2026-12-19T18:35:00.000Z", "/home/ada/ledger"),
        ("1970-01-02T00:00:00.000Z", None),
    ]


@pytest.mark.parametrize(
    ("written", "time"),
    [
        ("Saturday, May 23, 2026, 12:15 PM (UTC+2)", "2026-05-23T10:15:00.000Z"),
        ("Monday, September 14, 2026, 8:46\u202fAM (UTC)", "2026-09-14T08:46:00.000Z"),
        ("Sep 14, 2026, 18:46 (UTC-3:30)", "2026-09-14T22:16:00.000Z"),
        ("Feb 30, 2026, 8:46 AM (UTC+99)", ""),
        ("now", ""),
    ],
)
def test_cursor_times(written, time):
    assert time_in(f"<timestamp>{written}</timestamp>") == time


def test_cursors_subagents_and_plain_text_are_read(box):
    box.with_home(FIXTURES / "cursor")
    [child] = box.items("sessions.grep", pattern="periods.py")
    shown = box.items("sessions.show", session="a2d05f67")

    assert (child["lane"], child["session_id"][:8]) == ("subagent", "3c9a7e10")
    assert [(row["role"], row["kind"], row["tool"], row["text"]) for row in shown] == [
        ("user", "message", None, 'Where is the "March" export?'),
        ("assistant", "thinking", None, "Look in exports."),
        ("assistant", "tool_call", "Shell", "ls exports"),
        ("tool", "tool_result", "Shell", "march.csv"),
        ("assistant", "message", None, "It is exports/march.csv."),
    ]
