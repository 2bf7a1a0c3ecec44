"""Where Hermes keeps its sessions, and what its tool calls mean."""

import os
import re
from collections.abc import Iterator

from agentctl.core.events import Event
from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.runtimes.database import Databases
from agentctl.runtimes.hermes import files, root, store
from agentctl.runtimes.hermes.files import events, stamp
from agentctl.runtimes.hermes.permissions import APPROVAL_MARKERS, REFUSAL_MARKERS, subject
from agentctl.runtimes.hermes.records import SKILL_OPENING, SPILL_MARKER
from agentctl.runtimes.settings import as_texts
from agentctl.runtimes.shell import patched_files, printed_skill_files
from agentctl.runtimes.transcripts import Conversation, SkillUse, Transcript, argument

__all__ = [
    "APPROVAL_MARKERS",
    "EDIT_MARKERS",
    "REFUSAL_MARKERS",
    "SKILL_MARKERS",
    "SPILL_MARKER",
    "conversation",
    "edited_paths",
    "events",
    "skill_uses",
    "spill_path",
    "stamp",
    "subject",
    "transcripts",
]

SKILL_MARKERS: tuple[str, ...] = ('"skill_view"', SKILL_OPENING, "SKILL.md")
EDIT_MARKERS: tuple[str, ...] = ('"patch"', '"write_file"')

_INVOKED = re.compile(
    r'^\[IMPORTANT: The user has invoked the "([^"\n]+)" skill, |^Skills loaded: (.+)', re.MULTILINE
)


def transcripts(home: Home, problems: Problems) -> Iterator[Transcript]:
    spills = any(map(os.path.isdir, _spill_folders(home)))
    stored, ours = store.transcripts(str(root(home) / "state.db"), spills, problems)
    yield from stored
    known = ours | {it.key or "" for it in stored}
    yield from files.transcripts(root(home) / "sessions", known, problems)


def conversation(transcript: Transcript, databases: Databases, problems: Problems) -> Conversation:
    if transcript.path.endswith(".json"):
        return files.Snapshot(transcript)
    return store.StoredSession(databases.get(transcript.path, store.TABLES), transcript.key or "")


def spill_path(home: Home, transcript: Transcript, named: str) -> str | None:
    if "\0" in named or os.path.realpath(os.path.dirname(named)) not in _spill_folders(home):
        return None
    # Anyone can make a file of that name once the real one is cleaned away.
    is_owners = os.lstat(named).st_uid == os.stat(transcript.path).st_uid
    return named if is_owners and not os.path.islink(named) else None


def _spill_folders(home: Home) -> set[str]:
    places = ("/tmp", home.env.get("TMPDIR") or "/tmp")
    return {os.path.join(os.path.realpath(place), "hermes-results") for place in places}


def skill_uses(event: Event) -> list[SkillUse]:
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
    if event.tool == "terminal":
        return [SkillUse(path=p) for p in printed_skill_files(argument(event, "command") or "")]
    path = argument(event, "path") if event.tool == "read_file" else None
    return [SkillUse(path=path)] if path else []


def _named(name: str) -> SkillUse:
    """A name may have its category before it."""
    return SkillUse(name=name.strip().rpartition("/")[2])


def edited_paths(call: Event) -> list[str]:
    if call.tool not in ("patch", "write_file"):
        return []
    return as_texts(argument(call, "path")) or patched_files(argument(call, "patch") or "")
