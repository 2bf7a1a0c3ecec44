"""`sessions secrets`, and what a search says of the matches that it hides."""

import json

import pytest

from tests.runtimes.rows import ROWS
from tests.support.planting import plant
from tests.support.transcripts import (
    FORK,
    PROJECT,
    SESSION,
    ago,
    call,
    line,
    result,
    spill_note,
    user,
    write_claude,
)

TOKEN = "ghp_" + "k7Rw2Z" * 6
SEARCHES = ["sessions self grep", "sessions self grep --count", "ws search self", "mem self --grep"]


def counts(box, **options):
    rows = box.items("sessions.secrets", **options)
    return sorted((it["session_id"], it["kind"], it["count"]) for it in rows)


def codes(document):
    return [it["code"] for it in document["warnings"]]


@pytest.mark.parametrize("runtime", ROWS)
def test_every_runtime_names_the_kind_and_nothing_of_the_value(box, runtime):
    plant(box, runtime, f"with {TOKEN}")

    answer = box.ask("sessions.secrets", redact=False)

    rows = [it for it in answer["items"] if it["runtime"] == runtime]
    assert [(it["kind"], it["count"]) for it in rows] == [("github_token", 1)]
    assert "k7Rw" not in json.dumps(answer)


def test_a_forks_copy_and_a_side_copy_count_once(box):
    first = user(f"{TOKEN} {TOKEN}", timestamp=ago(days=3))
    copied = result("t1", TOKEN, toolUseResult={"stdout": TOKEN})
    write_claude(box, first, copied)
    write_claude(box, first, copied, user(f"again {TOKEN}"), session=FORK)

    assert counts(box) == [(SESSION, "github_token", 3), (FORK, "github_token", 1)]
    assert counts(box, since="1d") == [(SESSION, "github_token", 1), (FORK, "github_token", 1)]
    assert counts(box, session=FORK[:8]) == [(FORK, "github_token", 4)]
    row = box.items("sessions.secrets")[1]
    assert (row["first_seen"], row["last_seen"]) == (first["timestamp"], copied["timestamp"])


def test_side_files_hooks_output_and_damaged_lines_are_covered(box):
    spilled = box.write(f"{PROJECT}/{SESSION}/tool-results/a.txt", f"got {TOKEN}")
    hook = {"type": "attachment", "attachment": {"stdout": "glpat-" + "m4Tq8" * 5}}
    cut = line(user("DB_PASSWORD=Lp52nnVx40qe and so on"))[:-20] + b"\n"
    write_claude(box, result("t1", spill_note(spilled)), hook, cut)

    assert [it[1:] for it in counts(box)] == [
        ("github_token", 1),
        ("gitlab_token", 1),
        ("password", 1),
    ]


@pytest.fixture
def leaky(box):
    write_claude(box, call("t1", "Bash", {}), result("t1", f"token {TOKEN}"))
    box.write(box.workspace / "notes.txt", f"a\n{TOKEN}\n")
    box.write(".claude/CLAUDE.md", f"Use {TOKEN}")
    return box


@pytest.mark.parametrize("search", SEARCHES)
def test_the_owner_is_told_of_hidden_matches(leaky, search):
    right, wrong = (leaky.run(*search.split(), it).json() for it in ("ghp_k7", "ghp_k8"))

    assert (codes(right), codes(wrong)) == (["hidden_matches"], [])
    assert "sessions self secrets" in right["warnings"][0]["message"]
    assert right["items"] == wrong["items"]


def test_a_hidden_match_outside_the_filters_is_not_told(leaky):
    assert codes(leaky.run("sessions", "self", "grep", "ghp_", "--tool", "read").json()) == []


def test_anyone_else_gets_a_note_that_depends_only_on_the_pattern(box):
    assert codes(box.ask("sessions.grep", pattern="ghp_")) == ["secrets_not_searched"]
    assert codes(box.ask("sessions.grep", pattern="pear")) == []


def test_the_start_of_an_id_confirms_no_guess_at_a_secret_in_it(box):
    write_claude(box, user("pear"), session=f"notes-{TOKEN}")

    for verb in (
        "sessions self show",
        "sessions self grep pear --session",
        "recall self pear --session",
    ):
        right, wrong, shown = (
            box.run(*verb.split(), start).stdout.replace(start, "")
            for start in ("notes-ghp_k7r", "notes-ghp_k7x", "notes-")
        )
        assert right == wrong and "pear" in shown, verb
