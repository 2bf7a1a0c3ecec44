"""Where pi loads learned skills and memory from."""

import os
from collections.abc import Iterator
from pathlib import Path

from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.runtimes.authoring import Note
from agentctl.runtimes.marked_block import note_text, notes_in, put_note
from agentctl.runtimes.pi import root
from agentctl.runtimes.pi.memory import CONTEXT_NAMES

__all__ = ["note_path", "note_text", "notes", "put_note", "retention_days", "skills_folder"]


def skills_folder(home: Home) -> Path:
    return root(home) / "skills"


def retention_days(home: Home, problems: Problems) -> float | None:
    return None


def notes(home: Home, problems: Problems) -> Iterator[Note]:
    return notes_in(note_path(home, "", None, problems), problems)


def note_path(home: Home, name: str, cwd: str | None, problems: Problems) -> Path:
    """pi loads only the first of these files, so a new AGENTS.md would hide a CLAUDE.md."""
    paths = (root(home) / each for each in CONTEXT_NAMES)
    return next(filter(os.path.isfile, paths), root(home) / "AGENTS.md")
