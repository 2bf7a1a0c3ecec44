"""Each configured program first runs under plain git, so that its silence afterwards counts."""

import os
import pty
import subprocess

import pytest

from tests.support.repos import WEEK, Repo, changes


class Trap:
    """A program that leaves a mark."""

    def __init__(self, box):
        self.mark = box.root / "mark"
        self.program = box.write(box.root / "trap", f"#!/bin/sh\n: > '{self.mark}'\nexit 1\n")
        self.program.chmod(0o755)

    def fired(self):
        fired = self.mark.exists()
        self.mark.unlink(missing_ok=True)
        return fired


@pytest.fixture
def trap(box):
    return Trap(box)


@pytest.fixture
def repo(box):
    repo = Repo(box.workspace)
    repo.commit("touched", "edited", hours=WEEK)
    repo.commit("edited")
    return repo


def snapshot(folder):
    return {
        path: (path.lstat().st_mtime_ns, path.is_file() and path.read_bytes())
        for path in (folder, *folder.rglob("*"))
    }


def assert_only_plain_git_fires(box, repo, trap, *command):
    # A new mtime makes git read the file again, and want to rewrite its index.
    os.utime(repo.path / "touched", (1000, 1000))
    repo.git(*command, check=False)
    assert trap.fired()

    os.utime(repo.path / "touched", (2000, 2000))
    before = snapshot(repo.path / ".git")
    found = changes(box)
    assert not trap.fired()
    assert snapshot(repo.path / ".git") == before
    assert [change for path, (change, _) in found.items() if path.endswith("edited")] == [
        "modified"
    ]


@pytest.mark.parametrize(
    ("key", "command"),
    [
        ("core.fsmonitor", ["status"]),
        ("diff.x.textconv", ["log", "-p"]),
        ("diff.x.command", ["diff", "HEAD~"]),
        ("diff.external", ["diff", "HEAD~"]),
    ],
)
def test_a_configured_program_never_runs(box, repo, trap, key, command):
    repo.write(".git/info/attributes", text="* diff=x\n")
    repo.git("config", key, str(trap.program))
    assert_only_plain_git_fires(box, repo, trap, *command)


@pytest.mark.parametrize("step", ["clean", "process"])
@pytest.mark.parametrize("name", ["lfs", "Dots.and=Signs", "", os.fsdecode(b"caf\xe9")], ids=ascii)
@pytest.mark.parametrize("file", ["config", "included", "config.worktree"])
def test_a_filter_never_runs(box, repo, trap, step, name, file):
    (repo.path / ".git/info/attributes").write_bytes(os.fsencode(f"* filter={name}\n"))
    repo.git("config", "includeIf.onbranch:main.path", "included")
    repo.git("config", "extensions.worktreeConfig", "true")
    repo.git("config", "-f", f".git/{file}", f"filter.{name}.{step}", str(trap.program))
    repo.git("config", "-f", f".git/{file}", f"filter.{name}.required", "true")
    assert_only_plain_git_fires(box, repo, trap, "status")


def test_a_filter_of_a_submodule_never_runs(box, repo, trap):
    outer = Repo(box.root / "outer")
    repo.path = repo.path.rename(outer.path / "module")
    outer.commit(hours=WEEK)
    box.workspace = outer.path
    repo.write(".git/info/attributes", text="* filter=x\n")
    repo.git("config", "filter.x.clean", str(trap.program))
    assert_only_plain_git_fires(box, repo, trap, "-C", "..", "status")


def test_a_hook_never_runs(box, repo, trap):
    (repo.path / ".git/hooks/post-index-change").symlink_to(trap.program)
    assert_only_plain_git_fires(box, repo, trap, "status")


def test_a_signature_is_never_checked(box, repo, trap):
    signature = "\ngpgsig -----BEGIN PGP SIGNATURE-----\n -----END PGP SIGNATURE-----\n\n"
    signed = repo.git("cat-file", "commit", "HEAD").replace("\n\n", signature)
    commit = repo.git("hash-object", "-t", "commit", "-w", "--stdin", stdin=signed.encode())
    repo.git("update-ref", "HEAD", commit)
    repo.git("config", "log.showSignature", "true")
    repo.git("config", "gpg.program", str(trap.program))
    assert_only_plain_git_fires(box, repo, trap, "log")


def test_a_pager_never_runs(box, repo, trap):
    repo.git("config", "core.pager", str(trap.program))
    repo.git("config", "pager.status", "true")
    terminal = pty.openpty()
    subprocess.run(["git", "status"], cwd=repo.path, env=repo.env, stdout=terminal[1])
    for end in terminal:
        os.close(end)
    assert trap.fired()
    assert list(changes(box)) == ["edited"]
    assert not trap.fired()


@pytest.mark.parametrize("omit", ["blob:none", "tree:0"])
def test_a_partial_clone_fetches_nothing(box, repo, trap, omit):
    repo.git("rm", "touched")
    repo.commit("other")
    repo.git("config", "uploadpack.allowFilter", "true")
    box.workspace = box.root / "clone"
    repo.git("clone", f"--filter={omit}", f"file://{repo.path}", str(box.workspace))
    clone = Repo(box.workspace)
    clone.git("config", "remote.origin.uploadpack", str(trap.program))
    clone.git("log", "--name-status", check=False)
    assert trap.fired()

    before = snapshot(clone.path / ".git")
    answer = box.ask("ws.changes")
    assert not trap.fired()
    assert snapshot(clone.path / ".git") == before
    assert "other" in [item["path"] for item in answer["items"]]
    # Without its trees, the history cannot be read at all.
    assert len(answer["errors"]) == (omit == "tree:0")


def test_the_environment_does_not_steer_git(box, repo, trap, monkeypatch):
    (repo.path / "git").symlink_to(trap.program)
    monkeypatch.chdir(repo.path)
    box.env |= {"PATH": ".:" + box.env["PATH"], "GIT_DIR": "/nonexistent"}
    monkeypatch.setenv("GIT_DIR", "/nonexistent")
    subprocess.run(["git", "status"], env=box.env)
    assert trap.fired()
    assert changes(box).keys() == {"edited", "git"}
    assert not trap.fired()
