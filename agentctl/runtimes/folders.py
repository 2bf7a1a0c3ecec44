"""Walking the folders in which runtimes look for skills and memory."""

import errno
import os
import stat
from collections.abc import Iterator
from pathlib import Path

from agentctl.core.errors import Unreadable
from agentctl.core.files import list_folder
from agentctl.core.home import Home
from agentctl.core.problems import Problems

MAX_DEPTH = 32


class Walk:
    """Follows links, and enters each folder once, so that a cycle ends."""

    def __init__(self, problems: Problems) -> None:
        self._problems = problems
        self._entered: set[tuple[int, int]] = set()

    def enter(self, folder: Path, depth: int = 0) -> list[Path]:
        """A folder's entries by name. Anything else has none, nor has a folder met before."""
        self._problems.check_deadline()
        with self._problems.reading(folder):
            status = _folder_status(folder)
            if status is None or (status.st_dev, status.st_ino) in self._entered:
                return []
            if depth > MAX_DEPTH:
                raise Unreadable(
                    f"cannot read {folder}: it is more than {MAX_DEPTH} folders deep",
                    hint="move its files higher up",
                    code="too_deep",
                )
            self._entered.add((status.st_dev, status.st_ino))
            names = sorted(entry.name for entry in list_folder(folder, self._problems))
            return [folder / name for name in names]
        return []

    def files(self, folder: Path, depth: int = 0) -> Iterator[Path]:
        """Everything under a folder that is not itself a folder."""
        for path in self.enter(folder, depth):
            if os.path.isdir(path):
                yield from self.files(path, depth + 1)
            else:
                yield path


def _folder_status(path: Path) -> os.stat_result | None:
    try:
        status = path.stat()
    except OSError as error:
        if error.errno == errno.ELOOP:
            return None
        raise
    return status if stat.S_ISDIR(status.st_mode) else None


def real(path: Path) -> Path:
    """Unlike `Path.resolve`, this raises nothing at a link cycle."""
    return Path(os.path.realpath(path))


def workspace_and_parents(home: Home) -> list[Path]:
    """Nearest first. From a workspace inside the home, the home is the last."""
    workspace, top = real(home.workspace), real(home.path)
    folders = [workspace, *workspace.parents]
    return folders[: folders.index(top) + 1] if top in folders else folders


def project_folders(home: Home) -> list[Path]:
    """The same, but no higher than the root of the git repository, and without the home."""
    folders = []
    for folder in workspace_and_parents(home):
        if folder != real(home.path):
            folders.append(folder)
        if os.path.lexists(folder / ".git"):
            break
    return folders
