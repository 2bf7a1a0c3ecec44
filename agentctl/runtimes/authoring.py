"""Where learned skills and memory must go for a runtime to load them. Nothing here writes."""

import re
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from agentctl.core.errors import AgentctlError
from agentctl.core.files import MIB, not_utf8, read_bytes
from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.core.projects import project_named, project_of, split_opening, with_opening

MAX_FILE_BYTES = 4 * MIB
MAX_SKILL_DESCRIPTION_CHARS = 1024
# Before the type of a library memory, so that it is known for one without the home's record.
COPY_MARK = "library:"

# How 0.1.0 ended a project's memory, in a file that every project loads.
_LEARNED_IN = re.compile(r"\s*^Learned in (/.*)\Z", re.MULTILINE)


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
    # The one that it names, or that alone loads its file.
    project: str | None = None
    # Whether it is marked as the library's.
    is_copy: bool = False


def note_of(
    memory: Memory, path: Path, text: str, schema: str | None, project: str | None = None
) -> Note:
    """The words that say where it applies are taken out of the memory."""
    named, description = split_opening(memory.description)
    body = memory.body
    if ending := _LEARNED_IN.search(body):
        named, body = named or str(project_of(ending[1])), body[: ending.start()]
    bare = Memory(memory.name, memory.type.removeprefix(COPY_MARK), description, body)
    return Note(bare, path, text, schema, project or project_named(named), bare.type != memory.type)


class NoPlace(AgentctlError):
    """The runtime would not load the lesson, wherever it was put."""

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
    # How much of a skill's description the model is shown.
    DESCRIPTION_CHARS: int = 1024

    @abstractmethod
    def skills_folder(self, home: Home) -> Path: ...

    def described_for(self, project: str | None, description: str) -> str:
        """A skill's description, opening with its project."""
        # Where little of a description is shown, a whole path would leave no room for the rest.
        is_cramped = project and len(project) > self.DESCRIPTION_CHARS // 3
        named = Path(project).name if project and is_cramped else project
        return with_opening(named, description)[:MAX_SKILL_DESCRIPTION_CHARS]

    def why_dropped(self, home: Home, skill: Path, problems: Problems) -> str | None:
        """Why a well-formed SKILL.md at this path in `skills_folder` would not be loaded."""
        return None

    def managed_retention(self, problems: Problems) -> Path | None:
        """The administrator's file that sets `retention_days`, if one does."""
        return None

    def retention_days(self, home: Home, problems: Problems) -> float | None:
        """How long the runtime keeps a transcript. None if it deletes none."""
        return None

    @abstractmethod
    def notes(self, home: Home, problems: Problems) -> Iterator[Note]:
        """Those that bear our mark, edited since or not. Of copies, the one in use is last."""

    def note_apart(self, path: Path, project: str, problems: Problems) -> Note | None:
        """One that `notes` misses, as only its project's own settings name its folder."""
        return None

    @abstractmethod
    def note_at(self, path: Path, name: str) -> str | None:
        """The text that `put_note` would replace, whoever wrote it. Raises if it is unreadable."""

    @abstractmethod
    def note_path(self, home: Home, name: str, cwd: str | None, problems: Problems) -> Path:
        """Where a memory goes for sessions in `cwd`, or with None for all. Raises NoPlace."""

    def is_loaded_everywhere(self, home: Home, path: Path, problems: Problems) -> bool:
        """Of a path from `note_path`."""
        return True

    def folder_now(
        self, home: Home, cwd: str | None, sessions: Sequence[str], problems: Problems
    ) -> str | None:
        """Where the runtime would now resume sessions that started in `cwd`."""
        return cwd

    @abstractmethod
    def note_text(self, memory: Memory, path: Path, sessions: tuple[str, ...]) -> str:
        """Raises NoPlace."""

    @abstractmethod
    def put_note(self, drafts: Drafts, path: Path, name: str, text: str | None) -> None:
        """Add or replace a note; with no text, take it out. Raises NoPlace."""


def newline_of(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"
