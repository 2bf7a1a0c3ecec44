"""`ws changes`: what changed in the workspace, from git where there is one, else from mtimes."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from math import inf

from msgspec.structs import replace

from agentctl.core.home import Home
from agentctl.core.problems import UNKNOWN_PROJECT, Problems
from agentctl.core.projects import Folders
from agentctl.core.times import from_epoch, to_epoch
from agentctl.verbs.queries import WorkspaceChanges
from agentctl.verbs.rows import ChangeRow
from agentctl.verbs.workspace.changes import Change, ChangeLog, committed, uncommitted
from agentctl.verbs.workspace.git import Git, GitFailed
from agentctl.verbs.workspace.tree import NO_PARENT, Tree

DEFAULT_WINDOW = 24 * 3600
# A file may be committed this long after the edit, and still be traced to its session.
EDIT_LOOKBACK = 24 * 3600
# Commit times are whole seconds, and a transcript's time is not quite the file's.
CLOCK_SLACK = 2
# Deep enough for `.claude/worktrees/name`, without reading all of a `node_modules`.
LEVELS_INTO_IGNORED = 2


def run(home: Home, query: WorkspaceChanges, problems: Problems) -> list[ChangeRow]:
    tree = Tree(home.workspace, problems)
    until = to_epoch(query.until) if query.until else inf
    since = to_epoch(query.since) if query.since else min(until, time.time()) - DEFAULT_WINDOW
    log = ChangeLog(since, until)
    sessions: dict[str, str] = {}
    with problems.until_timeout():
        _collect(tree, log, home, problems)
        if log.latest:
            # A session that began elsewhere may have edited the project's files.
            anywhere = replace(home, narrowing=replace(home.narrowing, project=None))
            sessions = _sessions(log, anywhere, problems)
    folders = Folders([folder := home.expand(query.project)]) if query.project else None
    if folders and not (folders.covers(tree.root) or Folders([home.workspace]).covers(str(folder))):
        problems.warn(UNKNOWN_PROJECT, f"{folder} is not in the workspace, {tree.root}")
    return [
        ChangeRow(
            agent=home.agent,
            path=tree.relative(path),
            change=change.kind,
            timestamp=from_epoch(change.time),
            commit=change.commit,
            session_id=sessions.get(path),
        )
        for path, change in sorted(log.latest.items())
        if (not folders or folders.covers(path)) and (not query.runtime or path in sessions)
    ]


def _collect(tree: Tree, log: ChangeLog, home: Home, problems: Problems) -> None:
    def ask_git(top: str, folder: str) -> bool:
        try:
            git = Git(top, home, problems)
            scope = os.path.relpath(folder, top)
            changes = [
                *committed(git, scope, log.since, problems, context=EDIT_LOOKBACK),
                *uncommitted(git, scope, log.since, problems),
            ]
        except GitFailed as error:
            problems.error(error)
            return False
        for change in changes:
            # A file that once had the workspace's own name is in git's scope too.
            if change.path.startswith(tree.prefix):
                log.add(change)
        return True

    top, parent = tree.surroundings(home.env)
    pending = [(tree.root, parent, top is not None and ask_git(top, tree.root))]
    while pending:
        path, parent, git_answered = pending.pop()
        folder = tree.open(path, parent)
        if folder.is_repository:
            git_answered = ask_git(path, path)
        for entry in folder.entries:
            if entry.is_dir(follow_symlinks=False):
                if folder.ignores(entry.path, True):
                    found = _repositories(entry.path, LEVELS_INTO_IGNORED)
                    pending += [(repository, NO_PARENT, False) for repository in found]
                else:
                    pending.append((entry.path, folder, git_answered))
            elif not git_answered and (entry.is_symlink() or entry.is_file()):
                problems.check_deadline()
                with problems.reading(entry.path):
                    mtime = entry.stat(follow_symlinks=False).st_mtime
                    if mtime >= log.since and not folder.ignores(entry.path, False):
                        log.add(Change(entry.path, "modified", mtime))


def _repositories(path: str, levels: int) -> Iterator[str]:
    """Clones and worktrees are often ignored by the repository around them."""
    if os.path.lexists(os.path.join(path, ".git")):
        yield path
    elif levels:
        with suppress(OSError), os.scandir(path) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    yield from _repositories(entry.path, levels - 1)


def _sessions(log: ChangeLog, home: Home, problems: Problems) -> dict[str, str]:
    """For each file, the session that last edited it as part of its latest change."""
    from agentctl.verbs.edits import edits_since

    any_committed = any(change.commit for change in log.latest.values())
    start = log.since - (EDIT_LOOKBACK if any_committed else CLOCK_SLACK)
    found: list[tuple[str, str, str]] = []
    for spelling, edits in edits_since(home, from_epoch(start), problems).items():
        # A transcript may hold a path that no file can have.
        with suppress(ValueError):
            path = os.path.realpath(spelling)
            if change := log.latest.get(path):
                earliest = log.settled_at[path]
                if change.commit:
                    latest = change.time + CLOCK_SLACK
                else:
                    earliest, latest = max(earliest, log.since - CLOCK_SLACK), float("inf")
                low, high = from_epoch(earliest), from_epoch(latest)
                found += [(when, path, session) for when, session in edits if low <= when <= high]
    return {path: session for _, path, session in sorted(found, key=lambda edit: edit[0])}
