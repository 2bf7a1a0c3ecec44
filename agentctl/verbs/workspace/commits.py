"""The changes that a repository has committed."""

import os
from collections.abc import Iterator

from agentctl.core.problems import Problems
from agentctl.verbs.workspace.changes import Change, Kind
from agentctl.verbs.workspace.git import Git

# git stops at the first commit that is too old, though a wrong clock may hide newer ones behind it.
COMMITS_PAST_THE_WINDOW = 1000

_KINDS: dict[str, Kind] = {"A": "added", "D": "deleted", "R": "renamed"}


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
