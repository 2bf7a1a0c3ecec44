"""Whoever is not the owner gets the same answer for a right guess at a secret and a wrong one."""

import os
import random
import sqlite3
from contextlib import closing

import pytest

from agentctl.search import pattern
from tests.runtimes.rows import ROWS
from tests.support.planting import TEXT_COLUMNS, plant
from tests.support.transcripts import (
    FORK,
    PROJECT,
    line,
    result,
    spill_note,
    user,
    write_claude,
)

VALUE = "Vb7q" + "Wn4xK9" * 6
FORMS = ["ghp_@", "DB_PASSWORD=@", "postgres://app:@@db/x", "Authorization: Bearer @"]
OPTIONS = [
    {},
    {"count": True},
    {"ignore_case": True},
    {"limit": 1},
    {"lane": "interactive"},
    {"context": 1, "role": ["user"]},
]


def spoiled(record, rng, shortest=8):
    at = record.index(VALUE.encode())
    return rng.choice(
        [
            record,
            record[: at + rng.randrange(shortest, 60)],
            record[: at + rng.randrange(shortest, 60)] + record,
            record[rng.randrange(1, 10) :],
            record[:at] + record[at:].replace(b" ", b" \xff", 1),
            b'{"parentUuid":null,"novel":"%s"}' % record[at - 22 : at + 50].replace(b'"', b" "),
        ]
    )


def assert_alike(box, verb="sessions.grep", field="pattern", form="@", **options):
    right, wrong = (
        box.ask(verb, **{field: form.replace("@", it)}, **options) for it in ("Vb7qW", "Vb7qX")
    )
    assert right == wrong
    return right


@pytest.mark.parametrize("runtime", ROWS)
@pytest.mark.parametrize("seed", range(len(FORMS)))
def test_no_answer_depends_on_a_guess(box, runtime, seed):
    rng = random.Random(f"{runtime} {seed}")
    [path, *_] = plant(box, runtime, FORMS[seed].replace("@", VALUE, 1))
    whole = path.read_bytes()
    assert box.ask("sessions.grep", pattern="Vb7qW", redact=False)["items"]

    for _ in range(6):
        path.write_bytes(whole)
        if runtime in TEXT_COLUMNS:
            table, column = TEXT_COLUMNS[runtime]
            with closing(sqlite3.connect(path)) as connection, connection:
                holding = f"SELECT rowid, {column} FROM {table} WHERE instr({column}, ?)"
                for rowid, text in connection.execute(holding, [VALUE]).fetchall():
                    update = f"UPDATE {table} SET {column} = CAST(? AS TEXT) WHERE rowid = ?"
                    # Hermes's is plain text, which is shown as it is if a cut leaves no secret.
                    new = spoiled(b" " * 22 + text.encode(), rng, 8 if text[0] == "{" else 48)
                    connection.execute(update, [new, rowid])
        else:
            alone = rng.random() < 0.3
            lines = (it for it in whole.splitlines() if not alone or VALUE.encode() in it)
            path.write_bytes(
                b"\n".join(spoiled(it, rng) if VALUE.encode() in it else it for it in lines) + b"\n"
            )
        assert_alike(box, form=rng.choice(["@", "@|test", "@.*"]), **rng.choice(OPTIONS))


def test_a_foreign_file_is_named_whatever_the_guess(box):
    write_claude(box, b'{"cut":"ghp_%s\n' % VALUE.encode(), {"novel": "a"})
    write_claude(box, {"parentUuid": None, "novel": f"ghp_{VALUE}"}, session=FORK)

    assert [it["code"] for it in assert_alike(box)["warnings"]] == ["unknown_format"]


def test_a_cut_snapshot_is_an_error_only_for_what_is_no_secret(box):
    box.write(".hermes/sessions/session_a.json", f'{{"messages":[{{"content":"pear ghp_{VALUE} a')

    assert assert_alike(box)["errors"] == []
    assert assert_alike(box, form="@|pear")["errors"]


def test_a_guess_does_not_open_a_side_file(box):
    spilled = box.write(f"{PROJECT}/{FORK}/tool-results/a.txt", "pear")
    write_claude(box, user("Hello."), session=FORK)
    write_claude(box, result("t1", f"{spill_note(spilled)} ghp_{VALUE}"))

    assert_alike(box, form="@|pear")


def test_a_guess_does_not_make_the_journal_speak(box):
    write_claude(box, user(f"ghp_{VALUE}"))
    box.write(".local/state/agentctl/journal/lanes.jsonl", "{\n")

    assert_alike(box, lane="cron")


@pytest.mark.parametrize("ignore_case", [False, True])
def test_a_pattern_does_not_run_away_only_on_a_right_guess(box, monkeypatch, ignore_case):
    monkeypatch.setattr(pattern, "SAVED_SECONDS", 0.02)
    text = f"{'a' * 60}! ghp_{VALUE}"
    write_claude(box, user(text))
    box.write(box.workspace / "a.txt", text)
    form = "^(a|aa)+$|@".replace("$|@", "(?=$)(?=.*@)")

    assert_alike(box, form=form, ignore_case=ignore_case)
    assert_alike(box, "ws.search", "query", form, regex=True, case_sensitive=not ignore_case)


def test_a_files_name_and_a_memorys_type_confirm_no_guess(box):
    box.write(box.workspace / f"ghp_{VALUE}.txt", "pear")
    box.write(f"{PROJECT}/memory/a.md", f"---\ntype: ghp_{VALUE}\n---\npear")

    assert_alike(box, "ws.search", "glob", "ghp_@*", query="pear")
    assert_alike(box, "mem", "type", f"ghp_@{VALUE[5:]}")
    assert VALUE not in box.items("ws.search", query="pear")[0]["path"]


def test_a_damaged_line_confirms_no_guess_even_to_the_owner(box):
    path = write_claude(box, b'{"ty' + line(user(f"ghp_{VALUE}")))
    os.utime(path, (0, path.stat().st_mtime - 3600))
    right, wrong = (box.run("sessions", "self", "grep", it).stdout for it in ("Vb7qW", "Vb7qX"))

    assert right == wrong
