"""Where opencode keeps its sessions, and what its tool calls mean."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from agentctl.core.events import Event
from agentctl.core.figures import counted
from agentctl.core.files import list_folder
from agentctl.core.home import Home
from agentctl.core.problems import UNKNOWN_FORMAT, Problems
from agentctl.runtimes.database import Databases, StoredSessions
from agentctl.runtimes.knowledge import SKILL_FILE
from agentctl.runtimes.opencode import data_folder, records, store
from agentctl.runtimes.settings import as_texts
from agentctl.runtimes.shell import command_prefix, files_read, patched_files
from agentctl.runtimes.transcripts import (
    Conversation,
    SkillUse,
    Transcript,
    argument,
)

_EDIT_TOOLS = ("edit", "write", "multiedit", "apply_patch", "patch")
_SPILL_FOLDER = "tool-output"


class OpencodeSessions(StoredSessions):
    # A call that was allowed looks like one that needed no leave.
    APPROVAL_MARKERS = ()
    SPILL_MARKER = '"outputPath"'
    SKILL_MARKERS = ('"skill"', records.SKILL_FOOTER, SKILL_FILE)
    EDIT_MARKERS = tuple(f'"{tool}"' for tool in _EDIT_TOOLS)
    REFUSAL_MARKERS = records.REFUSAL_MARKERS

    def transcripts(self, home: Home, problems: Problems) -> Iterator[Transcript]:
        stored: list[Transcript] = []
        for path in databases_of(home, problems):
            spills = bool(list_folder(os.path.join(os.path.dirname(path), _SPILL_FOLDER), problems))
            stored += store.transcripts(path, spills, problems)
        _name_older_store(data_folder(home) / "storage", stored, problems)
        yield from stored

    def conversation(
        self, transcript: Transcript, databases: Databases, problems: Problems
    ) -> Conversation:
        return store.StoredSession(
            databases.get(transcript.path, store.TABLES), transcript, problems
        )

    def spill_path(self, home: Home, transcript: Transcript, named: str) -> str | None:
        # Only the end of the recorded path is used, since the home may have been moved or copied.
        if not (end := re.search(rf"/({_SPILL_FOLDER}/tool_\w+)\Z", named)):
            return None
        path = os.path.join(os.path.realpath(os.path.dirname(transcript.path)), end[1])
        return path if os.path.realpath(path) == path else None

    def skill_uses(self, event: Event) -> list[SkillUse]:
        if event.role == "system":
            typed = (
                records.TYPED_SKILL.search(event.parts[0][1]) if event.kind == "message" else None
            )
            return [SkillUse(path=f"{typed[1]}/{SKILL_FILE}")] if typed else []
        if event.kind != "tool_call":
            return []
        if event.tool == "skill":
            return [SkillUse(name=name)] if (name := argument(event, "name")) else []
        return files_read(event, shell="bash", reader="read", key="filePath")

    def edited_paths(self, call: Event) -> list[str]:
        if call.tool not in _EDIT_TOOLS:
            return []
        return as_texts(argument(call, "filePath")) or patched_files(
            argument(call, "patchText") or ""
        )

    def subject(self, call: Event, refusal: str = "") -> str | None:
        if call.tool == "bash" and (prefix := command_prefix(argument(call, "command") or "")):
            return prefix
        named = argument(call, "filePath") or argument(call, "url")
        return next(iter(self.edited_paths(call)), named)


def _name_older_store(folder: Path, stored: list[Transcript], problems: Problems) -> None:
    """The JSON files stay behind when opencode has copied them into its database."""
    projects = list_folder(folder / "session", problems)
    files = (entry for project in projects for entry in list_folder(project, problems))
    sessions = {it.name.removesuffix(".json") for it in files if it.name.endswith(".json")}
    if left := sessions.difference(it.key for it in stored):
        problems.warn(
            UNKNOWN_FORMAT,
            f"not read: {counted(len(left), 'session')} in opencode's older store, {folder}; "
            "search there with `grep -r`",
        )


def databases_of(home: Home, problems: Problems) -> list[str]:
    """Each release channel has its own. A worker knows of no variable, only of the ledger."""
    paths = sorted(
        entry.path
        for folder in filter(None, (data_folder(home), home.runtime_home))
        for entry in list_folder(folder, problems)
        if re.fullmatch(r"opencode(-.+)?\.db", entry.name)
    )
    if (named := home.env.get("OPENCODE_DB")) and named != ":memory:":
        paths.append(str(data_folder(home) / named))
    return list({os.path.realpath(path): path for path in paths}.values())
