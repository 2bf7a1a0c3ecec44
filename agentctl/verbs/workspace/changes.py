"""A repository's changes, committed or not, folded into one for each file."""

import hashlib
import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from typing import Literal, NamedTuple

from agentctl.core.errors import Unreadable
from agentctl.core.files import MIB, read_bytes
from agentctl.core.problems import Problems
from agentctl.verbs.workspace.git import Git

Kind = Literal["added", "modified", "deleted", "renamed"]
# git stops at the first commit that is too old, though a wrong clock may hide newer ones behind it.
COMMITS_PAST_THE_WINDOW = 1000

_KINDS: dict[str, Kind] = {"A": "added", "D": "deleted", "R": "renamed"}
MAX_MOVED_FILE = 8 * MIB
# The number of fields before the path, for each type of record in porcelain v2.
_FIELDS = {"1": 8, "2": 9, "u": 10, "?": 1}


class Change(NamedTuple):
    path: str
    kind: Kind
    time: float
    commit: str | None = None
    renamed_from: str | None = None


class ChangeLog:
    """Takes changes oldest first, and keeps each file's latest one in the window."""

    def __init__(self, since: float, until: float = float("inf")) -> None:
        self.since, self._until = since, until
        self.latest: dict[str, Change] = {}
        # The commit before a file's latest change: older edits are no part of that change.
        self.settled_at: dict[str, float] = {}
        self._committed_at: dict[str, float] = {}
        self._first_kind: dict[str, Kind] = {}

    def add(self, change: Change) -> None:
        if change.time > self._until:
            return
        path = change.path
        committed_at = self._committed_at.get(path, 0.0)
        if change.commit:
            self._committed_at[path] = change.time
        else:
            # What is not committed yet comes after the last commit, whatever its mtime says.
            change = change._replace(time=max(change.time, committed_at))
        if change.time >= self.since:
            self.settled_at[path] = committed_at
            self.latest[path] = change._replace(kind=self._net_kind(change))

    def _net_kind(self, change: Change) -> Kind:
        """What the window as a whole did to the file: one added and then edited is added."""
        if change.renamed_from:
            self.latest.pop(change.renamed_from, None)
            is_new = self._first_kind.pop(change.renamed_from, None) == "added"
            self._first_kind[change.path] = "added" if is_new else "renamed"
        first = self._first_kind.setdefault(change.path, change.kind)
        if change.kind == "deleted":
            return "deleted"
        return "modified" if first == "deleted" else first


def rename_option(git: Git) -> str:
    """Similar files are compared by content, which a partial clone would have to fetch."""
    return "--find-renames=100%" if git.is_partial else "--find-renames"


def committed(
    git: Git, scope: str, since: float, problems: Problems, *, context: float
) -> Iterator[Change]:
    """The changes under `scope` on HEAD, oldest first, from `context` seconds before `since`."""
    times = {}
    for commit, time, has_parent in _commits(git, since - context):
        # Without its parent, the first commit of a shallow clone would seem to add every file.
        if has_parent or not git.is_shallow:
            times[commit] = time
        elif time >= since:
            problems.warn(
                "shallow_clone",
                f"{git.top} is a shallow clone: changes up to commit {commit[:12]} are not known",
            )
    if not times:
        return
    # The plumbing behind `log`, which no setting for display can reshape.
    output = git.run(
        *("diff-tree", "--stdin", "-z", "-r", "--root", "-c", "--name-status", rename_option(git)),
        *("--no-ext-diff", "--no-textconv", "--ignore-submodules=all", "--", scope),
        stdin="".join(f"{commit}\n" for commit in reversed(times)),
    )
    fields = iter(output.split("\0")[:-1])
    commit = ""
    for field in fields:
        if field in times:
            commit = field
            continue
        # A merge has a letter for each parent, and lists only what differs from them all.
        is_rename = field[0] == "R" and field[1:].isdigit()
        source = os.path.join(git.top, next(fields)) if is_rename else None
        kind = _KINDS.get(field[0], "modified")
        yield Change(os.path.join(git.top, next(fields)), kind, times[commit], commit, source)


def _commits(git: Git, since: float) -> Iterator[tuple[str, int, bool]]:
    """Newest first. A repository with no commits has no HEAD to list."""
    head = ("--ignore-missing", "HEAD", "--")
    count = int(git.run("rev-list", "--count", f"--max-age={max(int(since), 0)}", *head))
    most = f"--max-count={count + COMMITS_PAST_THE_WINDOW}"
    for line in git.run("rev-list", "--timestamp", "--parents", most, *head).splitlines():
        time, commit, *parents = line.split()
        if int(time) >= since:
            yield commit, int(time), bool(parents)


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
