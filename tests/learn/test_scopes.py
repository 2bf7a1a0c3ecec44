"""Where a lesson is written as projects move, and as its scope or kind changes."""

import json
import re
import shutil
import subprocess

import pytest

from agentctl.learn.curate.share import export, receive
from agentctl.learn.lessons.adoption import CannotAdopt
from agentctl.runtimes.authoring import NoPlace
from tests.support.dreaming import ANCHOR, files_of, memory_reply
from tests.support.learning import learner_of, skill_reply
from tests.support.lessons import live, write
from tests.support.transcripts import FORK, PROJECT, SESSION, line, user

RULES = ".claude/rules/agentctl"
STEPS = skill_reply()["body"]


def folder_for(box, project):
    return box.home / ".claude/projects" / re.sub("[^A-Za-z0-9]", "-", str(project))


def session_in(box, project):
    project.mkdir(parents=True, exist_ok=True)
    shutil.rmtree(box.home / PROJECT)
    record = user(ANCHOR, cwd=str(project)) | {"sessionId": FORK}
    box.write(folder_for(box, project) / f"{FORK}.jsonl", line(record))
    return project


def remember(night, name="append-only", **fields):
    reply = memory_reply(name, **fields)
    return night.compose(reply, id=f"c-{name}", kind="memory", session_id=FORK)


def test_a_renamed_project_is_found_by_where_its_history_went(night, box):
    old, new = session_in(box, box.home / "old"), box.home / "new.name"
    old.rename(new)
    folder_for(box, old).rename(folder_for(box, new))
    assert remember(night)["status"] == "composed"
    assert (folder_for(box, new) / "memory/append-only.md").exists()
    assert [it.project for it in live(box)] == [str(new)]


def test_a_deleted_worktrees_lesson_goes_to_the_main_checkout(night, box):
    git = ["git", "-C", box.workspace, "-c", "user.name=t", "-c", "user.email=t@t.test"]
    for words in ("init -q", "commit -q --allow-empty -m x", "worktree add -q ../tree"):
        subprocess.run([*git, *words.split()], env=box.env, check=True)
    shutil.rmtree(session_in(box, box.workspace.parent / "tree"))
    remember(night)
    assert (folder_for(box, box.workspace) / "memory/append-only.md").exists()


def test_a_lesson_whose_project_is_gone_waits_for_a_person_to_place_it(night, box):
    session_in(box, box.home / "old").rmdir()
    row = remember(night)
    assert row["status"] == "needs_review" and "old, is gone" in row["reason"]
    assert "--project" in night.curate("adopt", row["id"], status=1).stderr
    for wrong in (["--project", "/no/such"], ["--project", ".", "--scope", "everywhere"]):
        night.curate("adopt", row["id"], *wrong, status=2)

    night.curate("adopt", row["id"], "--project", str(box.workspace))

    assert (folder_for(box, box.workspace) / "memory/append-only.md").exists()


@pytest.mark.parametrize(
    ("path", "settings"),
    [
        (".claude/settings.json", {"autoMemoryEnabled": False}),
        ("app/.claude/settings.local.json", {"autoMemoryEnabled": False}),
        (".claude/settings.json", {"env": {"CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1"}}),
    ],
)
def test_memory_that_is_turned_off_stays_empty(night, box, path, settings):
    session_in(box, box.home / "app")
    box.write(path, json.dumps(settings))
    row = remember(night)
    assert (row["status"], list(live(box))) == ("needs_review", [])
    assert "turned off" in row["reason"]
    night.curate("adopt", row["id"], "--scope", "everywhere")
    assert (box.home / RULES / "append-only.md").exists()


def test_a_line_past_the_bytes_that_claude_loads_is_not_written(night, box):
    box.write(f"{PROJECT}/memory/MEMORY.md", f"- {'é' * 250}\n" * 50)
    row = night.compose(memory_reply(), kind="memory")
    assert row["status"] == "needs_review" and "25,000 bytes" in row["reason"]


@pytest.mark.parametrize(
    ("runtime", "path", "text"),
    [
        ("claude", ".claude/settings.json", '{"skillOverrides": {"rule": "off"}}'),
        ("pi", ".pi/agent/settings.json", '{"skills": ["!ru*"]}'),
        ("pi", ".pi/agent/skills/.gitignore", "ru*/\r\n"),
        ("codex", ".codex/config.toml", '[[skills.config]]\nname = "rule"\nenabled = false\n'),
        ("hermes", ".hermes/config.yaml", "skills:\n  disabled: [rule]\n"),
    ],
)
def test_a_skill_that_the_runtime_would_drop_is_not_written(box, runtime, path, text):
    box.write(path, text)
    with pytest.raises(NoPlace, match="would not load"):
        write(box, "rule", kind="skill", runtime=runtime)
    write(box, "other", kind="skill", runtime=runtime)
    assert [row["name"] for row in box.items("skills")] == ["other"]


def test_no_skill_is_written_to_a_folder_that_hermes_does_not_load(box):
    box.env["HERMES_SKILL_DIR"] = "~/shelf"
    with pytest.raises(NoPlace, match="external_dirs"):
        write(box, kind="skill", runtime="hermes")
    box.write(".hermes/config.yaml", "skills:\n  external_dirs: [~/shelf]\n")
    write(box, kind="skill", runtime="hermes")
    assert (box.home / "shelf/rule/SKILL.md").exists()


def test_in_a_memory_folder_that_all_projects_share_the_index_says_where(box):
    box.write(".claude/settings.json", '{"autoMemoryDirectory": "~/notes"}')
    write(box)
    assert "Only in `/srv/app`: Use pnpm" in (box.home / "notes/MEMORY.md").read_text()


def test_a_memory_in_a_folder_that_only_its_project_names_stays_within_reach(night, box):
    project = session_in(box, box.home / "app")
    box.write("app/.claude/settings.local.json", '{"autoMemoryDirectory": "~/notes"}')
    remember(night)
    write(box, "append-only", cwd=str(project), description="Quince", sessions=(FORK,))
    assert [it.name for it in sorted((box.home / "notes").iterdir())][1:] == ["append-only.md"]
    [row] = box.items("lessons")
    assert (row["state"], row["project"], row["description"]) == ("active", str(project), "Quince")

    night.curate("archive", "append-only")
    assert files_of(box.home / "notes") == {}
    night.curate("restore", "append-only")
    assert [(it.project, it.is_edited) for it in live(box)] == [(str(project), False)]
    night.curate("withdraw", "--session", FORK, "--erase")
    assert [path for path, text in files_of(box.home).items() if b"Quince" in text] == []


@pytest.mark.parametrize(
    ("runtime", "kind", "follows"),
    [("pi", "memory", True), ("claude", "skill", True), ("claude", "memory", False)],
)
def test_a_lesson_that_names_its_project_follows_a_link_left_behind(box, runtime, kind, follows):
    (box.home / f".{runtime}/agent").mkdir(parents=True)
    (old := box.home / "old").mkdir()
    write(box, runtime=runtime, kind=kind, scope="project", cwd=str(old))
    old.symlink_to(new := old.rename(box.home / "new"))
    assert [it.applies_in(str(new)) for it in live(box)] == [follows]
    rows = [(row["project"], row["description"]) for row in box.items("lessons")]
    assert rows == [(str(new if follows else old), "Use pnpm")]


@pytest.mark.parametrize(
    ("kind", "settings"),
    [("memory", {"autoMemoryEnabled": False}), ("skill", {"skillOverrides": {"rule": "off"}})],
)
def test_restoring_says_when_a_lesson_will_not_load(night, box, kind, settings):
    write(box, kind=kind)
    for written in ({}, settings):
        night.curate("archive", "rule")
        box.write(".claude/settings.json", json.dumps(written))
        [done] = night.curate("restore", "rule").items
        assert ("will not load" in done["note"]) == bool(written)


@pytest.mark.parametrize("words", ["See @~/.netrc", "See **@/etc/x**", "See @a/../../x"])
def test_a_rule_cannot_pull_a_file_into_every_session(night, box, words):
    session_in(box, box.home / "app")
    assert remember(night, scope="everywhere", body=words)["status"] == "needs_review"
    write(box, scope="everywhere", body="Import from `@/lib`, and add @types/node.")
    assert [it.name for it in (box.home / RULES).iterdir()] == ["rule.md"]


@pytest.mark.parametrize("is_kept", [True, False])
def test_a_change_reaches_the_copy_that_is_in_use(night, box, is_kept):
    old, new = session_in(box, box.home / "z-old"), box.home / "new"
    remember(night)
    (shutil.copytree if is_kept else shutil.move)(old, new)
    shutil.copytree(folder_for(box, old), folder_for(box, new))
    box.write(folder_for(box, old) / "later.jsonl", "")
    assert [it.applies_in(str(new)) for it in live(box)] == [True]
    assert [row["project"] for row in box.items("lessons")] == [str(old if is_kept else new)]

    write(box, "append-only", cwd=str(new), description="Quince", sessions=(FORK,))
    assert [row["description"] for row in box.items("mem", type="feedback")] == ["Quince"] * 2

    night.curate("archive", "append-only")

    assert box.items("mem") == []
    night.curate("restore", "append-only")
    assert [it.path.parents[1] for it in live(box)] == [folder_for(box, old if is_kept else new)]
    night.curate("withdraw", "--session", FORK, "--erase")
    assert [path for path, text in files_of(box.home).items() if b"Quince" in text] == []


@pytest.mark.parametrize("runtime", ["claude", "pi", "hermes"])
@pytest.mark.parametrize("kind", ["memory", "skill"])
def test_widening_leaves_one_copy_and_rollback_narrows_it_again(night, box, runtime, kind):
    top = box.home / f".{runtime}"
    (top / "agent").mkdir(parents=True)
    write(box, runtime=runtime, kind=kind, scope="project")
    write(box, runtime=runtime, kind=kind, cwd="/srv/other", body="Never npm.")
    narrow = files_of(top)
    assert [(it.project, it.description, it.body) for it in live(box)] == [
        ("/srv/app", "Use pnpm", "Never npm.")
    ]

    write(box, runtime=runtime, kind=kind, scope="everywhere", cwd="/srv/other")

    assert [(it.project, it.copies, it.is_edited) for it in live(box)] == [(None, (), False)]
    assert not any(b"Never npm" in it or b"Only in" in it for it in files_of(top).values())
    night.curate("rollback", "rule")
    assert (files_of(top), [it.project for it in live(box)]) == (narrow, ["/srv/app"])


def test_one_projects_words_do_not_take_anothers_lesson(box):
    (box.home / ".claude").mkdir()
    write(box)
    with pytest.raises(CannotAdopt, match="another project's"):
        write(box, scope="project", cwd="/srv/other")


@pytest.mark.parametrize("kinds", [("skill", "memory"), ("memory", "skill")])
@pytest.mark.parametrize("undo", [("rollback", "rule"), ("withdraw", "--session", FORK, "--erase")])
def test_a_change_of_kind_can_be_taken_back(night, box, kinds, undo):
    write(box, kind=kinds[0], scope="project", body=STEPS)
    before = files_of(box.home / ".claude")
    write(box, kind=kinds[1], body=f"{STEPS}\nQuince.", sessions=(SESSION, FORK))
    assert [(it.key.kind, it.project) for it in live(box)] == [(kinds[1], "/srv/app")]

    night.curate(*undo)

    assert files_of(box.home / ".claude") == before
    assert [(it.key.kind, it.project) for it in live(box)] == [(kinds[0], "/srv/app")]
    assert any(b"Quince" in it for it in files_of(box.home).values()) == (undo[0] == "rollback")


def test_erasing_a_widened_memory_leaves_its_words_nowhere(night, box):
    write(box, description="Quince", sessions=(FORK,))
    write(box, description="Quince too", sessions=(FORK,), scope="everywhere")
    night.curate("withdraw", "--session", FORK, "--erase")
    assert [path for path, text in files_of(box.home).items() if b"Quince" in text] == []


def test_a_full_memory_is_consolidated_within_its_own_scope(night, box):
    box.write(".claude/settings.json", '{"autoMemoryDirectory": "~/notes"}')
    write(box, "theirs", cwd="/srv/other", body="Quince. " * 20)
    write(box, "ours", body="Long. " * 25)
    short = {"name": "short", "replaces": ["ours"], "description": "A", "body": "Short."}
    night.model.script("consolidate", {"memories": [short]})

    night.compose(memory_reply(), kind="memory", variables={"DREAM_MEMORY_CHARS": "200"})

    projects = {it.key.name: it.project for it in live(box)}
    assert projects == {"theirs": "/srv/other", "short": "/srv/app", "append-only": "/srv/app"}


def test_a_shared_skill_stays_its_projects_until_a_person_says_otherwise(night, box):
    write(box, kind="skill", scope="project", description=skill_reply()["description"], body=STEPS)
    learner = learner_of(box)
    sent = export(learner, "rule", None)
    assert "it is for /srv/app" in receive(learner, sent, "ada").note
    [row] = box.items("candidates")

    night.curate("adopt", row["id"], "--name", "theirs", "--project", str(box.workspace))

    text = (night.skills / "theirs/SKILL.md").read_text()
    assert text.count(f"Only in `{box.workspace}`: ") == 2 and "/srv/app" not in text


def test_what_0_1_0_wrote_has_the_scope_of_where_it_lies(box):
    project = box.home / "my-app"
    project.mkdir()
    stamped = "---\ndescription: A\ntype: user\nmetadata:\n  created_by: agent\n---\nB\n"
    box.write(folder_for(box, project) / "memory/a.md", stamped)
    notes = "<!-- agentctl:note b user -->\n### B\nB\n\n<!-- agentctl:note c project -->\n### C\nC"
    block = f"<!-- agentctl:begin v1 -->\n{notes}\n\nLearned in /srv/app\n\n<!-- agentctl:end -->\n"
    box.write(".pi/agent/AGENTS.md", block)
    projects = {it.key.name: it.project for it in live(box)}
    assert projects == {"a": str(project), "b": None, "c": "/srv/app"}
    assert {row["name"]: row["project"] for row in box.items("lessons")} == projects
