"""Where Codex loads learned skills and memory from."""

from collections.abc import Iterator
from pathlib import Path

from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.runtimes.authoring import Note
from agentctl.runtimes.codex import root
from agentctl.runtimes.codex.knowledge import user_instructions
from agentctl.runtimes.marked_block import note_text, notes_in, put_note

__all__ = ["note_path", "note_text", "notes", "put_note", "retention_days", "skills_folder"]


def skills_folder(home: Home) -> Path:
    """Not `~/.agents/skills`, which other runtimes load too."""
    return root(home) / "skills"


def retention_days(home: Home, problems: Problems) -> float | None:
    return None


def notes(home: Home, problems: Problems) -> Iterator[Note]:
    return notes_in(user_instructions(home, problems), problems)


def note_path(home: Home, name: str, cwd: str | None, problems: Problems) -> Path:
    """Not in `memories`, which is off by default, and which Codex rewrites."""
    return user_instructions(home, problems)
