"""The folders of a workspace, each with the ignore rules that hold in it."""

import os
from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from agentctl.core.errors import AgentctlError, Unreadable
from agentctl.core.files import MIB, list_folder, read_bytes
from agentctl.core.problems import Problems
from agentctl.verbs.workspace.rules import Rules

MAX_IGNORE_FILE = MIB
# Weakest first, as in ripgrep. Within one kind, the deeper file wins.
_IGNORE_FILES = (".gitignore", ".ignore", ".rgignore")
_GIT_RANK = 0


class IgnoreFile(NamedTuple):
    rank: int
    # How much of an absolute path to cut, to make it relative to this file's folder.
    base_length: int
    rules: Rules


class Folder(NamedTuple):
    is_repository: bool
    # Without `.git`.
    entries: list[os.DirEntry[str]]
    # Strongest first.
    ignore_files: tuple[IgnoreFile, ...]

    def ignores(self, path: str, is_folder: bool) -> bool:
        for _, base_length, rules in self.ignore_files:
            verdict = rules.verdict(path[base_length:], is_folder)
            if verdict is not None:
                return verdict
        return False


# What a folder inherits when no rule from above applies to it.
NO_PARENT = Folder(is_repository=False, entries=[], ignore_files=())


class Tree:
    def __init__(self, workspace: Path, problems: Problems) -> None:
        self._problems = problems
        self.root = _real_folder(workspace)
        self.prefix = os.path.join(self.root, "")

    def relative(self, path: str) -> str:
        return path[len(self.prefix) :]

    def surroundings(self, env: Mapping[str, str]) -> tuple[str | None, Folder]:
        """The repository that the workspace is a subfolder of, and the rules it hands down.

        A repository that ignores the workspace, as one of dotfiles does, has no say in it. Nor
        has one at or above a folder of `GIT_CEILING_DIRECTORIES`.
        """
        named = env.get("GIT_CEILING_DIRECTORIES", "").split(os.pathsep)
        ceilings = {os.path.realpath(folder) for folder in named if os.path.isabs(folder)}
        chain = [self.root]
        while not os.path.lexists(os.path.join(chain[0], ".git")):
            if chain[0] == "/" or os.path.dirname(chain[0]) in ceilings:
                return None, NO_PARENT
            chain.insert(0, os.path.dirname(chain[0]))
        parent = NO_PARENT
        for path, child in pairwise(chain):
            names = {".git", *_IGNORE_FILES} if path == chain[0] else set(_IGNORE_FILES)
            parent = Folder(False, [], self._ignore_files(path, names, parent))
            if parent.ignores(child, True) or os.path.basename(child) == ".git":
                return None, NO_PARENT
        return (chain[0] if len(chain) > 1 else None), parent

    def open(self, path: str, parent: Folder) -> Folder:
        self._problems.check_deadline()
        entries = {entry.name: entry for entry in list_folder(path, self._problems)}
        ignore_files = self._ignore_files(path, entries.keys() & {".git", *_IGNORE_FILES}, parent)
        is_repository = entries.pop(".git", None) is not None
        return Folder(is_repository, list(entries.values()), ignore_files)

    def _ignore_files(self, path: str, names: set[str], parent: Folder) -> tuple[IgnoreFile, ...]:
        if not names:
            return parent.ignore_files
        base = os.path.join(path, "")
        files = list(parent.ignore_files)
        sources = [(rank, base + name) for rank, name in enumerate(_IGNORE_FILES) if name in names]
        if ".git" in names:
            files = [file for file in files if file.rank != _GIT_RANK]
            with self._problems.reading(base + ".git"):
                sources.insert(0, (_GIT_RANK, os.path.join(_common_git_dir(base), "info/exclude")))
        for rank, source in sources:
            with self._problems.reading(source):
                files.insert(0, IgnoreFile(rank, len(base), Rules(_lines(source), source)))
        return tuple(sorted(files, key=lambda file: -file.rank))


def _real_folder(workspace: Path) -> str:
    try:
        os.scandir(workspace).close()
    except (FileNotFoundError, NotADirectoryError) as error:
        raise AgentctlError(
            f"cannot use {workspace} as the workspace: there is no such folder",
            hint="`cd` to the folder that the agent works in, or correct its `workspace` setting",
            code="no_workspace",
        ) from error
    except OSError as error:
        raise Unreadable.because(workspace, error) from error
    return os.path.realpath(workspace)


def _common_git_dir(base: str) -> str:
    """A submodule's `.git` is a file that names the real one; a worktree's goes one step more."""
    git_dir = base + ".git"
    if os.path.isfile(git_dir):
        git_dir = os.path.join(base, _lines(git_dir)[0].removeprefix("gitdir: "))
    if os.path.isfile(pointer := os.path.join(git_dir, "commondir")):
        git_dir = os.path.join(git_dir, _lines(pointer)[0])
    return git_dir


def _lines(path: str) -> list[str]:
    # Decoded as file names are, so that a pattern can match a name that is not UTF-8.
    text = read_bytes(path, MAX_IGNORE_FILE).decode("utf-8-sig", "surrogateescape")
    return text.replace("\r\n", "\n").replace("\0", "\n").split("\n")
