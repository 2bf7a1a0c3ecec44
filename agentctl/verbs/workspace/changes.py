"""The changes of a set of files, folded into one for each file."""

from typing import Literal, NamedTuple

Kind = Literal["added", "modified", "deleted", "renamed"]


class Change(NamedTuple):
    path: str
    kind: Kind
    time: float
    commit: str | None = None
    renamed_from: str | None = None


class ChangeLog:
    """Takes changes oldest first, and keeps each file's latest one in the window."""

    def __init__(self, since: float) -> None:
        self.since = since
        self.latest: dict[str, Change] = {}
        # The commit before a file's latest change: older edits are no part of that change.
        self.settled_at: dict[str, float] = {}
        self._committed_at: dict[str, float] = {}
        self._first_kind: dict[str, Kind] = {}

    def add(self, change: Change) -> None:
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
