"""Where opencode loads learned skills and memory from."""

from collections.abc import Iterator
from pathlib import Path

from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.runtimes.authoring import NoPlace, Note
from agentctl.runtimes.marked_block import note_text, notes_in, put_note
from agentctl.runtimes.opencode import root
from agentctl.runtimes.opencode.knowledge import user_instructions

__all__ = ["note_path", "note_text", "notes", "put_note", "retention_days", "skills_folder"]


def skills_folder(home: Home) -> Path:
    return root(home) / "skills"


def retention_days(home: Home, problems: Problems) -> float | None:
    return None


def notes(home: Home, problems: Problems) -> Iterator[Note]:
    return notes_in(root(home) / "AGENTS.md", problems)


def note_path(home: Home, name: str, cwd: str | None, problems: Problems) -> Path:
    path = root(home) / "AGENTS.md"
    if (loaded := user_instructions(home)) not in (None, path):
        raise NoPlace(
            f"cannot make {path}: opencode would then stop loading {loaded}",
            hint="make that file yourself, with a copy of what opencode should keep",
        )
    return path
