"""One home's sessions, counted by the version that each ran with."""

import uuid

import pytest

from agentctl.store.library.installed import Held, Record, Step, digest_of, held_path, render_held
from agentctl.verbs.troubles import Moment, Troubles, fault_named, words_named
from tests.support import lessons
from tests.support.transcripts import ago, call, reply, result, user, write_claude

RULE = words_named("No, use pnpm here, not npm.", "Use pnpm, never npm.")
FAULT = "error: cannot open /srv/app/build/12.lock for writing"
OLD, NEW = "a" * 64, "b" * 64


@pytest.mark.parametrize(
    ("said", "is_correction", "is_a_repeat"),
    [
        ("I told you: PNPM. npm breaks the lock file", True, True),
        ("pnpm, not npm", False, True),
        ("Write a page that compares the speed of pnpm and npm", False, False),
        ("No, use pnpm 9.", True, False),
    ],
)
def test_a_repeat_has_the_rules_words_and_is_no_mere_mention(said, is_correction, is_a_repeat):
    assert Troubles([RULE]).is_met_in(Moment("s", "", said, None, is_correction)) is is_a_repeat


def session(box, days, *kinds, cwd="/srv/app"):
    at = {"timestamp": ago(days=days), "cwd": cwd}
    records = {
        "said": [reply("Ran npm.", **at), user("No, pnpm and not npm.", **at)],
        "failed": [
            call("t1", "Bash", {"command": "make"}, **at),
            result("t1", FAULT.replace("12", str(days)), is_error=True, **at),
        ],
        "used": [call("t2", "Skill", {"skill": "pnpm"}, **at), result("t2", "Loaded", **at)],
    }
    id = str(uuid.uuid4())
    events = (it for kind in kinds for it in records[kind])
    write_claude(box, user("Build it", **at), *events, session=id)
    return id


@pytest.fixture
def skill(box):
    """It had one version from 20 days ago, and has another since 10."""
    path = box.write(".claude/skills/pnpm/SKILL.md", "text")
    place = {"runtime": "claude", "root": str(box.home / ".claude"), "path": str(path)}
    files = {"SKILL.md": digest_of(b"text")}
    held = Held(name="pnpm", kind="skill", version=NEW, state="installed", files=files, **place)
    timeline = [Step("pnpm", OLD, ago(days=20)), Step("pnpm", NEW, ago(days=10))]
    box.write(held_path(box.home), render_held(box.home, Record(copies=[held], timeline=timeline)))
    return path


def counts(box, **options):
    options = {"troubles": [RULE, fault_named(FAULT)], **options}
    [row] = box.items("library.copies", name="pnpm", **options)
    tallies = {it["version"]: (it["sessions"], it["repeats"], it["uses"]) for it in row["tallies"]}
    return row["state"], row["left_out"], tallies


def test_a_session_counts_once_under_the_version_that_it_started_with(box, skill):
    for days, *kinds in [(30, "said", "failed"), (25,), (15, "failed", "used"), (5, "used"), (4,)]:
        session(box, days, *kinds)
    session(box, 3, "said", cwd="/srv/other")
    withdrawn = session(box, 2, "said")
    assert box.run("curate", "withdraw", "self", "--session", withdrawn).returncode == 0

    assert counts(box) == ("installed", 0, {None: (2, 1, None), OLD: (1, 1, 1), NEW: (3, 1, 1)})
    assert counts(box, since="12d", project="/srv/app")[2] == {NEW: (2, 0, 1)}
    assert counts(box, since="12d", troubles=[], kind="memory")[2] == {NEW: (3, None, None)}
    box.env["AGENTCTL_EXCLUDE_PROJECTS"] = "/srv/other"
    assert counts(box, since="12d")[2] == {NEW: (2, 0, 1)}


def test_sessions_with_a_changed_or_deleted_copy_are_in_neither_group(box, skill):
    session(box, 15, "said")
    session(box, 5, "said")
    skill.write_text("a person's")
    assert counts(box) == ("edited", 1, {OLD: (1, 1, 0)})
    skill.unlink()
    assert counts(box) == ("missing", 1, {OLD: (1, 1, 0)})


def test_the_source_has_it_from_when_it_learned_it_until_that_is_archived(box):
    session(box, 5, "said")
    lessons.write(box, "pnpm", scope="everywhere")
    session(box, 0)
    promoted = {"agent": "self", "runtime": "claude", "lesson": "pnpm", "version": NEW}
    options = {"kind": "memory", "promotions": [{**promoted, "at": ago(days=0)}]}
    assert counts(box, **options) == ("source", 1, {NEW: (1, 0, None)})

    assert box.run("curate", "archive", "self", "pnpm").returncode == 0
    session(box, 0, "said")
    assert counts(box, **options) == ("none", 1, {NEW: (1, 0, None), None: (1, 1, None)})


def test_show_says_what_it_does_not_know(desk):
    desk.ok("add", desk.folder)
    session(desk.box, 1, "said")
    shown = desk.ok("show", "release-notes", "--since", "2d")
    assert [it["repeats"] for it in shown["groups"]] == [None, None, None]
    assert "No trouble is known" in shown["notes"][0]

    shown = desk.ok("show", "release-notes", "--since", "2d", "--trouble", "pnpm, not npm")
    assert [(it["group"], it["sessions"], it["repeats"]) for it in shown["groups"]] == [
        ("current", 0, None),
        ("without", 0, None),
        ("outside", 1, 1),
    ]
    assert "Too little data" in shown["notes"][0]
    assert "too short" in desk.refused("show", "release-notes", "--trouble", "no")
