"""History that is seen and not read is named, and nothing else is."""

import gzip
import os
import sqlite3
import time
from contextlib import closing

import pytest

from agentctl.core.problems import Problem
from agentctl.fleet import wire
from agentctl.fleet.merge import Merge
from agentctl.verbs.answer import AgentCounts, Answer
from agentctl.verbs.table import make_query
from tests.support.transcripts import FORK, ago, line, user, write_claude

ODD = line({"v": 9, "speaker": "person", "said": "pear"})
OPENCODE = ".local/share/opencode/storage"


@pytest.mark.parametrize(
    ("path", "content", "code", "named"),
    [
        (".qwen/tmp/p/chats/session-1.jsonl", ODD, "unread_history", "Qwen Code"),
        (".gemini/tmp/p/chats/session-1.jsonl", ODD, "unknown_format", "session-1.jsonl"),
        (".aider.chat.history.md", "#### pear", "unread_history", "Aider"),
        (".claude-work/projects/p/s.jsonl", ODD, "unread_history", "CLAUDE_CONFIG_DIR="),
        (".config/claude/projects/p/s.jsonl", ODD, "unread_history", ".config/claude"),
        (".claude/projects/p/s.jsonl", ODD, "unknown_format", "s.jsonl"),
        (".pi/agent/sessions/p/s.jsonl", ODD, "unknown_format", "s.jsonl"),
        (".codex/sessions/rollout-1.jsonl", ODD, "unknown_format", "rollout-1.jsonl"),
        (".copilot/session-state/c/events.jsonl", ODD, "unknown_format", "events.jsonl"),
        (".claude/projects/p/s.jsonl.gz", gzip.compress(b"pear", mtime=0), "unknown_format", ".gz"),
        (".codex/sessions/rollout-1.jsonl.xz", "packed", "unknown_format", ".xz"),
        (f"{OPENCODE}/session/p/ses_1.json", "{}", "unknown_format", "1 session"),
    ],
)
def test_what_is_not_read_is_named(box, path, content, code, named):
    box.write(path, content)
    for answer in (
        box.ask("sessions.grep", pattern="pear"),
        box.ask("sessions.grep", pattern="not there"),
        box.ask("sessions.list"),
    ):
        [warning] = answer["warnings"]
        assert (warning["code"], answer["errors"]) == (code, [])
        assert named in warning["message"]


def test_an_empty_folder_and_a_session_that_never_began_are_no_news(box):
    (box.home / ".qwen/tmp").mkdir(parents=True)
    box.write(".claude.json", "{}")
    write_claude(box, {"type": "queue-operation", "content": "pear"})
    assert box.ask("sessions.grep", pattern="pear")["warnings"] == []


def test_a_runtime_that_the_entry_leaves_out_is_named(box):
    write_claude(box, user("pear"))
    box.write(".config/agentctl/self.yaml", "runtime: pi\n")
    done = box.run("sessions", "self", "grep", "pear")
    assert done.returncode == 0
    assert "claude's sessions" in done.json()["warnings"][0]["message"]


def test_recall_counts_the_sessions_that_reach_past_its_retention(box):
    path = write_claude(box, user("zebra one", timestamp=ago(days=400)))
    os.utime(path, (long_ago := time.time() - 400 * 86400, long_ago))
    resumed = user("zebra two", timestamp=ago(days=400)), user("Hello", timestamp=ago(days=1))
    write_claude(box, *({**it, "sessionId": FORK} for it in resumed), session=FORK)

    def warnings(*options, **env):
        done = box.run("recall", "self", "zebra", *options, env=env)
        assert done.returncode == 0
        return [it["message"] for it in done.json()["warnings"]]

    assert "in 2 sessions" in warnings()[0]
    assert "in 2 sessions" in box.ask("recall", query="zebra")["warnings"][0]["message"]
    assert warnings("--since", "7d") == []
    box.write(".config/agentctl/env", "AGENTCTL_RECALL_DAYS=500\n")
    assert warnings() == []


def test_recall_names_an_unknown_format_each_time(box):
    box.write(".claude/projects/p/s.jsonl", ODD)
    for _ in range(2):
        [warning] = box.run("recall", "self", "pear").json()["warnings"]
        assert warning["code"] == "unknown_format"


def test_a_fleets_answer_counts_what_it_does_not_show():
    merge = Merge(make_query("sessions.list", {}), 200)
    for name in (f"a{n}" for n in range(200)):
        warnings = [Problem(name, "unread_history", "not read: Amp")]
        merge.add([name], wire.reply(Answer(agents=AgentCounts(1, 1), warnings=warnings)), name)
    *shown, rest = merge.result().warnings
    assert len(shown) == 2 and "198 more" in rest.message


@pytest.mark.parametrize("path", [".hermes/state.db", ".local/share/opencode/opencode.db"])
def test_a_database_of_an_unknown_schema_is_named(box, path):
    box.write(path, "")
    with closing(sqlite3.connect(box.home / path)) as database:
        database.executescript(
            "CREATE TABLE sessions (id, source, parent_session_id);"
            "CREATE TABLE messages (session_id, role, body, timestamp);"
            "INSERT INTO sessions VALUES ('s', 'cli', NULL);"
            "INSERT INTO messages VALUES ('s', 'user', 'pear', 1);"
        )
    answer = box.ask("sessions.grep", pattern="pear")
    [problem] = answer["warnings"] + answer["errors"]
    assert path in problem["message"]
