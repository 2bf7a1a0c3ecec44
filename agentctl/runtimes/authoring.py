"""Where learned skills and memory must go for a runtime to load them. Nothing here writes."""

from abc import abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, Protocol

from agentctl.core.errors import AgentctlError
from agentctl.core.files import MIB, not_utf8, read_bytes
from agentctl.core.home import Home
from agentctl.core.problems import Problems

MAX_FILE_BYTES = 4 * MIB


class Memory(NamedTuple):
    name: str
    type: str
    description: str
    body: str


class Note(NamedTuple):
    """A learned memory as it stands in a file: the whole file, or its own part of one."""

    memory: Memory
    path: Path
    text: str
    # The version of its mark, as written.
    schema: str | None


class NoPlace(AgentctlError):
    """The runtime would not load the memory, wherever it was put."""

    code = "no_place"


class Drafts:
    """Edits to some text files, held in memory. Bytes that are not edited stay as they are."""

    def __init__(self) -> None:
        self.before: dict[Path, bytes | None] = {}
        self.after: dict[Path, bytes | None] = {}

    def read(self, path: Path) -> str:
        if path not in self.before:
            try:
                self.before[path] = read_bytes(path, MAX_FILE_BYTES)
            except FileNotFoundError:
                self.before[path] = None
        content = self.after.get(path, self.before[path]) or b""
        if b"\0" in content:
            raise not_utf8(path)
        return content.decode(errors="surrogateescape")

    def write(self, path: Path, text: str | None) -> None:
        """None removes the file."""
        self.read(path)
        self.after[path] = None if text is None else text.encode(errors="surrogateescape")


class Authoring(Protocol):
    @abstractmethod
    def skills_folder(self, home: Home) -> Path: ...

    def managed_retention(self, problems: Problems) -> Path | None:
        """The administrator's file that sets `retention_days`, if one does."""
        return None

    def retention_days(self, home: Home, problems: Problems) -> float | None:
        """How long the runtime keeps a transcript. None if it deletes none."""
        return None

    @abstractmethod
    def notes(self, home: Home, problems: Problems) -> Iterator[Note]:
        """Those that bear our mark, edited since or not."""

    @abstractmethod
    def note_path(self, home: Home, name: str, cwd: str | None, problems: Problems) -> Path:
        """Where a new memory for sessions in `cwd` goes. Raises NoPlace."""

    @abstractmethod
    def note_text(self, memory: Memory, cwd: str | None, sessions: tuple[str, ...]) -> str: ...

    @abstractmethod
    def put_note(self, drafts: Drafts, path: Path, name: str, text: str | None) -> None:
        """Add or replace a note; with no text, take it out. Raises NoPlace."""


def newline_of(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"
