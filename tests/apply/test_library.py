"""The library's copies in one home: they follow the library, and never cost a person anything."""

import json
import shutil
from pathlib import Path

import pytest

from agentctl.apply.library.plan import LibraryPlan
from agentctl.core.errors import AgentctlError
from agentctl.runtimes import RUNTIMES
from agentctl.runtimes.copies import state_now
from agentctl.store.applied import Installed, record_path, render_record
from agentctl.store.library.copies import Promoted
from agentctl.store.library.installed import read_held
from tests.support import lessons
from tests.support.copies import copy_of, give, memory, skill
from tests.support.faults import each_kill

WRITABLE = [name for name, runtime in RUNTIMES.items() if not runtime.is_read_only]
FOLDER = ".claude/skills/ship-it"
V1 = {"scripts/run.sh": b"echo 1\n", "logo.png": b"\x89PNG\0\xff", "docs": b"A file.\n"}
V2 = {"bin/go.sh": b"echo 2\n", "logo.png": b"\x89PNG\0\xfe", "docs/a.md": b"A folder.\n"}


def files(box):
    found = (it for it in box.home.rglob("*") if it.is_file() and "/.local/state/" not in str(it))
    return {str(it.relative_to(box.home)): it.read_bytes() for it in found}


def remembered(box):
    return " ".join(row["body"] for row in box.items("mem"))


def states(box):
    return {it.name: state_now(it) for it in read_held(box.home).copies}


def told(result):
    assert result.errors == []
    return [it.action for it in result.changes], len(result.drift)


def edit(box, old, new):
    [path] = [box.home / name for name, text in files(box).items() if old.encode() in text]
    path.write_text(path.read_text().replace(old, new))
    return path


@pytest.mark.parametrize("runtime", WRITABLE)
def test_a_copy_is_found_by_its_runtime_and_follows_the_library(box, runtime):
    first, second = (skill(more=V1), memory()), (skill("Sign it.", V2), memory("Nor at night."))

    planned = give(box, *first, runtime=runtime, dry_run=True)
    assert told(planned) == (["create", "create"], 0) and list(box.home.iterdir()) == []
    assert told(give(box, *first, runtime=runtime)) == told(planned)
    assert told(give(box, *first, runtime=runtime)) == ([], 0)

    [row] = box.items("skills")
    assert (row["name"], row["library_version"]) == ("ship-it", first[0].version)
    folder = Path(row["path"]).parent
    assert all((folder / it.path).read_bytes() == it.content for it in first[0].files)
    assert [(folder / it).stat().st_mode & 0o777 for it in V1] == [0o755, 0o644, 0o644]
    [row] = box.items("mem")
    assert (row["library"], row["created_by"]) == (["no-fridays"], None)
    assert "Never on a Friday." in row["body"]
    assert box.items("lessons") == [] and not lessons.live(box)

    assert told(give(box, *second, runtime=runtime)) == (["update", "update"], 0)
    inside = {str(it.relative_to(folder)) for it in folder.rglob("*")}
    assert inside == {"SKILL.md", "bin", "docs", *V2}
    assert "Nor at night." in remembered(box) and "Friday" not in remembered(box)
    assert states(box) == {"ship-it": "installed", "no-fridays": "installed"}

    assert told(give(box, runtime=runtime)) == (["delete", "delete"], 0)
    assert files(box) == {} and not folder.exists()
    steps = [it.version for it in read_held(box.home).timeline if it.name == "ship-it"]
    assert steps == [first[0].version, second[0].version, None]


@pytest.mark.parametrize("runtime", WRITABLE)
def test_an_edited_copy_is_left_and_named_until_it_is_deleted(box, runtime):
    give(box, skill(more=V1), memory(), runtime=runtime)
    edited = [edit(box, "Tag it", "Test it"), edit(box, "Friday", "Monday")]
    before, newer = files(box), (skill("Sign it."), memory("Nor at night."))

    assert set(states(box).values()) == {"edited"}
    for copies in (newer, (), (), newer):
        result = give(box, *copies, runtime=runtime)
        assert told(result) == ([], 2) and files(box) == before
        assert all(any(str(path) in it.message for it in result.drift) for path in edited)
    assert not lessons.live(box)

    for path in edited:
        path.unlink()
    assert told(give(box, *newer, runtime=runtime)) == (["update", "create"], 0)
    assert set(states(box).values()) == {"installed"}


@pytest.mark.parametrize(
    "theirs",
    [f"{FOLDER}/SKILL.md", f"{FOLDER}/draft.txt", FOLDER, ".claude/projects/-a/memory/ship-it.md"],
)
def test_what_a_person_has_of_that_name_stays_even_if_it_is_the_same(box, theirs):
    copy = memory(name="ship-it") if "memory" in theirs else skill()
    path = box.write(theirs, copy.files[0].content)
    before = files(box)

    for dry_run in (False, True):
        assert told(give(box, copy, dry_run=dry_run)) == ([], 1)
    assert states(box) == {"ship-it": "theirs"}
    assert told(give(box)) == ([], 0) and files(box) == before

    path.unlink()
    assert told(give(box, copy)) == (["create"], 0)


def test_a_copy_does_not_hide_a_skill_of_that_name_in_another_folder(box):
    box.write(".agents/skills/mine/SKILL.md", skill("Mine.").files[0].content)
    [drift] = give(box, skill(), runtime="pi").drift
    assert ".agents/skills/mine" in drift.message and len(files(box)) == 1


def test_a_file_added_to_a_copy_outlasts_it_and_is_not_overwritten(box):
    give(box, skill())
    notes = box.write(f"{FOLDER}/notes.md", "Mine.")
    assert told(give(box, skill("Sign it."))) == (["update"], 0)
    assert told(give(box, skill(more={"notes.md": b"Ours."}))) == ([], 1)
    assert told(give(box)) == (["delete"], 0)
    assert list(notes.parent.iterdir()) == [notes] and notes.read_text() == "Mine."


def test_what_was_deleted_or_lost_its_mode_is_put_back(box):
    copies = skill(more=V1), memory(project="/srv/app")
    give(box, *copies)
    before, script = files(box), box.home / FOLDER / "scripts/run.sh"

    for harm in (
        script.unlink,
        lambda: script.chmod(0o644),
        lambda: shutil.rmtree(box.home / FOLDER),
        (box.home / ".claude/projects/-srv-app/memory/MEMORY.md").unlink,
        (box.home / ".claude/projects/-srv-app/memory/no-fridays.md").unlink,
    ):
        harm()
        assert len(give(box, *copies, dry_run=True).changes) == 1
        give(box, *copies)
        assert files(box) == before and script.stat().st_mode & 0o100


@pytest.mark.parametrize("linked", ["", "scripts", "scripts/run.sh"])
def test_a_link_in_a_copy_is_not_followed(box, linked):
    give(box, skill(more=V1))
    path, moved = box.home / FOLDER / linked, box.home / "kept"
    path.rename(moved)
    path.symlink_to(moved)
    before = files(box)
    for copies in ([skill(more=V2)], []):
        assert told(give(box, *copies)) == ([], 1) and files(box) == before


def test_nothing_is_written_through_a_link_that_leaves_the_home(box):
    shared = box.write(box.root / "shared/AGENTS.md", "For all.")
    (box.home / ".pi/agent").mkdir(parents=True)
    (box.home / ".pi/agent/skills").symlink_to(shared.parent)
    (box.home / ".pi/agent/AGENTS.md").symlink_to(shared)
    assert told(give(box, skill(), memory(), runtime="pi")) == ([], 2)
    assert list(shared.parent.iterdir()) == [shared] and shared.read_text() == "For all."


@pytest.mark.parametrize("runtime", ["claude", "pi"])
@pytest.mark.parametrize("step", ["install", "update", "remove"])
def test_a_kill_anywhere_is_completed_or_undone_by_the_next_apply(box, runtime, step):
    old = skill(more=V1), memory(project="/srv/app")
    new = skill("Sign it.", V2), memory("Nor at night.", project="/srv/app")
    start, goal = {"install": ((), old), "update": (old, new), "remove": (old, ())}[step]

    def reach(copies):
        assert told(give(box, *copies, runtime=runtime))[1] == 0
        return files(box)

    at_goal, at_start, kills = reach(goal), reach(start), 0
    for kills in each_kill(lambda: give(box, *goal, runtime=runtime)):
        assert "edited" not in states(box).values()
        if kills % 2:
            assert reach(goal) == at_goal
        assert reach(start) == at_start
    assert kills > 5


def test_a_memorys_line_in_the_index_does_not_outlast_a_kill(box):
    copy = memory(project="/srv/app")
    for _ in each_kill(lambda: give(box, copy)):
        give(box)
        assert files(box) == {}


@pytest.mark.parametrize("goal", ["old", "none"])
def test_a_reworded_line_in_the_index_does_not_outlast_a_kill(box, goal):
    old = memory(project="/srv/app")
    new = copy_of("memory", old.name, "Reworded", "Never.", {}, "/srv/app", None)
    box.write(".claude/projects/-srv-app/memory/MEMORY.md", "- Mine.\n")
    at_none = files(box)
    give(box, old)
    at_old = files(box)
    for _ in each_kill(lambda: give(box, new)):
        if goal == "none":
            give(box)
            assert files(box) == at_none
        give(box, old)
        assert files(box) == at_old


@pytest.mark.parametrize("runtime", WRITABLE)
def test_a_memory_is_still_the_librarys_when_the_record_is_lost(box, runtime):
    copies = memory(), memory("Old.", "outdated"), memory("Bad.", "removed")
    give(box, *copies, runtime=runtime)
    (box.home / ".local/state/agentctl/library.json").unlink()
    before = files(box)
    assert box.items("lessons") == [] and not lessons.live(box)
    assert told(give(box, runtime=runtime, dry_run=True)) == ([], 3)

    for _ in range(2):
        result = give(box, copies[0], memory("New.", "outdated"), runtime=runtime)
        assert told(result) == ([], 2) and files(box) == before
    assert states(box) == {"no-fridays": "installed", "outdated": "edited", "removed": "edited"}
    give(box, runtime=runtime)
    assert "Friday" not in remembered(box)


def test_a_file_that_has_other_text_is_not_said_to_be_made_or_deleted(box):
    box.write(".pi/agent/AGENTS.md", "Mine.\n")
    for copies in ([memory()], []):
        for dry_run in (True, False):
            assert told(give(box, *copies, runtime="pi", dry_run=dry_run)) == (["update"], 0)


@pytest.mark.parametrize("name", ["ship-it", "renamed"])
def test_a_skill_that_was_shared_before_it_was_promoted_is_not_doubled(box, name):
    (box.home / ".claude").mkdir()
    lessons.write(box, name, kind="skill", body="Tag it first.")
    copy = skill(promoted=Promoted(agent="ada", runtime="claude", name="ship-it"))
    for _ in range(2):
        [drift] = give(box, copy).drift
        assert f"curate archive self skill:{name}" in drift.message
        assert len(box.items("skills")) == 1
    box.run("curate", "archive", "self", name).check_returncode()
    assert told(give(box, copy)) == (["create"], 0)


def test_doctor_names_a_copy_that_is_not_as_it_was_put_there(box):
    def drift():
        rows = box.run("doctor", "self").items
        return [it["message"] for it in rows if (it["check"], it["result"]) == ("drift", "warn")]

    give(box, skill(), memory())
    assert drift() == []
    edit(box, "Friday", "Monday")
    shutil.rmtree(box.home / FOLDER)
    edited, missing = drift()
    assert "'no-fridays' was changed" in edited and "'ship-it' is missing" in missing


@pytest.mark.parametrize(("copy", "word"), [(skill, "Tag"), (memory, "Friday")])
def test_an_edit_made_after_the_plan_wins(box, monkeypatch, copy, word):
    give(box, copy())
    fill = LibraryPlan.fill
    monkeypatch.setattr(LibraryPlan, "fill", lambda *it: (fill(*it), edit(box, word, "Mine")))
    assert [it.code for it in give(box, copy("Newer.")).errors] == ["changed_since_plan"]
    assert any(b"Mine" in text for text in files(box).values())


@pytest.mark.parametrize("runtime", WRITABLE)
def test_a_projects_copy_says_where_it_applies_in_this_home(box, runtime):
    (project := box.home / "app").mkdir()
    give(box, skill(project="~/app"), memory(project="~/app"), runtime=runtime)
    [row] = box.items("skills")
    assert row["description"].startswith("Only in `") and row["description"].endswith("release")
    assert f"Only in `{project}`: do not use" in Path(row["path"]).read_text()
    [row] = [it for it in box.items("mem") if "library" in it]
    assert f"Only in `{project}`" in row["body"] or "-home-app/memory" in row["path"]

    assert told(give(box, skill(), memory(), runtime=runtime))[1] == 0
    assert not any(b"Only in" in text for text in files(box).values())
    assert remembered(box).count("Friday") == 1


@pytest.mark.parametrize("runtime", ["claude", "pi"])
@pytest.mark.parametrize("copy", [skill, memory])
def test_the_lesson_that_an_entry_came_from_stands_in_for_it_while_it_is_live(box, copy, runtime):
    (box.home / {"claude": ".claude", "pi": ".pi/agent"}[runtime]).mkdir(parents=True)
    origin = Promoted(agent="self", runtime=runtime, name="rule")
    first, second = (copy(it, name="rule", promoted=origin) for it in ("Not npm.", "Nor yarn."))

    def learn(body):
        lessons.write(box, kind=first.kind, runtime=runtime, body=body)

    def outcome(version):
        return told(give(box, version, runtime=runtime)), states(box)["rule"]

    learn("Not npm.")
    assert outcome(first) == (([], 0), "source")
    learn("Nor yarn.")
    assert outcome(first) == outcome(second) == (([], 0), "source")
    # A rollback must not pass for having reached this agent.
    assert outcome(first) == outcome(first) == (([], 1), "theirs")
    assert outcome(second) == (([], 0), "source")
    [drift] = give(box, third := copy("By hand.", name="rule"), runtime=runtime).drift
    assert f"curate archive self {first.kind}:rule" in drift.message

    assert box.run("curate", "archive", "self", "rule").returncode == 0
    assert outcome(third) == ((["create"], 0), "installed")
    assert not lessons.live(box) and box.run("curate", "history", "self", "rule").returncode == 0
    refused = box.run("curate", "restore", "self", "rule")
    assert refused.returncode and "is the library's" in refused.stderr


def test_a_copy_that_would_not_load_is_left_out_and_the_rest_go_in(box):
    big, other = memory("word " * 300), memory("more " * 300, name="other")
    result = give(box, big, other, skill(), runtime="hermes")
    assert told(result) == (["create", "create"], 1) and "2,200" in result.drift[0].message
    assert states(box)["other"] == "no_place"
    assert told(give(box, other, skill(), runtime="hermes")) == (["delete", "create"], 0)


def test_a_runtime_that_is_only_read_is_told_of(box):
    [warning] = give(box, skill(), runtime="cursor").warnings
    assert warning.code == "library_not_installed" and files(box) == {}


def test_an_entry_that_the_word_does_not_cover_is_left_alone(box):
    give(box, skill(), memory())
    assert told(give(box, unknown=("ship-it", "no-fridays"))) == ([], 0)
    assert told(give(box, only=("ship-it",), is_library_only=True)) == (["delete"], 0)
    assert states(box) == {"no-fridays": "installed"}


def test_each_account_gets_its_copy_and_a_linked_folder_just_one(box):
    roots = [box.home / name for name in (".claude", ".claude-work", ".claude-linked")]
    for root in roots:
        (root / "projects").mkdir(parents=True)
    (roots[2] / "skills").symlink_to(roots[0] / "skills")
    applied = [Installed(runtime="claude", root=str(it)) for it in roots]
    box.write(record_path(box.home), render_record(applied))

    assert told(give(box, skill())) == (["create"] * 2, 0)
    assert told(give(box, skill("Sign it."), is_library_only=True)) == (["update"] * 2, 0)
    assert all("Sign it." in (it / "skills/ship-it/SKILL.md").read_text() for it in roots)


def test_a_home_that_is_copied_leaves_the_original_alone(box):
    give(box, skill())
    original = box.home
    box.home = shutil.copytree(original, box.root / "clone")
    assert told(give(box)) == (["delete"], 0) and (original / FOLDER / "SKILL.md").exists()


def test_the_plan_for_a_large_skill_is_short(box):
    more = {f"data/{n}.txt": b"line\n" * 5000 for n in range(100)}
    [small] = give(box, skill(more=V1), dry_run=True).changes
    assert "+logo.png (6 bytes)" in small.diff and "+SKILL.md: Tag it first." in small.diff
    [large] = give(box, skill(more=more), dry_run=True).changes
    assert len(json.dumps(large.diff)) < 2000


@pytest.mark.parametrize("content", ['{"schema": 2}', "{"])
def test_a_record_that_cannot_be_read_is_not_taken_for_empty(box, content):
    give(box, skill(), memory())
    record, before = box.write(".local/state/agentctl/library.json", content), files(box)
    for act in (give, lessons.live):
        with pytest.raises(AgentctlError, match=r"library\.json"):
            act(box)
    assert box.ask("skills")["errors"] and (record.read_text(), files(box)) == (content, before)
