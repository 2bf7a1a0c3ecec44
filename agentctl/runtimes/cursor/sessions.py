"""Where Cursor keeps its agent's transcripts, and what its tool calls mean."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from agentctl.core.events import Event
from agentctl.core.files import list_folder
from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.runtimes.cursor import records, root
from agentctl.runtimes.cursor.records import PlainText
from agentctl.runtimes.settings import as_text, as_texts, read_settings
from agentctl.runtimes.shell import patched_files, printed_skill_files
from agentctl.runtimes.transcripts import (
    LinkedSessions,
    SkillUse,
    Transcript,
    argument,
)

if TYPE_CHECKING:
    from agentctl.runtimes.database import Databases, StoredSessions


_EDIT_TOOLS = ("Write", "StrReplace", "Delete", "ApplyPatch")


class CursorSessions(LinkedSessions):
    SKILL_MARKERS: tuple[str, ...] = ("SKILL.md",)
    EDIT_MARKERS = tuple(f'"{tool}"' for tool in _EDIT_TOOLS)
    HAS_RESULTS = False
    LINK_MARKERS = records.LINK_MARKERS
    linker = staticmethod(records.linker)
    events = staticmethod(records.events)
    stamp = staticmethod(records.stamp)

    def transcripts(self, home: Home, problems: Problems) -> Iterator[Transcript]:
        for project in list_folder(root(home) / "projects", problems):
            if not (entries := list_folder(Path(project, "agent-transcripts"), problems)):
                continue
            # The folder's own name has lost the path's punctuation.
            trusted = read_settings(Path(project, ".workspace-trusted"), problems)
            cwd = as_text(trusted.get("workspacePath")) or None
            # Each file's entry and, for a subagent's, its parent.
            files: list[tuple[os.DirEntry[str], str]] = [(entry, "") for entry in entries]
            for entry in entries:
                files += ((it, "") for it in list_folder(entry, problems))
                files += (
                    (it, entry.name) for it in list_folder(Path(entry, "subagents"), problems)
                )
            yield from _one_form_of_each(files, cwd, problems)

    def conversation(
        self, transcript: Transcript, databases: "Databases", problems: Problems
    ) -> PlainText:
        return PlainText(transcript)

    def skill_uses(self, event: Event) -> list[SkillUse]:
        """How Cursor records a use is not documented, so only a read of the file counts."""
        read = _path(event) if event.tool in ("Read", "ReadFile") else []
        printed = printed_skill_files(argument(event, "command") or "")
        return [SkillUse(path=path) for path in read + printed]

    def edited_paths(self, call: Event) -> list[str]:
        if call.tool not in _EDIT_TOOLS:
            return []
        return _path(call) or [path for _, text in call.parts for path in patched_files(text)]


def _one_form_of_each(
    files: list[tuple[os.DirEntry[str], str]], cwd: str | None, problems: Problems
) -> Iterator[Transcript]:
    """JSON Lines before plain text, and in a folder of its own before flat."""
    chosen = {
        entry.name.removesuffix(suffix): (entry, parent)
        for suffix in (".txt", ".jsonl")
        for entry, parent in files
        if entry.name.endswith(suffix)
    }
    for name, (entry, parent) in chosen.items():
        with problems.reading(entry.path):
            status = entry.stat()
            yield Transcript(
                "cursor",
                entry.path,
                status.st_mtime,
                status.st_size,
                parent or name,
                is_subagent=bool(parent),
                key=name if entry.name.endswith(".txt") else None,
                cwd=cwd,
            )


def _path(call: Event) -> list[str]:
    return as_texts(argument(call, "path") or argument(call, "file_path"))


if TYPE_CHECKING:
    # To inherit from it would import SQLite.
    _also: StoredSessions = CursorSessions()
