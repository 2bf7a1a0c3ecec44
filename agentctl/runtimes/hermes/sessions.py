"""Where Hermes keeps its sessions, and what its tool calls mean."""

import os
import re
from collections.abc import Iterator

from agentctl.core.events import Event
from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.runtimes.database import Databases, StoredSessions
from agentctl.runtimes.hermes import files, permissions, records, root, store
from agentctl.runtimes.settings import as_texts
from agentctl.runtimes.shell import files_read, patched_files
from agentctl.runtimes.transcripts import (
    Conversation,
    LineSessions,
    SkillUse,
    Transcript,
    argument,
)

_INVOKED = re.compile(
    r'^\[IMPORTANT: The user has invoked the "([^"\n]+)" skill, |^Skills loaded: (.+)', re.MULTILINE
)


class HermesSessions(LineSessions, StoredSessions):
    SKILL_MARKERS = ('"skill_view"', records.SKILL_OPENING, "SKILL.md")
    EDIT_MARKERS = ('"patch"', '"write_file"')
    SPILL_MARKER = records.SPILL_MARKER
    REFUSAL_MARKERS = permissions.REFUSAL_MARKERS
    APPROVAL_MARKERS = permissions.APPROVAL_MARKERS
    subject = staticmethod(permissions.subject)
    events = staticmethod(files.events)
    stamp = staticmethod(files.stamp)

    def transcripts(self, home: Home, problems: Problems) -> Iterator[Transcript]:
        spills = any(map(os.path.isdir, _spill_folders(home)))
        stored, ours = store.transcripts(str(root(home) / "state.db"), spills, problems)
        yield from stored
        known = ours | {it.key or "" for it in stored}
        yield from files.transcripts(root(home) / "sessions", known, problems)

    def conversation(
        self, transcript: Transcript, databases: Databases, problems: Problems
    ) -> Conversation:
        if transcript.path.endswith(".json"):
            return files.Snapshot(transcript)
        return store.StoredSession(
            databases.get(transcript.path, store.TABLES), transcript.key or ""
        )

    def spill_path(self, home: Home, transcript: Transcript, named: str) -> str | None:
        if "\0" in named or os.path.realpath(os.path.dirname(named)) not in _spill_folders(home):
            return None
        # Anyone can make a file of that name once the real one is cleaned away.
        is_owners = os.lstat(named).st_uid == os.stat(transcript.path).st_uid
        return named if is_owners and not os.path.islink(named) else None

    def skill_uses(self, event: Event) -> list[SkillUse]:
        if event.role == "system":
            text = event.parts[0][1]
            invoked = _INVOKED.findall(text) if text.startswith("[IMPORTANT: ") else []
            return [_named(name) for one, many in invoked for name in (one or many).split(", ")]
        if event.kind != "tool_call":
            return []
        if event.tool == "skill_view":
            name = argument(event, "name")
            # With `file_path` it fetches one more file of a skill that is already in use.
            return [_named(name)] if name and not argument(event, "file_path") else []
        return files_read(event, shell="terminal", reader="read_file", key="path")

    def edited_paths(self, call: Event) -> list[str]:
        if call.tool not in ("patch", "write_file"):
            return []
        return as_texts(argument(call, "path")) or patched_files(argument(call, "patch") or "")


def _spill_folders(home: Home) -> set[str]:
    places = ("/tmp", home.env.get("TMPDIR") or "/tmp")
    return {os.path.join(os.path.realpath(place), "hermes-results") for place in places}


def _named(name: str) -> SkillUse:
    """A name may have its category before it."""
    return SkillUse(name=name.strip().rpartition("/")[2])
