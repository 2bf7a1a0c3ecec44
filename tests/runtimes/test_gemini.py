"""Gemini CLI, on homes that it wrote, and on made-up records in its format."""

import json
import os
import shutil

import pytest

from tests.support.sandbox import FIXTURES
from tests.support.tokens import counts
from tests.support.transcripts import ago, line

CHATS = ".gemini/tmp/app/chats"
ID = "0a1b2c3d-0000-4000-8000-000000000001"
TOKENS = {"input": 100, "output": 10, "cached": 40, "thoughts": 5, "tool": 1}
# Of each reply in the recorded homes.
RECORDED = (1234 - 700, 56 + 30, 700, 0)
AT = ago(days=1)


def write(box, *records):
    box.write(".gemini/tmp/app/.project_root", "/srv/app")
    header = {"sessionId": ID, "projectHash": "0", "startTime": AT, "kind": "main"}
    return box.write(f"{CHATS}/session-1-{ID[:8]}.jsonl", b"".join(map(line, (header, *records))))


def message(id, content, type="gemini", **fields):
    model = {"model": "gemini-2.5-flash"} if type == "gemini" else {}
    return {"id": id, "timestamp": AT, "type": type, "content": content, **model, **fields}


def typed(id, *texts, **fields):
    return message(id, [{"text": it} for it in texts], "user", **fields)


def answered(**response):
    return [{"functionResponse": {"id": "c1", "name": "run_shell_command", "response": response}}]


def ran(status="success", **response):
    call = {"id": "c1", "name": "run_shell_command", "args": {"command": "make"}, "status": status}
    return [call | ({"result": answered(**response)} if response else {})]


def shown(box, session=ID):
    return [(it["role"], it["text"]) for it in box.items("sessions.show", session=session)]


def found(box, pattern):
    return [it["text"] for it in box.items("sessions.grep", pattern=pattern)]


def times(replies):
    return tuple(replies * it for it in RECORDED)


def test_a_message_counts_once_in_its_last_form_as_the_file_grows(box):
    forms = [
        (message("m", "pear"), "pear"),
        (message("m", "pear tree", tokens=TOKENS, toolCalls=ran("scheduled")), "pear tree"),
        (message("m", "pear tree", tokens=TOKENS, toolCalls=ran(output="ok")), "pear tree"),
        ({"$patch": {"updates": [{"id": "m", "content": [{"text": "a pear"}]}]}}, "a pear"),
        ({"$patch": {"id": "m", "content": "pear jam"}}, "pear jam"),
        ({"$set": {"messages": [message("m", "pear pie", tokens=TOKENS)]}}, "pear pie"),
    ]
    records, ids = [], set()
    for record, text in forms:
        write(box, *(records := [*records, record, {"$set": {"lastUpdated": AT}}]))
        assert box.run("index", "update", "self").json()["errors"] == []

        [hit] = box.items("sessions.grep", pattern="pear")
        assert hit["text"] == shown(box)[0][1] == text
        assert [it["text"] for it in box.items("recall", query="pear", full=True)] == [text]
        ids.add(hit["event_id"])

    assert shown(box) == [("assistant", "pear pie"), ("assistant", "make"), ("tool", "ok")]
    assert (len(ids), found(box, "tree"), counts(box)) == (1, [], (61, 15, 40, 0))


def test_a_refusal_stays_and_what_a_compression_copied_counts_once(box):
    box.with_home(FIXTURES / "gemini")

    events = shown(box, "fcc17d9c")

    assert [text for role, text in events if role == "user"] == [
        *("Survey the orchard", "Publish it", "Pack them", "the wicker one"),
        *(r"echo \`echo plum\`", "Count the pears", "And figs"),
    ]
    assert len(set(events)) == len(events)
    assert ("system", "<state_snapshot>Ada counts pears.</state_snapshot>") in events
    assert found(box, "nine pears|Got it") == ["There are nine pears."]
    assert {(it["subject"], it["cause"]) for it in box.items("sessions.perms")} == {
        *(("git push", "user"), ("rm", "rule"), ("make test", "rule"), ("X.md", "rule"))
    }
    assert counts(box) == times(15)


def test_what_a_person_says_twice_is_no_copy_even_after_two_compressions(box):
    write(
        box,
        *(typed("a", "yes"), message("b", "Done."), typed("c", "yes")),
        *(typed("d", "yes"), message("e", [{"text": "Done.\n"}], model=None)),
        {"$patch": {"removeIds": ["a", "b", "c"]}},
        {"$set": {"messages": [typed("f", "yes")]}},
        *(typed("g", "yes"), {"$rewindTo": "g"}),
    )
    assert [text for _, text in shown(box)] == ["yes", "Done.", "yes", "yes"]


def test_a_compression_that_is_half_written_adds_only_its_summary_whatever_its_form(box):
    summary = "```xml\n<state_snapshot>Figs.</state_snapshot>\n```"
    records = [
        *(typed("a", "Count"), message("b", "Nine."), typed("c", summary)),
        message("d", [{"text": "Got it. Thanks for the additional context!"}], model=None),
        *(typed("e", "Count"), message("f", [{"text": "Nine."}], model=None)),
    ]
    expected = [("user", "Count"), ("assistant", "Nine."), ("system", summary)]
    write(box, *records)
    assert shown(box) == expected

    write(box, *records, {"$patch": {"removeIds": ["a", "b"]}}, typed("g", "Count"))
    assert shown(box) == [*expected, ("user", "Count")]


def test_a_command_that_is_typed_twice_is_no_retry(box):
    command = {"displayContent": [{"text": "/review"}]}
    write(box, typed("a", "Diff 1", **command), typed("b", "Diff 2", **command))
    assert [text for _, text in shown(box)] == ["/review", "Diff 1", "/review", "Diff 2"]


def test_many_removals_and_many_calls_cost_no_more_than_their_bytes(box):
    """It took hours when each looked at all the others."""
    calls = [{"id": str(n), "name": "glob"} for n in range(50_000)]
    turns = ((typed(str(n), "fig"), {"$patch": {"removeIds": [str(n)]}}) for n in range(20_000))
    twice = [message("m", "", toolCalls=calls)] * 2
    write(box, *(it for turn in turns for it in turn), *twice, typed("z", "pear"))
    assert found(box, "pear") == ["pear"]


def test_a_result_that_was_masked_later_stays_whole(box):
    whole = "pear " * 50
    masked = {"id": "c1", "result": answered(output="<tool_output_masked>")}
    write(
        box,
        message("m", "", toolCalls=ran(output=whole)),
        {"$patch": {"updates": [{"id": "m", "toolCalls": [masked]}]}},
    )
    assert shown(box)[1:] == [("tool", whole)]


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        (typed("m", "Review: a", displayContent=[{"text": "/r a"}]), ["user", "system"]),
        (typed("m", "Fix it", "<hook_context>x</hook_context>"), ["user", "system"]),
        (typed("m", "System: Potential loop", displayContent=[{"text": "Fix"}]), ["system"]),
        (typed("m", "User hints:\n<user_input>\n- no\n</user_input>\n\nInternal"), ["user"]),
        (typed("m", "<hook_context>x</hook_context>\n\nFix it"), ["system", "user"]),
        (typed("m", "User has manually exited Plan Mode. Switching to Default mode."), ["system"]),
        (typed("m", "- **Workspace Directories:**\n  - /srv/app"), ["system"]),
        (typed("m", "Run the tests", displayContent=answered(output="ok")), ["system"]),
        (typed("m", "Ask a@b.example", displayContent=[{"text": "Ask a@b.example\n"}]), ["user"]),
        (typed("m", "You are the one who broke it"), ["user"]),
        (message("m", "Request cancelled.", "info"), []),
        (message("m", "[API Error: 401]", "error"), ["assistant"]),
    ],
)
def test_who_spoke(box, record, expected):
    write(box, record)
    assert [role for role, _ in shown(box)] == expected


@pytest.mark.parametrize(
    ("response", "is_error", "causes"),
    [
        ({"output": "Output: denied by policy\nProcess Group PGID: 7"}, False, []),
        ({"output": "Output: (empty)\nSignal: 9\nProcess Group PGID: 7"}, True, []),
        ({"error": 'Tool "run_shel" not found.'}, True, []),
        ({"error": "Tool execution blocked: no"}, True, ["hook"]),
        ({"error": 'Tool execution for "Shell" requires user confirmation'}, True, ["unattended"]),
    ],
)
def test_what_came_of_a_call(box, response, is_error, causes):
    write(box, message("m", "", toolCalls=ran(**response)))
    assert box.items("sessions.show", session=ID)[1]["is_error"] == is_error
    assert [it["cause"] for it in box.items("sessions.perms")] == causes


def test_an_older_versions_command_has_its_output_without_the_lines_around_it(box):
    output = (
        "Command: make\nDirectory: (root)\nOutput: no rule\nError: (none)\nExit Code: 2\n"
        "Signal: (none)\nBackground PIDs: (none)\nProcess Group PGID: 7"
    )
    write(box, message("m", "", toolCalls=ran(output=output)))
    assert shown(box)[1:] == [("tool", "no rule\nExit Code: 2")]


def test_older_files_have_a_folder_only_if_a_call_names_it(box):
    box.with_home(FIXTURES / "versions/gemini-0.20.0")

    listed = {it["title"]: it["cwd"] for it in box.items("sessions.list")}
    [edit] = box.items("ws.blame", path="/home/ada/ledger/NOTES.md")

    assert listed == {"Why do the checks fail?": "/home/ada/ledger", "Run make": None}
    assert edit["prompt"] == "Why do the checks fail?"
    assert counts(box) == times(4)


def test_the_copies_that_an_upgrade_and_a_resume_make_count_once(box):
    box.with_home(FIXTURES / "versions/gemini-0.20.0")
    before = {it["title"]: it for it in box.items("sessions.list")}
    box.run("index", "update", "self")
    [old] = box.home.glob(".gemini/tmp/*")
    shutil.copytree(old, old.with_name("ledger"))
    box.with_home(FIXTURES / "versions/gemini-0.72.0")
    for path in box.home.glob(".gemini/tmp/*/chats/*"):
        os.utime(path, (2e9, 2e9))

    after = {it["title"]: it for it in box.items("sessions.list")}

    assert [it["cwd"] for it in after.values()] == ["/home/ada/ledger"] * 2
    assert after["Run make"]["size"] == before["Run make"]["size"]
    assert after["Run make"]["timestamp"] < after["Why do the checks fail?"]["timestamp"] < "2030"
    assert len(found(box, "Why do|leap year")) == 2
    assert counts(box) == times(6)


def test_a_summary_is_the_title(box):
    write(box, typed("m", "Hi"), {"$set": {"summary": "Old"}}, {"$set": {"summary": "Pears"}})
    assert [it["title"] for it in box.items("sessions.list")] == ["Pears"]


def test_damage_is_named_and_costs_only_its_own_line(box):
    path = write(box, typed("a", "pear 1"), b'{"id":"b","content":"pear\n', typed("c", "pear 2"))
    unfinished = b'{"id":"d","type":"user","content":"pear'
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n") + unfinished)

    answer = box.ask("sessions.grep", pattern="pear")

    assert sorted(it["text"] for it in answer["items"]) == ["pear 1", "pear 2"]
    assert [it["message"][:6] for it in answer["warnings"]] == ["line 3"]


def test_a_count_that_cannot_be_is_named_and_left_out(box):
    write(box, message("a", "x", tokens={"input": -1}), message("b", "x", tokens=TOKENS))
    answer = box.ask("usage")
    assert [it["output_tokens"] for it in answer["items"]] == [15]
    assert [it["code"] for it in answer["warnings"]] == ["damaged_line"]


def test_a_side_file_is_read_only_from_its_own_folder(box):
    secret = box.write("tool-outputs/a.txt", "pear")
    output = f"Output too large. Showing a part. For full output see: {secret}\nfig"
    write(box, message("m", "", toolCalls=ran(output=output)))
    (link := box.home / ".gemini/tmp/app/tool-outputs").symlink_to(secret.parent)
    assert found(box, "^pear") == []

    link.unlink()
    secret.parent.rename(link)
    assert found(box, "^pear") == ["pear"]


def test_its_variable_moves_the_folder_and_leads_the_command_to_resume(box):
    write(box, typed("m", "Hi"))
    (box.home / "work").mkdir()
    (box.home / ".gemini").rename(box.home / "work/.gemini")
    box.env["GEMINI_CLI_HOME"] = f"{box.home}/work"

    [row] = box.items("sessions.list")

    assert row["resume"] == f"GEMINI_CLI_HOME={box.home}/work gemini --resume {ID}"


def test_a_project_cannot_have_credentials_read_as_its_instructions(box):
    write(box)
    outside = box.write("diary.md", "private")
    box.write(".gemini/oauth_creds.json", "private")
    box.write(box.workspace / "docs/RULES.md", "Be brief.")
    names = ["oauth_creds.json", "../diary.md", str(outside), "docs/RULES.md"]
    box.write(box.workspace / ".gemini/settings.json", json.dumps({"context": {"fileName": names}}))

    answer = box.ask("mem")

    assert [it["body"] for it in answer["items"]] == ["Be brief."]
    assert len(answer["warnings"]) == 3


def test_a_folder_that_another_program_made_is_not_gemini(box):
    box.write(".claude/projects/keep", "")
    box.write(".gemini/antigravity/state", "")
    box.write(".gemini/tmp/bin/rg", "")
    box.write(".agents/skills/bare/SKILL.md", "Steps.")

    def says_gemini(*words):
        done = box.run(*words)
        return "gemini " in done.stdout + done.stderr or "gemini:" in done.stdout + done.stderr

    commands = [("skills", "self"), ("apply", "self", "--dry-run")]
    assert [says_gemini(*it) for it in commands] == [False, False]
    write(box)
    assert [says_gemini(*it) for it in commands] == [True, True]


def test_a_night_that_learns_from_another_runtime_does_not_warn_of_it(box):
    write(box)
    assert "read_only_runtime" in box.run("dream", "run", "self", "--dry-run").stdout
    box.write(".claude/projects/keep", "")
    assert "read_only_runtime" not in box.run("dream", "run", "self", "--dry-run").stdout


def test_skills_that_it_would_drop_are_named(box):
    def skill(folder, name, front="description: Do."):
        return box.write(f"{folder}/skills/{name}/SKILL.md", f"---\nname: {name}\n{front}\n---\n")

    write(box)
    winner = skill(box.workspace / ".agents", "ship")
    dropped = [skill(".gemini", "ship"), skill(".gemini", "off"), skill(".agents", "bare", "")]
    box.write(".gemini/settings.json", "// Mine\n" + json.dumps({"skills": {"disabled": ["OFF"]}}))

    answer = box.ask("skills")

    assert [it["path"] for it in answer["items"]] == [str(winner)]
    assert len(answer["warnings"]) == 3
    assert all(str(path) in str(answer["warnings"]) for path in dropped)
