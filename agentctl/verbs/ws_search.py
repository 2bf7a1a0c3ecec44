"""`ws search`: the lines of the workspace's text files that match, in path order."""

import codecs
import os
import stat
from collections.abc import Callable, Iterator

from agentctl.core.errors import BadInput, Unreadable
from agentctl.core.files import MIB, open_regular
from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.core.redaction import redact
from agentctl.search.guessing import note_a_secrets_prefix, tell_of_hidden
from agentctl.search.masking import Masked
from agentctl.search.pattern import Pattern
from agentctl.search.prefilter import Prefilter
from agentctl.verbs.queries import WorkspaceSearch
from agentctl.verbs.rows import SNIPPET_CHARS, MatchRow
from agentctl.verbs.workspace.lines import can_skip_lines, matching_lines
from agentctl.verbs.workspace.rules import Globs
from agentctl.verbs.workspace.tree import Folder, Tree

MAX_FILE = 32 * MIB
# A NUL byte this near the start makes a file binary, and the rest is never read.
HEAD_BYTES = 64 * 1024


def run(home: Home, query: WorkspaceSearch, problems: Problems) -> list[MatchRow]:
    if "\n" in query.query and not query.regex:
        raise BadInput(
            "cannot search for text with a line break: each line is matched alone",
            hint="search for one of its lines",
            code="bad_pattern",
        )
    pattern = Pattern(query.query, ignore_case=not query.case_sensitive, fixed=not query.regex)
    prefilter = Prefilter.for_text(pattern.literals)
    skip = not query.regex or can_skip_lines(query.query)
    globs = Globs(query.glob) if query.glob else None
    tree = Tree(home.workspace, problems)
    shown: Callable[[str], str] = redact if query.redact else str
    if query.redact:
        note_a_secrets_prefix(pattern, problems)
    rows: list[MatchRow] = []
    with problems.until_timeout():
        for entry in _files(home, tree, globs, shown, problems):
            data = None
            with problems.reading(entry.path):
                data = _content(entry, tree, problems)
            if not data or not prefilter.may_match(data):
                continue
            text = data.decode("utf-8-sig", "replace").replace("\r\n", "\n")
            masked = Masked(text, redact=query.redact, keep_lines=True)
            found = matching_lines(masked.text, pattern, problems, skip=skip)
            lines = set()
            for line, start, end, low, high in found if pattern.may_match(masked.text) else ():
                lines.add(line)
                snippet, start, end = masked.snippet(start, end, SNIPPET_CHARS, low, high)
                rows.append(
                    MatchRow(
                        agent=home.agent,
                        path=tree.relative(entry.path),
                        line=line,
                        text=snippet,
                        match_start=start,
                        match_end=end,
                    )
                )
                if 0 < query.limit < len(rows):
                    return rows
            if problems.is_for_owner and masked.has_secrets:
                unmasked = matching_lines(text, pattern, problems, skip=skip)
                if any(it.number not in lines for it in unmasked):
                    tell_of_hidden(problems)
    return rows


def _files(
    home: Home, tree: Tree, globs: Globs | None, shown: Callable[[str], str], problems: Problems
) -> Iterator[os.DirEntry[str]]:
    """All but folders, in the order of their paths. No link to a folder is entered."""
    pending: list[tuple[os.DirEntry[str], Folder]] = []

    def enter(path: str, parent: Folder) -> None:
        folder = tree.open(path, parent)
        folder.entries.sort(key=_path_order, reverse=True)
        pending.extend((entry, folder) for entry in folder.entries)

    enter(tree.root, tree.surroundings(home.env)[1])
    while pending:
        problems.check_deadline()
        entry, folder = pending.pop()
        is_folder = entry.is_dir(follow_symlinks=False)
        # A glob, too, could be a guess at a secret.
        if globs and not globs.admit(shown(tree.relative(entry.path)), is_folder):
            continue
        if folder.ignores(entry.path, is_folder):
            continue
        if is_folder:
            enter(entry.path, folder)
        else:
            yield entry


def _path_order(entry: os.DirEntry[str]) -> str:
    # `a.txt` sorts before `a/b`, though `a` sorts before `a.txt`.
    return entry.name + "/" if entry.is_dir(follow_symlinks=False) else entry.name


def _content(entry: os.DirEntry[str], tree: Tree, problems: Problems) -> bytes | None:
    """The bytes of a text file; None for what is not to be searched."""
    path = entry.path
    if entry.is_symlink():
        path = os.path.realpath(path)
        inside = path.startswith(tree.prefix) and ".git" not in tree.relative(path).split("/")
        if not (inside and os.path.isfile(path)):
            return None
    elif not entry.is_file() and not stat.S_ISFIFO(entry.stat().st_mode):
        return None
    descriptor, status = open_regular(path, os.O_NOFOLLOW)
    try:
        head = os.read(descriptor, HEAD_BYTES)
        if b"\0" in head:
            if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                problems.warn("not_utf8", f"{path} is not searched: it is UTF-16, not UTF-8")
            return None
        if status.st_size > MAX_FILE:
            raise Unreadable(
                f"cannot search {path}: it is larger than the limit of {MAX_FILE // MIB} MiB",
                hint="search it with `rg`, or leave it out with --glob or an .ignore file",
                code="too_large",
            )
        return head if status.st_size <= len(head) else os.pread(descriptor, status.st_size, 0)
    finally:
        os.close(descriptor)
