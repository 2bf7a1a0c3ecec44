"""`--project`, `--runtime` and `--until`, on every verb that reads sessions."""

import os
import shutil
from datetime import UTC, date, datetime

import pytest

import agentctl
from agentctl.cli.reference import walk
from agentctl.cli.root import root
from agentctl.cli.verb import NarrowedVerb
from agentctl.core.errors import BadInput
from agentctl.core.times import parse_until
from agentctl.mcp.reads import read_tools
from agentctl.search.history import History
from agentctl.search.line_reader import LineReader
from agentctl.verbs.queries import Narrowed
from agentctl.verbs.table import VERBS, make_query
from tests.runtimes.rows import ROWS
from tests.support import lessons
from tests.support.repos import Repo
from tests.support.transcripts import (
    FORK,
    PROJECT,
    SESSION,
    ago,
    call,
    line,
    reply,
    result,
    user,
    write_claude,
)
from tests.support.work import session_id

OPTIONS = {"project", "runtime", "until"}
NARROWED = [name for name, verb in VERBS.items() if issubclass(verb.query, Narrowed)]
# They look into sessions to judge the whole agent, or a library entry's copies.
OF_THE_WHOLE = {"status", "doctor", "report", "library.copies"}
# What each verb needs, to find something in the `home`.
NEEDS = {
    "sessions.grep": {"pattern": "migration"},
    "sessions.show": {"session": "488eb15a"},
    "sessions.follow": {"session": "488eb15a"},
    "recall": {"query": "migration"},
    "skills": {"usage": True},
    "lessons": {"kind": "memory"},
    "ws.blame": {"path": "/home/ada/code/billing_api.v2/migrations/0043_backfill.sql"},
    "ws.search": {"query": "pear"},
    "curate.show": {"id": "c-0"},
    "curate.history": {"name": "rule"},
    "library.copies": {"name": "rule"},
    "think.show": {"run": "t-5f0c2a91"},
}
BILLING = "/home/ada/code/billing_api.v2"


@pytest.fixture
def home(sample):
    sample.write(sample.workspace / "notes.txt", "pear\n")
    write_claude(sample, user("ghp_" + "a1B2c3D4e5F6" * 3, cwd=BILLING))
    lessons.write(sample, cwd=BILLING)
    return sample


def found(box, verb, **options):
    if verb == "recall":
        box.run("index", "update", "self", env={"AGENTCTL_RECALL_DAYS": "36500"})
    try:
        items = box.items(verb, **NEEDS.get(verb, {}) | options)
    except BadInput as error:
        assert error.code == "unknown_session"
        return []
    return [it for it in items if verb != "skills" or it["uses"]]


def said(box, **options):
    return sorted(it["text"] for it in box.items("sessions.grep", pattern="^in ", **options))


def began_in(box, number, folder, text):
    write_claude(box, user(text, cwd=str(folder)), session=session_id(number))


@pytest.mark.parametrize("verb", sorted(VERBS.keys() - {*NARROWED, *OF_THE_WHOLE}))
def test_no_other_verb_reads_sessions(home, verb, monkeypatch):
    monkeypatch.setattr(History, "__init__", lambda *_: pytest.fail("make its query `Narrowed`"))
    try:
        home.ask(verb, **NEEDS.get(verb, {}))
    except BadInput as error:
        assert error.code == "unknown_candidate"


@pytest.mark.parametrize("verb", [it for it in NARROWED if it != "jobs"])
def test_each_option_narrows_each_verb(home, verb):
    whole = found(home, verb)
    here = home.workspace if verb == "ws.changes" else BILLING

    assert whole
    assert found(home, verb, project=here, until="2999-01-01") == whole
    for option in ({"project": "/srv/other"}, {"runtime": "codex"}, {"until": "2020-01-01"}):
        assert found(home, verb, **option) == [], option


def test_the_command_line_and_the_mcp_tools_offer_them():
    commands = {
        ".".join(word for word in ctx.command_path.split()[1:] if word.islower()): ctx.command
        for ctx in walk(root())
    }
    # It is `show --follow`.
    commands["sessions.follow"] = commands["sessions.show"]
    assert {name for name, it in commands.items() if isinstance(it, NarrowedVerb)} == {*NARROWED}
    for name in [*NARROWED, "dream.run"]:
        assert {it.name for it in commands[name].params} >= OPTIONS
    tools = {it.name for it in read_tools() if it.schema["properties"].keys() >= OPTIONS}
    assert tools >= {"session_search", "sessions_grep", "sessions_show", "skills", "ws_changes"}


@pytest.mark.parametrize("runtime", ROWS)
def test_in_each_runtime_a_narrowed_search_is_a_part_of_the_whole(box, runtime, monkeypatch):
    ROWS[runtime].fill(box)
    monkeypatch.setattr("agentctl.search.narrowing._BYTES_OF_A_LOOK", 1 << 30)

    def events(**options):
        hits = box.items("sessions.grep", pattern=".", limit=0, **options)
        return {(it["timestamp"], it["event_id"], it["runtime"], it["session_id"]) for it in hits}

    own = {it for it in events() if it[2] == runtime}
    assert events(runtime=runtime.upper()) == own
    for until in sorted(it[0] for it in own)[:: len(own) // 3]:
        assert events(runtime=runtime, until=until) == {it for it in own if it[0] <= until}
    listed = box.items("sessions.list", runtime=runtime)
    for folder in {it["cwd"] for it in listed} - {None}:
        inside = {it["session_id"] for it in listed if f"{it['cwd']}/".startswith(f"{folder}/")}
        assert events(runtime=runtime, project=folder) == {it for it in own if it[3] in inside}


def test_a_project_has_its_folders_and_worktrees_however_it_is_spelled(box, monkeypatch):
    repo = Repo(box.home / "app")
    repo.commit("src/a.py")
    for name in ("live", "deleted"):
        repo.git("worktree", "add", str(box.root / name))
    shutil.rmtree(box.root / "deleted")
    (box.root / "link").symlink_to(repo.path)
    places = {
        "in the top": repo.path,
        "in src": repo.path / "src",
        "in a link": box.root / "link",
        "in a worktree's src": box.root / "live/src",
        "in a deleted worktree": box.root / "deleted",
        "in a deleted folder": repo.path / "gone",
    }
    for number, (text, folder) in enumerate([*places.items(), ("in another", f"{repo.path}-2")]):
        began_in(box, number, folder, text)
    monkeypatch.chdir(repo.path / "src")

    for path in (repo.path, f"{repo.path}//", "..", "../src/..", "~/app/", box.root / "link"):
        assert said(box, project=path) == sorted(places), path
    assert said(box, project=".") == ["in a worktree's src", "in src"]
    assert said(box, project="../gone") == ["in a deleted folder"]
    assert (len(said(box, project="~")), len(said(box, project="/"))) == (6, 7)
    box.workspace = repo.path / "src"
    assert len(box.run("sessions", "list", "--project", ".").items) == 2
    assert len(box.run("recall", "src", "--project", ".").items) == 2
    assert len(agentctl.query("self", "recall", query="top", project=repo.path)["items"]) == 1


def test_a_session_is_where_it_began_and_so_are_its_subagents(box):
    write_claude(box, user("in the app"), reply("in /tmp for a while", cwd="/tmp"))
    sent = user("in the subagent's", cwd="/tmp", sessionId=SESSION, isSidechain=True)
    box.write(f"{PROJECT}/{SESSION}/subagents/agent-a1.jsonl", line(sent))
    os.utime(box.home / PROJECT / f"{SESSION}.jsonl", (0, 0))

    assert len(said(box, project="/srv/app")) == 3
    assert said(box, project="/srv/app", since="1d") == ["in the subagent's"]
    assert said(box, project="/tmp") == []


@pytest.mark.parametrize("verb", ["sessions.list", "recall", "ws.changes"])
def test_a_project_with_no_session_is_named(home, verb):
    found(home, verb)
    warnings = home.ask(verb, **NEEDS.get(verb, {}), project="/srv/ap")["warnings"]
    assert ["/srv/ap" in it["message"] for it in warnings if it["code"] == "unknown_project"] == [1]


def test_a_project_is_not_said_to_have_no_session_when_it_has_others(home):
    def said_of(**options):
        answer = home.ask("sessions.grep", pattern="x", project=BILLING, **options)
        return [it["message"] for it in answer["warnings"] if it["code"] == "unknown_project"]

    assert said_of(since="2999-01-01") == []
    assert said_of(runtime="codex")[0].startswith("no codex session began")


@pytest.mark.parametrize("verb", ["sessions.grep", "sessions.secrets"])
def test_a_session_outside_the_part_is_not_said_to_be_missing(home, verb):
    [warning] = home.ask(verb, **NEEDS.get(verb, {}), session="488eb15a", runtime="pi")["warnings"]
    assert "that fits --project, --runtime" in warning["message"]


def test_files_outside_the_part_are_not_searched(box, monkeypatch):
    write_claude(box, user("in time", timestamp=ago(days=9)))
    began_in(box, 1, "/srv/app", "in a later session")
    write_claude(box, user("in another", cwd="/srv/b", timestamp=ago(days=9)), session=FORK)
    searched, events = [], LineReader.events

    def spy(reader, *prefilter):
        searched.extend(reader.transcript.session_id for _ in prefilter)
        return events(reader, *prefilter)

    monkeypatch.setattr(LineReader, "events", spy)
    assert said(box, project="/srv/app", until="2d") == ["in time"]
    assert searched == [SESSION]


def test_a_later_fork_still_gives_what_only_it_holds(box):
    opening = {"type": "queue-operation", "timestamp": ago(), "sessionId": FORK}
    old = user("in the original", timestamp=ago(days=9))
    write_claude(box, opening, old, user("in the fork"), session=FORK)
    assert said(box, until="2d") == ["in the original"]


def test_a_list_has_the_sessions_that_were_open_in_the_period(box):
    write_claude(box, user("a", timestamp=ago(days=9)), user("b"))
    began_in(box, 1, "/srv/app", "later")
    listed = box.items("sessions.list", since="5d", until="4d")
    assert listed == [it for it in box.items("sessions.list") if it["session_id"] == SESSION]


def test_changes_are_those_of_the_folder_the_runtime_and_the_time(box):
    repo = Repo(box.workspace)
    repo.commit("api/old.py", hours=60)
    repo.commit("api/old.py", "web/page.html", hours=2)
    edit = {"file_path": str(box.workspace / "web/page.html")}
    write_claude(box, call("c", "Write", edit, timestamp=ago(hours=3)), result("c", "Done"))

    def changes(**options):
        return [(it["path"], it["change"]) for it in box.items("ws.changes", **options)]

    assert changes(until="2d") == [("api/old.py", "added")]
    assert changes(project=box.workspace / "api") == [("api/old.py", "modified")]
    assert changes(runtime="claude", project=box.workspace) == [("web/page.html", "added")]


@pytest.mark.parametrize(
    ("text", "last"),
    [
        ("2026-03-05", "2026-03-05T23:59:59.999"),
        ("yesterday", "2026-03-09T23:59:59.999"),
        ("Last Monday", "2026-03-09T23:59:59.999"),
        ("Mar 3", "2026-03-03T23:59:59.999"),
        ("february", "2026-02-28T23:59:59.999"),
        ("2025-12", "2025-12-31T23:59:59.999"),
        ("2026-03-05T00:00", "2026-03-05T00:00:00.000"),
        ("yesterday 5pm", "2026-03-09T17:00:00.000"),
        ("90m", "2026-03-10T10:30:00.000"),
        ("1 month", "2026-02-10T12:00:00.000"),
    ],
)
def test_a_day_or_a_month_counts_to_its_end_and_a_moment_is_itself(text, last):
    now = datetime(2026, 3, 10, 12).astimezone()
    expected = datetime.fromisoformat(last).astimezone(UTC)
    assert datetime.fromisoformat(until := parse_until(text, now)) == expected
    # The agent's host reads it again.
    assert parse_until(until) == until


def test_a_day_is_the_callers(box):
    write_claude(box, user("late", timestamp="2026-03-09T03:30:00.000Z"))
    words = ("sessions", "grep", "late", "--since", "2026-03-08", "--until", "2026-03-08")
    # That day had 23 hours there.
    assert len(box.run(*words, env={"TZ": "America/New_York"}).items) == 1
    assert box.run(*words).items == []
    assert make_query("sessions.list", {"until": date(2026, 3, 8)}).until.endswith("59.999Z")


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ({"runtime": "cluade"}, "no runtime 'cluade'; did you mean 'claude'"),
        ({"runtime": ""}, "no runtime ''"),
        ({"until": "soon"}, "'soon' for --until"),
        ({"since": "1d", "until": "2d"}, "is before --since"),
        ({"project": ""}, "'' for --project"),
        ({"project": "a\0b"}, "for --project"),
        ({"project": "a" * 5000}, "for --project"),
        ({"project": 3}, "3 for project"),
    ],
)
def test_bad_input_is_named(options, says):
    with pytest.raises(BadInput, match=says):
        make_query("sessions.list", options)
