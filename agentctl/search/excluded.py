"""`exclude_projects`: which folders, sessions and memories it covers."""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from urllib.parse import unquote

import msgspec

from agentctl.core.errors import Unreadable
from agentctl.core.files import read_text
from agentctl.core.home import Home
from agentctl.core.projects import OPENING, worktrees_of
from agentctl.runtimes.transcripts import UNDECODABLE, Transcript
from agentctl.search.history import History
from agentctl.search.line_reader import LineReader
from agentctl.search.prefilter import Prefilter
from agentctl.search.reader import Reader

# A field of a record. Inside a text, its quotes would be escaped.
_FOLDER_FIELD = re.compile(rb'"cwd": ?("(?:[^"\\]|\\.)*+")')
_LEARNED_IN = re.compile(r"(?m)^\W*Learned in (/.*?)\r?$")

_Version = tuple[str, str | None, int, float]
# The folders that each transcript has been in, so that a night reads it once.
_visited: dict[_Version, frozenset[str]] = {}


class Excluded:
    def __init__(self, home: Home, folders: Iterable[str]) -> None:
        named = {os.path.normpath(home.expand(folder)) for folder in folders}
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

    def sessions(self, history: History, among: Collection[str] | None = None) -> set[str]:
        """Those that were ever in such a folder, or whose subagent was."""
        found = set()
        for transcript in history.transcripts:
            session = history.session_id(transcript)
            if session not in found and (among is None or session in among):
                history.problems.check_deadline()
                if any(map(self.covers, _folders_of(history, transcript))):
                    found.add(session)
        return found - {""}

    def among(self, places: Iterable[tuple[str, str | None]]) -> set[str]:
        """`places` are sessions' ids, each with a folder that it was in."""
        return {session for session, folder in places if self.covers(folder)}

    def covers_lesson(self, path: str | Path, body: str) -> bool:
        """Whether a skill or memory is kept in such a folder, or is kept for one."""
        path = Path(path)
        if any(map(self.covers, (str(path), *_LEARNED_IN.findall(body), *OPENING.findall(body)))):
            return True
        projects = (it.parent.name for it in path.parents if it.name == "memory")
        return any(self._is_named_for(name, root) for name in projects for root in self._roots)

    def _is_named_for(self, name: str, root: Path) -> bool:
        """A project's memory is in a folder named by its path, where `a/b` and `a-b` look alike."""

        def is_under(folder: Path) -> bool:
            return f"{name}-".startswith(re.sub("[^A-Za-z0-9]", "-", str(folder)) + "-")

        def holds_it(folder: Path) -> bool:
            return any(is_under(it) for it in folder.glob("*") if it != root and it.is_dir())

        return is_under(root) and (holds_it(root) or not holds_it(root.parent))


def _folders_of(history: History, transcript: Transcript) -> frozenset[str]:
    version = (transcript.path, transcript.key, transcript.size, transcript.mtime)
    if version not in _visited:
        folders = history.read(transcript, lambda reader: frozenset(filter(None, _named(reader))))
        if folders is None:
            return frozenset()
        _visited[version] = folders
    return _visited[version]


def _named(reader: Reader) -> Iterator[str | None]:
    yield reader.head().cwd
    if not isinstance(reader, LineReader):
        return
    lines = reader.lines(Prefilter.for_markers(['"cwd"']))
    for text in {found for _, line in lines for found in _FOLDER_FIELD.findall(line)}:
        with suppress(*UNDECODABLE):
            folder = msgspec.json.decode(text, type=str)
            yield unquote(folder[len("file://") :]) if folder.startswith("file://") else folder
    # A call may name a folder of its own.
    yield from (event.cwd for event in reader.events(Prefilter.for_markers(["workdir"])))


def _in_main_checkout(place: Path) -> Iterator[Path]:
    """The same place, if this one is in a worktree."""
    for top in (place, *place.parents):
        if os.path.isfile(top / ".git"):
            with suppress(OSError, Unreadable):
                private = top / read_text(top / ".git", 4096).removeprefix("gitdir:").strip()
                shared = private / read_text(private / "commondir", 4096).strip()
                common = Path(os.path.realpath(shared))
                yield (common.parent if common.name == ".git" else common) / place.relative_to(top)
