import json
import os
import shutil

import pytest

from agentctl.core.errors import AgentctlError
from agentctl.core.times import from_epoch
from tests.support.repos import ODD_NAMES, WEEK, Repo, ago, changes


@pytest.fixture
def repo(box):
    return Repo(box.workspace)


def record_edit(box, session, path, hours):
    common = {"sessionId": session, "cwd": str(box.workspace), "timestamp": from_epoch(ago(hours))}
    call = {"type": "tool_use", "id": session, "name": "Write", "input": {"file_path": str(path)}}
    result = {"type": "tool_result", "tool_use_id": session, "content": "File created"}
    records = [
        {**common, "type": role, "uuid": session + role, "message": {"role": role, "content": [it]}}
        for role, it in (("assistant", call), ("user", result))
    ]
    lines = "".join(json.dumps(record, separators=(",", ":")) + "\n" for record in records)
    box.write(f".claude/projects/-work/{session}.jsonl", lines)


def test_each_file_has_its_latest_change_in_the_window(box, repo):
    repo.commit("quiet", "edited", "removed", "moved", "twice", "back", hours=WEEK)
    repo.git("rm", "removed", "back")
    repo.git("mv", "moved", "moved2")
    first = repo.commit("edited", "new", "draft", "twice", hours=5)
    repo.git("mv", "draft", "final")
    second = repo.commit("new", "back", hours=2)
    repo.write("twice")

    assert changes(box) == {
        "edited": ("modified", first),
        "removed": ("deleted", first),
        "moved2": ("renamed", first),
        "new": ("added", second),
        "final": ("added", second),
        "back": ("modified", second),
        "twice": ("modified", None),
    }
    assert changes(box, since="3h")["new"] == ("modified", second)
    assert "edited" not in changes(box, since="3h")
    assert changes(box, since="1970-01-01")["quiet"][0] == "added"
    assert [item["path"] for item in box.items("ws.changes", limit=1)] == ["twice"]


@pytest.mark.parametrize("hashes", ["sha1", "sha256"])
def test_uncommitted_changes_of_every_kind_are_listed(box, hashes):
    repo = Repo(box.workspace, f"--object-format={hashes}")
    repo.write(".gitignore", text="*.log\n")
    repo.commit("staged", "unstaged", "dir/gone", "git-mv", "mv", "chmod", "stale", hours=WEEK)
    repo.write("staged", "staged-new")
    repo.git("add", "staged", "staged-new")
    repo.git("mv", "git-mv", "git-mv2")
    repo.write("unstaged", "deep/er/untracked", "ignored.log")
    repo.write("stale", "stale-untracked", hours=48)
    shutil.rmtree(repo.path / "dir")
    (repo.path / "mv").rename(repo.path / "mv2")
    (repo.path / "chmod").chmod(0o755)

    assert changes(box) == {
        "staged": ("modified", None),
        "staged-new": ("added", None),
        "unstaged": ("modified", None),
        "deep/er/untracked": ("added", None),
        "dir/gone": ("deleted", None),
        "git-mv2": ("renamed", None),
        "mv2": ("renamed", None),
        "chmod": ("modified", None),
    }


def test_a_deletion_has_the_time_of_its_folder(box, repo):
    repo.commit("a/b/gone", "a/kept", hours=WEEK)
    shutil.rmtree(repo.path / "a/b")
    then = ago(30)
    os.utime(repo.path / "a", (then, then))

    assert changes(box) == {}
    [item] = box.items("ws.changes", since="2d")
    assert (item["path"], item["timestamp"]) == ("a/b/gone", from_epoch(then))


def test_odd_names_survive_before_and_after_a_commit(box, repo):
    repo.write(*ODD_NAMES, os.fsdecode(b"caf\xe9"))
    names = [*ODD_NAMES, "caf\ufffd"]
    assert changes(box) == dict.fromkeys(names, ("added", None))
    commit = repo.commit()
    assert changes(box) == dict.fromkeys(names, ("added", commit))


def test_a_merge_shows_its_branch_and_its_conflicts(box, repo):
    repo.commit("both", hours=WEEK)
    repo.git("switch", "-c", "side")
    side = repo.commit("both", "side", hours=3)
    repo.git("switch", "main")
    main = repo.commit("both", "main", hours=2)
    repo.git("merge", "side", check=False)
    assert changes(box)["both"] == ("modified", None)

    merge = repo.commit("both")
    assert changes(box) == {
        "both": ("modified", merge),
        "side": ("added", side),
        "main": ("added", main),
    }


def test_a_backdated_commit_hides_none_behind_it(box, repo):
    recent = repo.commit("recent", hours=1)
    repo.commit("backdated", hours=WEEK)
    assert changes(box) == {"recent": ("added", recent)}


def test_a_subfolder_shows_only_its_own_files(box, repo):
    commit = repo.commit("outside", "app*/inside", "apple/other")
    repo.write("outside2", "app*/fresh")
    box.workspace = repo.path / "app*"
    assert changes(box) == {"inside": ("added", commit), "fresh": ("added", None)}


def test_a_repository_that_ignores_the_workspace_does_not_hide_it(box, repo):
    repo.write(".gitignore", text="*\n")
    repo.write("project/notes")
    box.workspace = repo.path / "project"
    assert changes(box) == {"notes": ("modified", None)}


def test_every_repository_and_loose_file_of_a_workspace_is_read(box):
    library = Repo(box.root / "library")
    library.commit("lib.c", hours=WEEK)
    app = Repo(box.workspace / "app")
    app.write(".gitignore", text=".trees/\n")
    app.git("submodule", "add", str(library.path), "module")
    app.commit("old", hours=WEEK)
    app.git("worktree", "add", ".trees/topic")
    topic = Repo(app.path / ".trees/topic").commit("old")
    module = Repo(app.path / "module").commit("lib.c")
    app.commit()
    nested = Repo(app.path / "nested").commit("inner")
    Repo(box.workspace / "unborn").write("first")
    app.write("../loose", "../junk/file")
    app.write("../.ignore", text="junk\n", hours=WEEK)
    (box.workspace / "cycle").symlink_to(".")

    assert changes(box) == {
        "app/.trees/topic/old": ("modified", topic),
        "app/module/lib.c": ("modified", module),
        "app/nested/inner": ("added", nested),
        "unborn/first": ("added", None),
        "loose": ("modified", None),
        "cycle": ("modified", None),
    }


def test_a_shallow_clone_does_not_claim_that_every_file_is_new(box):
    origin = Repo(box.root / "origin")
    origin.commit("old", hours=WEEK)
    origin.commit("new")
    origin.git("clone", "--depth=1", f"file://{origin.path}", str(box.workspace))
    answer = box.ask("ws.changes")
    assert answer["items"] == []
    assert [warning["code"] for warning in answer["warnings"]] == ["shallow_clone"]


@pytest.mark.parametrize(
    ("fault", "code"),
    [("no git", "no_git"), ("index", "git_failed"), ("HEAD", "git_failed"), ("owner", "not_owner")],
)
def test_a_repository_that_git_cannot_read_is_reported_and_goes_by_mtime(box, repo, fault, code):
    repo.commit("old", hours=WEEK)
    repo.commit("new")
    if fault == "no git":
        box.env["PATH"] = str(box.home)
    elif fault == "owner":
        if os.geteuid():
            pytest.skip("only root can give a folder away")
        os.chown(repo.path, 54321, 54321)
    else:
        (repo.path / ".git" / fault).write_text("damaged")

    answer = box.ask("ws.changes")
    assert [error["code"] for error in answer["errors"]] == [code]
    assert [(item["path"], item["commit"]) for item in answer["items"]] == [("new", None)]


def test_a_git_that_hangs_ends_at_the_deadline(box, repo):
    os.mkfifo(box.root / "pipe")
    repo.git("config", "include.path", str(box.root / "pipe"))
    assert [error["code"] for error in box.ask("ws.changes", timeout=0.3)["errors"]] == ["timeout"]


@pytest.mark.parametrize(("verb", "options"), [("ws.changes", {}), ("ws.search", {"query": "x"})])
def test_a_missing_workspace_is_a_clear_error(box, verb, options):
    box.workspace.rmdir()
    with pytest.raises(AgentctlError, match="there is no such folder"):
        box.ask(verb, **options)


def test_a_change_names_the_session_that_made_it(box, repo):
    link = box.root / "link"
    link.symlink_to(repo.path)
    box.workspace = link
    repo.commit("by-hand", hours=26)
    repo.commit("overnight", "by-hand", hours=20)
    repo.write("linked", "real", "untraced")
    record_edit(box, "already-committed", link / "by-hand", hours=27)
    record_edit(box, "evening", link / "overnight", hours=30)
    record_edit(box, "after-the-commit", link / "overnight", hours=10)
    record_edit(box, "earlier", repo.path / "linked", hours=2)
    record_edit(box, "later", link / "linked", hours=0)
    record_edit(box, "direct", repo.path / "real", hours=0)

    assert {item["path"]: item["session_id"] for item in box.items("ws.changes")} == {
        "by-hand": None,
        "overnight": "evening",
        "linked": "later",
        "real": "direct",
        "untraced": None,
    }


def test_a_repository_above_a_git_ceiling_has_no_say(box):
    commit = Repo(box.root).commit("work/file")
    assert changes(box) == {"file": ("added", commit)}

    box.env["GIT_CEILING_DIRECTORIES"] = str(box.root)
    assert changes(box) == {"file": ("modified", None)}


def test_the_sample_shows_no_commit_of_the_clone_around_it(box):
    items = box.run("--sample", "ws", "changes", "self", "--since", "1970-01-01").items

    assert {item["commit"] for item in items} == {None}
