"""Which project a folder belongs to, and how a lesson says that it is for one."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Literal

from agentctl.core.errors import Unreadable
from agentctl.core.files import read_text
from agentctl.core.problems import UNKNOWN_PROJECT, Problems

Scope = Literal["project", "everywhere"]

# `runtimes/other_projects.js` reads this too.
OPENING = re.compile(r"Only in `([^`\n]+)`: ")
# What follows it in a skill's body.
NOWHERE_ELSE = "do not use this skill in another project.\n\n"


def project_of(folder: str | Path) -> Path:
    """The git root, or else the folder itself. A worktree belongs to its main checkout."""
    folder = Path(os.path.realpath(folder))
    top = next((it for it in (folder, *folder.parents) if os.path.lexists(it / ".git")), folder)
    with suppress(OSError, Unreadable):
        private = top / read_text(top / ".git", 4096).removeprefix("gitdir:").strip()
        common = Path(os.path.realpath(private / read_text(private / "commondir", 4096).strip()))
        return common.parent if common.name == ".git" else common
    return top


def project_named(named: str | None) -> str | None:
    """What a lesson's opening names now. It may be a link, or have become part of a repository."""
    return str(project_of(named)) if named and named[0] == "/" and os.path.isdir(named) else named


def is_gone(folder: str, home: Path) -> bool:
    """Whether its project was removed or renamed.

    A path in a tree that this machine lacks may be a container's, or on a disk that is not mounted.
    """
    project = project_of(folder)
    if os.path.isdir(project):
        # A home that is a repository of dotfiles is not what is left of each project in it.
        return project == Path(os.path.realpath(home)) and not os.path.isdir(folder)
    nearest = next(it for it in project.parents if os.path.isdir(it))
    return len(nearest.parts) > 2 or nearest in (home, Path("/tmp"))


def main_checkout_of(worktree: str, repositories: Iterable[Path]) -> str | None:
    """Git remembers a worktree that has been deleted, until it is pruned."""
    for repository in repositories:
        if any(map(Path(worktree).is_relative_to, worktrees_of(repository))):
            return str(repository)
    return None


def worktrees_of(repository: Path) -> list[Path]:
    found = []
    with suppress(OSError):
        for note in repository.glob(".git/worktrees/*/gitdir"):
            with suppress(OSError, Unreadable, ValueError):
                link = note.parent / read_text(note, 4096).strip()
                found.append(Path(os.path.realpath(link)).parent)
    return found


class Folders:
    """Some folders, with what lies under them and with their worktrees."""

    def __init__(self, folders: Iterable[Path]) -> None:
        named = {os.path.normpath(folder) for folder in folders}
        self._roots = {Path(it) for folder in named for it in (folder, os.path.realpath(folder))}
        self._roots |= {worktree for root in self._roots for worktree in worktrees_of(root)}
        self.covers = cache(self._covers)

    def _covers(self, path: str | None) -> bool:
        """Whether it lies in one of the folders, or in a worktree of a repository that does."""
        if not (path and os.path.isabs(path)):
            return False
        places = [Path(os.path.normpath(path))]
        # What no file system can name is judged by its spelling.
        with suppress(ValueError):
            places.append(real := Path(os.path.realpath(path)))
            places += _in_main_checkout(real)
        return any(not self._roots.isdisjoint((it, *it.parents)) for it in places)


def _in_main_checkout(place: Path) -> Iterator[Path]:
    """The same place, if this one is in a worktree."""
    for top in (place, *place.parents):
        if os.path.isfile(top / ".git"):
            with suppress(OSError, Unreadable):
                private = top / read_text(top / ".git", 4096).removeprefix("gitdir:").strip()
                shared = private / read_text(private / "commondir", 4096).strip()
                common = Path(os.path.realpath(shared))
                yield (common.parent if common.name == ".git" else common) / place.relative_to(top)


def warn_of_no_session_in(folder: Path, runtime: str | None, problems: Problems) -> None:
    """A mistyped `--project` must not look like a quiet one."""
    which = f"{runtime} session" if runtime else "session"
    message = f"no {which} began in {folder}, under it or in one of its worktrees"
    problems.warn(UNKNOWN_PROJECT, message)


def with_opening(project: str | None, text: str) -> str:
    return f"Only in `{project}`: {text}" if project else text


def split_opening(text: str) -> tuple[str | None, str]:
    """The project that the text opens by naming, and the rest."""
    found = OPENING.match(text)
    return (found[1], text[found.end() :]) if found else (None, text)
