"""Rollouts that older versions of Codex wrote, and whose words a prompt holds."""

import json

import pytest
import zstandard

from tests.runtimes.test_codex import found
from tests.support.codex import DAY, called, message, record, rollout, typed, write_rollout
from tests.support.sandbox import FIXTURES

CORRECTION = "No, always use the pear branch."


def recorded(box, version):
    box.with_home(FIXTURES / "versions" / f"codex-{version}")
    return sorted(box.home.glob(".codex/sessions/*/*/*/*"))


def corrections(box):
    return [row for row in box.items("sessions.gaps") if row["kind"] == "correction"]


@pytest.mark.parametrize("gone", [(), (0,), (1,), (0, 1), (0, 1, 2)])
@pytest.mark.parametrize("is_compressed", [False, True])
def test_a_line_of_forks_counts_each_event_once_whichever_are_left(box, gone, is_compressed):
    """A session, its fork, that one's fork, and a subagent that was given all their history."""
    for number, path in enumerate(recorded(box, "0.135.0")):
        if is_compressed and number not in gone:
            box.write(f"{path}.zst", zstandard.compress(path.read_bytes()))
        if is_compressed or number in gone:
            path.unlink()

    assert found(box, "the (dough|loaf)", "role", "text") == [
        ("user", "Knead the dough"),
        ("user", "Shape the loaf"),
        ("user", "Bake the loaf"),
    ]
    assert box.items("sessions.grep", pattern="Knead the", count=True)[0]["count"] == 1
    assert found(box, "Never touch", "role", lane="subagent") == ["system"]
    # A subagent is given no calls.
    assert found(box, "^no flour", "is_error") == [True] * (2 not in gone)


def test_a_fork_is_listed_and_recalled_for_its_own_turns(box):
    parent = recorded(box, "0.135.0")[0]
    titles = [row["title"] for row in box.items("sessions.list")]
    recalled = box.run("recall", "self", "dough").items
    assert titles == ["Bake the loaf", "Shape the loaf", "pear rollout"]
    assert [row["path"] for row in recalled] == [str(parent)]


@pytest.mark.parametrize("has_parent", [True, False])
def test_forks_whose_turns_have_no_ids_are_told_by_their_words(box, has_parent):
    def write(thread, minute, *records):
        lines = (
            it | {"timestamp": f"2026-12-01T10:0{minute + (it is own)}:00.000Z"} for it in records
        )
        text = "".join(json.dumps(it | {"ordinal": None}) + "\n" for it in lines)
        box.write(f"{DAY}/rollout-{thread}.jsonl", text)

    box.write(".codex/skills/tidy/SKILL.md", "---\ndescription: Tidy\n---\n")
    use = message("user", "<skill>\n<name>tidy</name>\n<path>/gone/SKILL.md</path>")
    history = [record("session_meta", id="p", cwd="/w"), typed("Go on")[1], use]
    own = typed("Go on")[1]
    if has_parent:
        write("p", 0, *history)
    for thread, minute in (("a", 2), ("b", 4)):
        write(thread, minute, record("session_meta", id=thread, forked_from_id="p"), *history, own)

    assert sorted(found(box, "Go on", "session_id")) == sorted("abp" if has_parent else "aab")
    assert [row["uses"] for row in box.items("skills", usage=True)] == [1]


@pytest.mark.parametrize(("version", "failures"), [("0.53.0", 1), ("0.116.0", 2), ("0.135.0", 1)])
def test_a_failed_command_is_read_under_each_header(box, version, failures):
    recorded(box, version)
    hits = found(box, "no flour|Chunk ID|chunk_id", "text", "is_error", role=["tool"])
    assert [(text.strip(), is_error) for text, is_error in hits] == [("no flour", True)] * failures


def test_the_oldest_format_is_read(box):
    [path] = recorded(box, "0.20.0")
    opening, *rest = path.read_text().splitlines(keepends=True)
    context = message("user", "<environment_context>\nCurrent working directory: /srv/a b\n")
    other = [opening.replace("c7cf", "0000").replace("T12", "T13"), json.dumps(context["payload"])]
    box.write(f"{DAY}/rollout-other.jsonl", "".join([*other, "\n", *rest, *rest]))

    shown = box.items("sessions.show", session="c7cf4edf")

    assert [(it["role"], it["kind"], it["is_error"]) for it in shown] == [
        ("user", "message", False),
        ("assistant", "tool_call", False),
        ("tool", "tool_result", True),
        ("assistant", "message", False),
    ]
    assert found(box, "Knead", "cwd") == [None, "/srv/a b", "/srv/a b"]


def test_a_typed_answer_and_a_typed_command_are_the_persons(box):
    recorded(box, "0.135.0")
    assert found(box, "pear branch", "role", "text") == [("user", CORRECTION)]
    assert found(box, "crumbs", "role", "is_error") == [("user", False), ("tool", True)]
    assert len(corrections(box)) == 1


def test_a_picked_option_or_another_tools_output_is_not(box):
    answers = json.dumps({"answers": {"q": {"answers": [CORRECTION]}}})
    question = {"questions": [{"id": "q", "options": [{"label": CORRECTION}]}]}
    write_rollout(box, *called("request_user_input", question, answers), *called("x", {}, answers))
    assert found(box, "pear", "role") == ["assistant", "tool", "tool"]


@pytest.mark.parametrize(
    "before",
    [
        "# Context from my IDE setup:\n\n## Open tabs:\n{}\n\n## My request for Codex:\n",
        "\n# Files mentioned by the user:\r\n\r\n## {}\r\n\r\n## My request for Codex:\r\n",
        "# Selected text:\n## My request for Codex:\n{}\n## My request:\n",
        "<in-app-browser-context>\n{}\n</in-app-browser-context>\n## My request:\n",
    ],
)
def test_an_editors_context_is_searched_and_is_no_title_or_correction(box, before):
    prompt = typed(before.format(CORRECTION) + "Explain this\n")
    write_rollout(box, *prompt, message("assistant", "Done."), *typed(before.format(CORRECTION)))
    assert found(box, "pear", "role") == ["system", "system"]
    assert found(box, ".", "text", role=["user"]) == ["Explain this"]
    assert (box.items("sessions.list")[0]["title"], corrections(box)) == ("Explain this", [])


@pytest.mark.parametrize(
    ("text", "source", "role"),
    [
        ("# My plan\npear", "cli", "user"),
        ("Why does pear say\n## My request for Codex:\nhere?", "cli", "user"),
        ("<heartbeat>pear</heartbeat>", "vscode", "system"),
        ("<codex_delegation><input>pear</input></codex_delegation>", "vscode", "system"),
        ("You are a pear grader.", "exec", "system"),
        ("You are a pear grader.", "cli", "user"),
        ("pear", "exec", "user"),
        ("pear", "mcp", "system"),
        ("pear", {"subagent": "review"}, "system"),
        (
            '<send_user_message_question_reply>\n[{"question": "Which?", "answer": "pear"}]\n'
            "</send_user_message_question_reply>",
            "vscode",
            "user",
        ),
    ],
)
def test_who_sent_a_prompt(box, text, source, role):
    box.write(f"{DAY}/rollout-s1.jsonl", rollout(*typed(text), source=source))
    assert found(box, "pear", "role") == [role]
