import json
import sqlite3
import time
from contextlib import closing

import pytest
import time_machine

from tests.support.dreaming import ANCHOR, memory_reply
from tests.support.stores import OPENCODE_DB, add_opencode, fill_opencode, text_part, tool_part

FIRST, FORK = "ses_d51f1e890ffeJjUETtCc7MV0wt", "ses_d51ea9573ffekek0xZIQ532LeW"
REJECTED = "The user rejected permission to use this specific tool call."
DAY = 86400


@pytest.fixture
def path(box):
    fill_opencode(box)
    return box.home / OPENCODE_DB


@pytest.fixture
def find(box, path):
    def find(pattern, *fields, **options):
        hits = box.items("sessions.grep", pattern=pattern, **options)
        return sorted(tuple(hit[it] for it in fields) if fields else hit["text"] for hit in hits)

    return find


def test_a_fork_counts_once_and_is_found_in_either_session(box, find):
    fields = ("event_id", "timestamp")
    assert find("FAILED test_month", "session_id") == [(FIRST,)]
    assert find("FAILED test_month", *fields, session=FORK) == find("FAILED test_month", *fields)
    assert box.items("sessions.grep", pattern="month-end test", count=True)[0]["count"] == 1


def test_sessions_that_start_in_the_same_millisecond_are_not_copies(path, find):
    for name in ("one", "two"):
        add_opencode(path, name, "user", text_part(f"pear {name}"), at=1e9)
    assert find("pear") == ["pear one", "pear two"]


def test_a_failed_reply_is_an_event_and_its_response_is_not(find):
    assert find("unsupported parameter", "role", "is_error") == [("assistant", True)]
    assert find("invalid_request_error|BaseHTTP") == []


def test_only_the_quotes_that_run_added_are_taken_off(path, find):
    asks_nothing = json.dumps([{"permission": "question", "action": "deny"}])
    add_opencode(path, "run", "user", text_part(r'"pear \"a\b\" c"'), permission=asks_nothing)
    add_opencode(path, "run", "user", text_part('"pear" or "fig"'))
    add_opencode(path, "screen", "user", text_part('"pear tree"'))
    assert find("pear") == ['"pear tree"', '"pear" or "fig"', r'pear "a\b" c']
    assert find(r'"a\b"', "lane", fixed_strings=True) == [("headless",)]


def test_injected_text_summaries_and_subagents(path, find):
    add_opencode(path, "s", "user", text_part("pear 1", synthetic=True))
    add_opencode(path, "s", "assistant", text_part("pear 2"), message={"summary": True})
    add_opencode(path, "child", "user", text_part("pear 3"), parent_id="s")
    assert find("pear", "text", "role", "kind", "session_id", "lane") == [
        ("pear 1", "system", "message", "s", "interactive"),
        ("pear 2", "system", "summary", "s", "interactive"),
        ("pear 3", "system", "message", "s", "subagent"),
    ]


def test_a_rejection_is_a_persons_only_where_one_could_be_asked(box, path):
    add_opencode(path, "s", "assistant", tool_part("bash", {"command": "make x"}, error=REJECTED))
    add_opencode(path, "s", "assistant", tool_part("bash", {"command": "cat"}, output=REJECTED))
    rows = [
        (it["subject"], it["cause"], it.get("suggested_rule")) for it in box.items("sessions.perms")
    ]
    assert sorted(rows) == [
        ("git push", "rule", None),
        ("make x", "user", None),
        ("rm", "unattended", '{"bash": {"rm -rf /home/ada/ledger/build": "allow"}}'),
    ]


def test_a_cut_result_is_searched_whole_but_only_in_its_own_folder(box, path, find):
    box.write(path.parent / "tool-output/tool_1", "a pear")
    secret = box.write(path.parent / "auth.json", "a secret pear")
    (path.parent / "tool-output/tool_2").symlink_to(secret)
    for named in ("/old/home/tool-output/tool_1", "/tool-output/tool_2", str(secret)):
        part = tool_part("bash", {}, output="cut", metadata={"outputPath": named})
        add_opencode(path, "s", "assistant", part)
    assert find("pear") == ["a pear"]


def test_a_damaged_row_is_a_warning_and_costs_no_other(box, path):
    parts = [
        '{"type":"text","text":"pear',
        text_part("pear \ud83c"),
        {"type": "new", "text": "pear"},
    ]
    add_opencode(path, "s", "user", *parts)
    answer = box.ask("sessions.grep", pattern="pear")
    assert [it["text"] for it in answer["items"]] == ["pear \ufffd"]
    assert [it["code"] for it in answer["warnings"]] == ["damaged_row"]


def test_credentials_are_not_read_even_through_a_view(box, path, find):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(
            "CREATE TABLE credential (value);"
            """INSERT INTO credential VALUES ('{"type":"text","text":"pear"}')"""
        )
        assert find("pear") == []
        connection.executescript(
            "ALTER TABLE part RENAME TO old; CREATE VIEW part AS "
            "SELECT 1 AS rowid, '' AS id, id AS message_id, value AS data FROM credential, message"
        )
    answer = box.ask("sessions.grep", pattern="pear")
    assert answer["items"] == [] and "credential.value" in answer["errors"][0]["message"]


def test_a_moved_data_folder_and_another_channel_are_read(box, path, find):
    (box.home / "data/opencode").mkdir(parents=True)
    path.rename(box.home / "data/opencode/opencode-dev.db")
    assert find("FAILED") == []
    box.env["XDG_DATA_HOME"] = str(box.home / "data")
    assert len(find("FAILED")) == 1


@pytest.mark.parametrize("ledger_runtime", [None, "claude"])
def test_a_use_in_opencode_keeps_a_claude_skill_alive(night, box, path, ledger_runtime):
    called, typed, unused = map(night.learn, ("called", "typed", "unused"))
    if ledger_runtime:
        box.write(".config/agentctl/self.yaml", f"runtime: {ledger_runtime}")
    later = time.time() + 195 * DAY
    command = (
        f"Body\n\nBase directory for this skill: {typed.parent}\nRelative paths in this skill x"
    )
    add_opencode(
        path, "s", "assistant", tool_part("skill", {"name": "called"}, output=""), at=later
    )
    add_opencode(path, "s", "user", text_part(command), at=later)
    for days in (1, 2):
        add_opencode(path, f"w{days}", "user", text_part("Go on."), at=later + days * DAY)
    with time_machine.travel(later + 5 * DAY):
        assert night.run().errors == ()
    assert [it.exists() for it in (called, typed, unused)] == [True, True, False]


def test_a_learned_memory_does_not_hide_claudes_instructions(night, box, path):
    (box.home / ".config/opencode/AGENTS.md").unlink()
    box.write(".claude/CLAUDE.md", "Be brief.")
    add_opencode(path, "s", "user", text_part(f"No, {ANCHOR}."))
    row = night.compose(memory_reply(), kind="memory", runtime="opencode", session_id="s")
    assert "stop loading" in row["reason"]
    assert not (box.home / ".config/opencode/AGENTS.md").exists()


def test_a_session_kept_only_in_the_newer_table_is_named(box, path):
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("DROP TABLE IF EXISTS session_message")
        database.execute("CREATE TABLE session_message (session_id)")
        database.executemany("INSERT INTO session_message VALUES (?)", [(FIRST,), ("new",)])
    [warning] = box.ask("sessions.grep", pattern="pear")["warnings"]
    assert "1 session in the table" in warning["message"]


@pytest.mark.parametrize(("title", "shown"), [("Pears", "Pears"), ("New session - 2026", "Hi")])
def test_a_session_is_listed_under_its_title_once_it_has_one(box, path, title, shown):
    add_opencode(path, "named", "user", text_part("Hi"), title=title)
    titles = {it["session_id"]: it["title"] for it in box.items("sessions.list")}
    assert titles["named"] == shown
