"""Where Gemini keeps its sessions, and what its tool calls mean."""

import os
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from agentctl.core.events import Event
from agentctl.core.files import list_folder
from agentctl.core.home import Home
from agentctl.core.problems import UNKNOWN_FORMAT, Problems
from agentctl.runtimes.gemini import events
from agentctl.runtimes.gemini.chat import Chat, header_field, last_time, opening_of
from agentctl.runtimes.gemini.projects import project_stores
from agentctl.runtimes.settings import as_texts
from agentctl.runtimes.shell import command_prefix, files_read
from agentctl.runtimes.transcripts import (
    Sessions,
    SkillUse,
    Transcript,
    argument,
    warn_if_packed,
)

if TYPE_CHECKING:
    from agentctl.runtimes.database import Databases, StoredSessions

_EDIT_TOOLS = ("write_file", "replace")
_SPILL_FOLDER = "tool-outputs"


class GeminiSessions(Sessions):
    REFUSAL_MARKERS = events.REFUSAL_MARKERS
    SPILL_MARKER = events.SPILL_MARKER
    SKILL_MARKERS: tuple[str, ...] = ('"activate_skill"', "SKILL.md")
    EDIT_MARKERS = tuple(f'"{tool}"' for tool in _EDIT_TOOLS)
    REWRITES_MESSAGES = True
    last_time = staticmethod(last_time)

    def transcripts(self, home: Home, problems: Problems) -> Iterator[Transcript]:
        """An upgrade copies a project's folder, and resuming copies a `.json` to a `.jsonl`."""
        stores = project_stores(home, problems).items()
        found = [it for store, cwd in stores for it in _in_store(store, cwd, problems)]
        found.sort(key=lambda it: (it.path.endswith(".jsonl"), it.size, -len(it.path)))
        return iter({(it.session_id, it.key): it for it in found}.values())

    def conversation(
        self, transcript: Transcript, databases: "Databases", problems: Problems
    ) -> Chat:
        return Chat(transcript, problems)

    def spill_path(self, home: Home, transcript: Transcript, named: str) -> str | None:
        # Only the end of the recorded path is used, since the home may have been moved or copied.
        if not (end := re.search(rf"/{_SPILL_FOLDER}(/session-[\w-]+)?/[\w-]+\.txt\Z", named)):
            return None
        path = os.path.realpath(transcript.path.rpartition("/chats/")[0]) + end[0]
        return path if os.path.realpath(path) == path else None

    def skill_uses(self, event: Event) -> list[SkillUse]:
        if event.kind != "tool_call":
            return []
        if event.tool == "activate_skill":
            return [SkillUse(name=name) for name in as_texts(argument(event, "name"))]
        return files_read(event, shell=events.SHELL, reader="read_file", key="file_path")

    def edited_paths(self, call: Event) -> list[str]:
        return as_texts(argument(call, "file_path")) if call.tool in _EDIT_TOOLS else []

    def subject(self, call: Event, refusal: str = "") -> str | None:
        if command := argument(call, "command"):
            return command_prefix(command)
        return argument(call, "file_path") or argument(call, "url") or argument(call, "name")


def _in_store(store: str, cwd: str | None, problems: Problems) -> Iterator[Transcript]:
    """A subagent's file is in a folder that has its parent's id."""
    entries = list_folder(f"{store}/chats", problems)
    files = [(entry, "") for entry in entries]
    for folder in (it for it in entries if "." not in it.name):
        files += ((entry, folder.name) for entry in list_folder(folder, problems))
    has_spills = os.path.isdir(f"{store}/{_SPILL_FOLDER}")
    for entry, parent in files:
        stem, suffix = os.path.splitext(entry.name)
        if suffix not in (".json", ".jsonl") or stem.startswith("."):
            warn_if_packed(entry, problems)
            continue
        with problems.reading(entry.path):
            # The name has only the start of the id.
            status, opening = entry.stat(), opening_of(entry.path)
            if (id := header_field(opening, "sessionId")) or header_field(opening, "timestamp"):
                yield Transcript(
                    "gemini",
                    entry.path,
                    status.st_mtime,
                    status.st_size,
                    parent or id or stem,
                    is_subagent=bool(parent) or header_field(opening, "kind") == "subagent",
                    has_side_files=has_spills,
                    key=stem,
                    cwd=cwd,
                )
            elif opening.strip():
                problems.warn(
                    UNKNOWN_FORMAT,
                    f"not read: {entry.path} is in no format of gemini that this agentctl knows; "
                    "upgrade it, or use `grep`",
                )


if TYPE_CHECKING:
    # To inherit from it would import SQLite.
    _also: StoredSessions = GeminiSessions()
