"""`exclude_projects`: which folders, sessions and memories it covers."""

import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

import msgspec

from agentctl.core.home import Home
from agentctl.core.projects import OPENING, Folders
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


class Excluded(Folders):
    def __init__(self, home: Home, folders: Iterable[str]) -> None:
        super().__init__(map(home.expand, folders))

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
