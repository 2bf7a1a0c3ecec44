"""`ws blame`."""

import os

import pytest

import agentctl
from agentctl.core.errors import BadInput
from tests.runtimes.rows import ROWS
from tests.support.repos import Repo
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
    user,
    write_claude,
    write_pi,
)

APP = "/srv/app/app.py"


def edit(name, path=APP, outcome="done", is_error=False, **fields):
    made = call(name, "Edit", {"file_path": str(path), "new_string": "x"}, **fields)
    return made, result(name, outcome, is_error, **fields)


def prompts(box, path=APP, **options):
    return [it["prompt"] for it in box.items("ws.blame", path=str(path), **options)]


@pytest.mark.parametrize("name", ROWS)
def test_every_runtimes_edit_has_its_event_and_the_persons_words(box, name):
    ROWS[name].fill(box)

    row, *_ = box.items("ws.blame", path=ROWS[name].edited, runtime=name)

    events = box.items("sessions.show", session=row["session_id"])
    at = [it["event_id"] for it in events].index(row["event_id"])
    assert (events[at]["kind"], events[at]["tool"]) == ("tool_call", row["tool"])
    assert row["prompt"] == [it["text"] for it in events[:at] if it["role"] == "user"][-1].strip()


def test_edits_come_newest_first_each_with_the_last_words_that_a_person_typed(box):
    write_claude(
        box,
        *edit("z"),
        user("first, with password=hunter2"),
        *edit("a"),
        reply("filler " * 20_000),
        *edit("b"),
        user("<command-name>/fix</command-name>\n<command-args>it</command-args>"),
        user("the skill's body", isMeta=True),
        user("<system-reminder>injected</system-reminder>"),
        user("<bash-input>ls</bash-input>"),
        *edit("c"),
        user("too late"),
    )

    newest, second, first, unasked = prompts(box)

    assert (newest, unasked) == ("/fix it", None)
    assert first == second and first.startswith("first, with password=[redacted")
    assert box.ask("ws.blame", path=APP, limit=3)["truncated"]


def test_a_shell_command_is_no_request_and_a_prompt_that_looks_like_one_is(box):
    made = {"type": "toolCall", "id": "a", "name": "edit", "arguments": {"path": APP}}
    write_pi(
        box,
        pi_entry("user", "!!! mend it"),
        pi_entry("bashExecution", command="git status", output="clean"),
        pi_entry("assistant", [made]),
        pi_entry("toolResult", "done", toolCallId="a", toolName="edit"),
    )

    assert prompts(box) == ["!!! mend it"]


def test_a_relative_path_may_be_from_the_project_that_is_named(box):
    write_claude(box, user("go"), *edit("a"))

    assert (prompts(box, "app.py", project="/srv/app"), prompts(box, "app.py")) == (["go"], [])


def test_what_failed_was_refused_or_never_ran_is_no_edit(box):
    write_claude(
        box,
        user("go"),
        *edit("a", outcome="String not found", is_error=True),
        *edit("b", outcome="The user doesn't want to proceed with this tool use.", is_error=True),
        call("c", "Read", {"file_path": APP}),
        result("c", "x"),
        *edit("d", "/srv/other/app.py"),
        edit("e")[0],
    )

    answer = box.ask("ws.blame", path=APP)

    unanswered, none = (it["message"] for it in answer["warnings"])
    assert answer["items"] == [] and "1 call to edit it with no result" in unanswered
    assert "edited /srv/other/app.py" in none and "shell command" in none


def test_a_fork_does_not_double_an_edit(box):
    shared = [user("once"), *edit("a")]
    write_claude(box, *shared)
    write_claude(box, *shared, user("again"), *edit("b"), session=FORK)

    rows = box.items("ws.blame", path=APP)

    assert [(it["session_id"], it["prompt"]) for it in rows] == [(FORK, "again"), (SESSION, "once")]


def test_a_subagents_edit_has_the_persons_words_however_old_their_file(box):
    before, after = (
        user("the person's", timestamp=ago(days=3)),
        user("later", timestamp=ago(days=0)),
    )
    os.utime(write_claude(box, before, after), (1e6, 1e6))
    marks = {"isSidechain": True, "sessionId": SESSION}
    records = [user("the parent's", **marks), *edit("a", **marks)]
    box.write(f"{PROJECT}/{SESSION}/subagents/agent-a1.jsonl", b"".join(map(line, records)))

    (row,) = box.items("ws.blame", path=APP, since="1d")

    assert (row["session_id"], row["lane"], row["prompt"]) == (SESSION, "subagent", "the person's")
    assert prompts(box, until="2d") == prompts(box, project="/srv/other") == []


def test_a_relative_path_in_a_transcript_is_in_its_sessions_folder(box):
    block = {"type": "toolCall", "id": "t", "name": "write", "arguments": {"path": './né "w".py'}}
    done = pi_entry("toolResult", "ok", toolCallId="t", toolName="write")
    write_pi(box, pi_entry("user", "go"), pi_entry("assistant", [block]), done)

    assert prompts(box, '/srv/app/né "w".py') == ["go"]


def test_worktrees_and_links_lead_to_the_same_file(box):
    repo, tree = Repo(box.workspace), box.root / "tree"
    repo.commit("src/a.py", "a.py")
    repo.git("worktree", "add", str(tree))
    (box.workspace / "src/link.py").symlink_to("a.py")
    places = {
        "main": box.workspace / "src/a.py",
        "tree": tree / "src/a.py",
        "removed": box.workspace / ".claude/worktrees/x/src/a.py",
        "link": box.workspace / "src/link.py",
        "another file": tree / "a.py",
    }
    write_claude(box, *(it for name, at in places.items() for it in (user(name), *edit(name, at))))

    for path in ("src/a.py", tree / "src/a.py", "src/link.py"):
        assert prompts(box, path) == ["link", "removed", "tree", "main"]


def test_the_owner_may_name_a_deleted_file_from_the_current_folder(box, monkeypatch):
    write_claude(box, user("drop it"), *edit("a", box.workspace / "src/gone.py"))
    box.write(".config/agentctl/self.yaml", f"workspace: {box.workspace}\n")
    (box.workspace / "src").mkdir()
    monkeypatch.chdir(box.workspace / "src")

    for path in ("gone.py", "../src/gone.py", "src/gone.py"):
        assert agentctl.query("self", "ws.blame", path=path)["items"][0]["prompt"] == "drop it"
    assert "drop it" in box.run("ws", "blame", "src/gone.py", "-o", "table").stdout
    with pytest.raises(BadInput, match="is a folder"):
        agentctl.query("self", "ws.blame", path=".")


@pytest.mark.parametrize("path", ["", "a\0b", "x" * 5000])
def test_what_is_no_path_is_refused(box, path):
    with pytest.raises(BadInput, match="a file's path"):
        box.ask("ws.blame", path=path)
