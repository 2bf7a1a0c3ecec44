"""`sessions show`: `last`, `--brief`, `--follow` and Markdown."""

import json
import os
import select
import signal
import subprocess
from contextlib import closing
from types import SimpleNamespace

import pytest
from markdown_it import MarkdownIt

from agentctl.cli import show
from agentctl.core.errors import AgentctlError, BadInput, TimedOut
from agentctl.fleet import audit, dispatch, wire
from agentctl.fleet.access import Caller
from agentctl.search.history import History
from agentctl.verbs import session_follow
from agentctl.verbs.queries import FollowSession, ShowSession
from tests.runtimes.rows import ROWS
from tests.support import stores
from tests.support.sandbox import COMMAND
from tests.support.transcripts import (
    FORK,
    PROJECT,
    SESSION,
    ago,
    call,
    line,
    pi_entry,
    record,
    reply,
    result,
    user,
    write_claude,
    write_pi,
)

SECRET = "postgres://app:hunter2@db"


def write_subagent(box, *records, session=SESSION):
    marked = ({**it, "isSidechain": True, "sessionId": session} for it in records)
    path = f"{PROJECT}/{session}/subagents/agent-a1b2c3d.jsonl"
    return box.write(path, b"".join(map(line, marked)))


def last(box, **options):
    return box.items("sessions.show", session="last", **options)[0]["text"]


def test_last_goes_by_what_was_said_and_not_by_a_files_time(box):
    write_claude(box, user("newer", timestamp=ago(hours=1)))
    write_claude(box, user("older", timestamp=ago(hours=2), cwd="/srv/other"), session=FORK)
    write_pi(box, pi_entry("user", "of pi"), session="p")
    write_claude(box, {"type": "mode"}, session="never-began")
    write_subagent(box, user("orphan", timestamp=ago(minutes=1)), session="gone")

    assert last(box) == "newer"
    assert last(box, project="/srv/other") == "older"
    assert last(box, runtime="pi") == "of pi"
    with pytest.raises(BadInput, match="no session that fits"):
        last(box, runtime="codex")


def test_a_subagents_work_keeps_its_session_last(box):
    os.utime(write_claude(box, user("parent", timestamp=ago(days=900))), (1e6, 1e6))
    write_subagent(box, reply("still working", timestamp=ago(minutes=1)))
    write_claude(box, user("other", timestamp=ago(hours=1)), session=FORK)

    assert last(box) == "parent"
    with pytest.raises(BadInput, match=f"a subagent of session {SESSION}"):
        box.ask("sessions.show", session="a1b2c3d")


def test_a_session_that_is_named_last_is_still_found(box):
    write_pi(box, pi_entry("user", "named"), session="last")
    write_claude(box, user("newer", timestamp=ago(minutes=1)))

    assert last(box) == "named"


def test_a_host_of_the_first_release_is_not_said_to_have_no_session():
    refusal = wire.failure(BadInput("there is no session 'last'", hint="", code="unknown_session"))

    with pytest.raises(AgentctlError, match=r"0\.1\.0, which does not know `last`"):
        wire.read_answer(refusal, ShowSession(session="last"), "host 'far'", "ada")


@pytest.fixture
def worked(box):
    write_claude(
        box,
        user("<command-name>/fix</command-name>\n<command-args>the build</command-args>"),
        user("a skill's body", isMeta=True),
        record("assistant", [{"type": "thinking", "thinking": "hmm"}]),
        call("a", "Bash", {"description": "Build", "command": f"make\n{'x ' * 90}{SECRET}"}),
        result("a", "<tool_use_error>no rule\nto make it</tool_use_error>", is_error=True),
        call("b", "Write", {"content": "all:", "file_path": "/srv/app/Makefile"}),
        result("b", "written"),
        reply("Fixed.\nAll of it."),
        *(call(f"r{n}", "Read", {"file_path": f"{n}.py"}) for n in range(6)),
    )
    write_subagent(box, user("look around"))
    return box


def test_brief_keeps_the_conversation_and_gives_a_line_for_each_call(worked):
    rows = worked.items("sessions.show", session=SESSION, brief=True)
    _, command, *rest = (row["text"] for row in rows)

    assert command.startswith("make x x") and len(command) == 200 and "hunt" not in command
    assert rest[:4] == ["no rule to make it", "Makefile", "Fixed.\nAll of it.", "0.py"]
    assert len(rows) == 11


def test_brief_gives_all_of_a_list_of_arguments_but_its_secret(box):
    words = ["mysql", "--host", "db", "--password", "hunter2xyz", "shop"]
    write_claude(box, call("a", "Run", {"command": words, "workdir": "/tmp"}))

    assert last(box, brief=True) == "mysql --host db --password [redacted:password] shop"


def test_brief_marks_a_shell_command_that_is_stored_bare(box):
    write_pi(box, pi_entry("bashExecution", command="ls", output="a.py"))

    assert (last(box, brief=True), last(box)) == ("!ls", "ls")


def test_brief_folds_a_long_run_of_calls_on_a_terminal(worked):
    shown = worked.run("sessions", "show", "last", "--brief", "-o", "table").stdout.splitlines()

    assert {"  /fix the build", "  ▸ Write Makefile", "  ▸ 6 tool calls: Read 6"} <= set(shown)
    assert "  ✗ Bash error no rule to make it" in shown


HOSTILE = "a\n```\n<script>x</script>\n``````\r````\r<img src=x>\n~~~\n# [b](http://c)\x1b[2J"


@pytest.mark.parametrize("brief", [[], ["--brief"]])
def test_no_text_breaks_out_of_markdowns_code(box, brief):
    write_claude(
        box,
        user(HOSTILE, cwd=HOSTILE),
        call("a", f"`{HOSTILE}", {"command": f"`{HOSTILE}`"}),
        result("a", HOSTILE, is_error=True),
        reply(f"{SECRET} {'long ' * 20_000}end"),
    )

    page = box.run("sessions", "show", "last", "-o", "markdown", *brief).stdout
    html = MarkdownIt().render(page)

    assert "&lt;script&gt;" in html and html.count("<h1>") == 1
    assert not any(it in html for it in ("<script", "<img", "<a ", "\x1b", "hunter2"))
    assert page.count("long") == 20_000 and "not the whole" not in page


def test_markdown_breaks_a_paragraph_and_no_line_of_code(box):
    long = "word " * 50 + "end"
    write_claude(box, reply(f"{long}\n```sh\na {long}\n```"), call("a", "Bash", {"c": f"b {long}"}))

    page = box.run("sessions", "show", "last", "-o", "markdown").stdout

    assert [it for it in page.splitlines() if len(it) > 100] == [f"a {long}", f"b {long}"]
    assert page.count("word") == 150


def test_markdown_is_never_unredacted_and_says_what_it_lacks(worked):
    words = ("sessions", "show", "last", "-o", "markdown")

    refused = worked.run(*words, "--no-redact")

    assert (refused.returncode, refused.stdout) == (2, "") and "always redacted" in refused.stderr
    assert "cut at the limit of 2 events" in worked.run(*words, "--limit", "2").stdout


class Follower:
    def __init__(self, box, session, **options):
        self._box, self._options = box, {"session": session, **options}

    def next(self):
        (row,) = self._box.items("sessions.follow", **self._options)
        self._options |= {"session": row["session_id"], "cursor": row["cursor"]}
        return [it["text"] for it in row["events"]]


@pytest.fixture
def no_wait(monkeypatch):
    monkeypatch.setattr(session_follow, "WAIT_SECONDS", 0)


def append(path, data):
    with path.open("ab") as file:
        file.write(data)


def test_following_gives_each_line_once_and_waits_for_half_a_line(box, no_wait):
    path = write_claude(box, user("one"), user("two"))
    follower, third = Follower(box, SESSION, limit=1), line(reply(f"three {SECRET}"))
    assert (follower.next(), follower.next()) == (["two"], [])

    append(path, third[:40])
    assert follower.next() == []
    append(path, third[40:] + line(reply("four"))[:-1])
    assert follower.next() == ["three postgres://app:[redacted:url_password]@db", "four"]
    append(path, b"\n")
    write_subagent(box, reply("five"))
    assert (follower.next(), follower.next()) == (["five"], [])


@pytest.mark.parametrize("session", ["last", SESSION[:8]])
def test_a_cursor_takes_no_name_that_could_come_to_mean_another_session(box, no_wait, session):
    write_claude(box, user("one"))

    with pytest.raises(BadInput, match="needs a session's whole id"):
        box.ask("sessions.follow", session=session, cursor="[]")


def test_following_reads_nothing_while_nothing_changes(box, no_wait, monkeypatch):
    write_claude(box, user("one"))
    (follower := Follower(box, SESSION)).next()
    monkeypatch.delattr(session_follow, "_read")

    assert follower.next() == []


def test_following_opens_no_other_rollout_again(box, no_wait, monkeypatch):
    ROWS["codex"].fill(box)
    rollouts = set(map(str, box.home.rglob("rollout-*")))
    for path in rollouts:
        os.utime(path, None if "01a2ae14-93f3" in path else (1e6, 1e6))
    (follower := Follower(box, "01a2ae14-93f3")).next()
    opened, read = set(), History.read
    monkeypatch.setattr(History, "read", lambda *it: opened.add(it[1].path) or read(*it))

    assert follower.next() == []
    assert len(opened) == 1 < len(rollouts)


def test_a_query_waits_for_the_next_event(box, monkeypatch):
    path = write_claude(box, user("one"))
    (follower := Follower(box, SESSION)).next()
    pending = [line(reply("two")), line({"type": "mode"})]
    monkeypatch.setattr(session_follow.time, "sleep", lambda _: append(path, pending.pop()))

    assert follower.next() == ["two"]


@pytest.mark.parametrize("name", ROWS)
def test_following_starts_with_all_that_show_gives(box, no_wait, name):
    ROWS[name].fill(box)
    shown = box.items("sessions.show", session="last", runtime=name)
    follower = Follower(box, "last", runtime=name)

    assert set(follower.next()) == {it["text"] for it in shown}
    assert follower.next() == []


def test_following_a_database_that_is_being_written(box, no_wait):
    with closing(stores.load(box.home / stores.HERMES_DB, "hermes")) as database:
        stores.add_hermes(database, "live", stores.said("user", "one"))
        follower = Follower(box, "live")
        assert follower.next() == ["one"]
        stores.add_hermes(database, "other", stores.said("user", "not this"))
        assert follower.next() == []
        stores.add_hermes(database, "live", stores.said("assistant", "two"))
        assert (follower.next(), follower.next()) == (["two"], [])


@pytest.fixture
def following(box):
    started = []

    def start(*words):
        command = [COMMAND, "sessions", "show", "--follow", *words]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        started.append(subprocess.Popen(command, env=box.env, bufsize=0, **pipes))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


def next_text(process):
    assert select.select([process.stdout], [], [], 60)[0]
    return json.loads(process.stdout.readline())["text"]


def test_a_result_that_lands_among_earlier_events_repeats_none_and_ctrl_c_is_clean(box, following):
    path = box.home / stores.OPENCODE_DB
    slow = stores.tool_part("bash", {"command": "slow"}, status="running")
    with closing(stores.load(path, "opencode")) as database:
        stores.add_opencode(path, "ses_live", "assistant", slow, stores.text_part("meanwhile"))
        process = following("ses_live")
        assert [next_text(process) for _ in "ab"] == ["slow", "meanwhile"]
        slow["state"] |= {"status": "completed", "output": "at last"}
        database.execute(
            "UPDATE part SET data = ? WHERE data LIKE '%\"slow\"%'", [json.dumps(slow)]
        )
        assert next_text(process) == "at last"
        stores.add_opencode(path, "ses_live", "user", stores.text_part("thanks"))
        assert next_text(process) == "thanks"

    process.send_signal(signal.SIGINT)
    assert (process.communicate(timeout=60), process.returncode) == ((b"", b""), 130)


def test_following_stays_with_its_session_and_ends_with_its_reader(box, following):
    path = write_claude(box, user("one"))
    # A query waits for half of that, and only then is the reader missed.
    process = following("last", "--timeout", "8")
    assert next_text(process) == "one"
    write_claude(box, user("a later session", timestamp=ago(minutes=1)), session=FORK)
    append(path, line(reply("two")))
    assert next_text(process) == "two"

    process.stdout.close()

    assert (process.wait(60), process.stderr.read()) == (0, b"")


@pytest.mark.parametrize(
    ("code", "options", "tries"),
    [
        ("unreachable", {"cursor": "[]"}, range(20, 200)),
        ("unreachable", {}, [1]),
        ("denied", {"cursor": "[]"}, [1]),
    ],
)
def test_only_an_outage_is_waited_out_and_not_for_ever(monkeypatch, code, options, tries):
    asked, pauses = [], []

    def fail(*_):
        asked.append(code)
        raise AgentctlError("no", hint="", code=code)

    monkeypatch.setattr(show, "ask_verb", fail)
    monkeypatch.setattr(show, "_pause", pauses.append)
    monkeypatch.setattr(show, "time", SimpleNamespace(monotonic=lambda: sum(pauses)))

    with pytest.raises(AgentctlError):
        show._ask_patiently(None, "ada", options)
    assert len(asked) in tries


def test_followers_leave_their_callers_places_to_other_queries(monkeypatch):
    """Each worker's answer is the next query, so the followers all still wait at the last."""
    caller, member = Caller(7, "boss"), SimpleNamespace(name="ada")
    follow = FollowSession(session=SESSION, cursor="[]")
    queries = [ShowSession(session=SESSION), *[follow] * dispatch.WORKERS_FOR_ONE_TARGET]

    def ask(*_):
        return dispatch._from_worker(caller, member, queries.pop(), 0) if queries else b"served"

    monkeypatch.setattr(dispatch._readers, "ask", ask)

    assert ask() == b"served"
    queries += [follow] * (dispatch.WORKERS_FOR_ONE_TARGET + 1)
    with pytest.raises(TimedOut):
        ask()


def test_going_on_following_is_logged_once_in_a_while(tmp_path, monkeypatch):
    monkeypatch.setattr(audit, "audit_path", lambda: tmp_path / "audit.jsonl")
    monkeypatch.setattr(audit, "_followed", {})

    def is_logged(session=SESSION, caller="boss", agent="ada", decision="allowed", **options):
        before = audit.audit_path().exists() and audit.audit_path().read_text()
        query = FollowSession(session=session, **{"cursor": "[]", **options})
        audit.record(decision, Caller(7, caller), "no-such-group", query, [agent])
        return audit.audit_path().read_text() != before

    assert is_logged() and not is_logged()
    assert is_logged(FORK) and is_logged(caller="eve") and is_logged(agent="bob")
    assert is_logged(cursor=None) and is_logged(decision="denied")
    assert is_logged(runtime="pi") and is_logged(project="/srv/other")
    assert not is_logged(cursor="[1]", timeout=7)
    monkeypatch.setattr(audit, "FOLLOW_SECONDS", 0)
    assert is_logged()
