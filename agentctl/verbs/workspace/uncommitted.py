"""The changes that a repository has not committed, timed by the file system."""

import hashlib
import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from agentctl.core.errors import Unreadable
from agentctl.core.files import MIB, read_bytes
from agentctl.core.problems import Problems
from agentctl.verbs.workspace.changes import Change
from agentctl.verbs.workspace.commits import rename_option
from agentctl.verbs.workspace.git import Git

MAX_MOVED_FILE = 8 * MIB
# The number of fields before the path, for each type of record in porcelain v2.
_FIELDS = {"1": 8, "2": 9, "u": 10, "?": 1}


class _Entry(NamedTuple):
    path: str
    is_new: bool
    source: str | None = None
    mode_changed: bool = False
    blob: str = ""


def uncommitted(git: Git, scope: str, since: float, problems: Problems) -> Iterator[Change]:
    present: list[tuple[_Entry, os.stat_result]] = []
    gone: dict[str, list[str]] = {}
    for entry in _status(git, scope):
        with problems.reading(entry.path):
            if status := _file_status(entry.path):
                present.append((entry, status))
            else:
                gone.setdefault(entry.blob, []).append(entry.source or entry.path)

    for entry, status in present:
        problems.check_deadline()
        source = entry.source
        # `mv` and `chmod` move the ctime alone.
        if entry.is_new and gone and status.st_ctime > max(status.st_mtime, since):
            source = _claim_source(entry.path, gone)
        if source:
            yield Change(entry.path, "renamed", status.st_ctime, renamed_from=source)
        else:
            time = status.st_ctime if entry.mode_changed else status.st_mtime
            yield Change(entry.path, "added" if entry.is_new else "modified", time)
    for paths in gone.values():
        for path in paths:
            yield Change(path, "deleted", _deletion_time(path))


def _status(git: Git, scope: str) -> Iterator[_Entry]:
    output = git.run(
        *("status", "--porcelain=v2", "-z", "--untracked-files=all", "--ignore-submodules=all"),
        *(rename_option(git), "--", scope),
    )
    records = iter(output.split("\0")[:-1])
    for record in records:
        # A final slash marks a nested repository, which answers for itself.
        if record[0] not in _FIELDS or record.endswith("/"):
            continue
        *fields, name = record.split(" ", _FIELDS[record[0]])
        path = os.path.join(git.top, name)
        if record[0] in "?u":
            yield _Entry(path, is_new=record[0] == "?")
            continue
        _, letters, submodule, old_mode, _, new_mode, old_blob = fields[:7]
        source = os.path.join(git.top, next(records)) if record[0] == "2" else None
        if submodule[0] == "N":
            chmod = {old_mode, new_mode} == {"100644", "100755"}
            yield _Entry(path, "A" in letters, source, chmod, old_blob)


def _file_status(path: str) -> os.stat_result | None:
    try:
        status = os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    return None if stat.S_ISDIR(status.st_mode) else status


def _claim_source(path: str, gone: dict[str, list[str]]) -> str | None:
    """Take a deleted file with the same content out of `gone`: git misses a plain `mv`."""
    with suppress(OSError, Unreadable):
        data = read_bytes(path, MAX_MOVED_FILE, os.O_NOFOLLOW)
        algorithm = "sha256" if len(next(iter(gone))) == 64 else "sha1"
        blob = hashlib.new(algorithm, b"blob %d\0%b" % (len(data), data), usedforsecurity=False)
        if data and (paths := gone.get(blob.hexdigest())):
            return paths.pop()
    return None


def _deletion_time(path: str) -> float:
    """The latest that it can have been: when the nearest folder that is left last changed."""
    while not os.path.isdir(path := os.path.dirname(path)):
        pass
    return os.stat(path).st_mtime
