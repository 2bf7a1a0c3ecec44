"""Where pi keeps its sessions, and what its tool calls mean."""

import os
import re
from collections.abc import Iterator

from agentctl.core.events import Event
from agentctl.core.files import list_folder
from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.runtimes.pi import SESSION_DIR_VARIABLE, records, root
from agentctl.runtimes.settings import as_text, as_texts, read_settings
from agentctl.runtimes.shell import files_read
from agentctl.runtimes.transcripts import (
    LineSessions,
    Marked,
    SkillUse,
    Transcript,
    argument,
    jsonl_files,
)


class PiSessions(LineSessions):
    # pi has no permission prompts: a call that an extension blocks is an ordinary failure.
    REFUSAL_MARKERS = ()
    SPILL_MARKER = "fullOutputPath"
    SKILL_MARKERS = ("skill name=", ".md")
    EDIT_MARKERS = ('"edit"', '"write"')
    events = staticmethod(records.events)
    stamp = staticmethod(records.stamp)

    def transcripts(self, home: Home, problems: Problems) -> Iterator[Transcript]:
        # Sessions from before a move are still history, so each place is read.
        default = root(home) / "sessions"
        folders = [str(default), *(entry.path for entry in list_folder(default, problems))]
        folders += moved_folders(home, problems)
        for folder in {os.path.realpath(folder): folder for folder in folders}.values():
            for path, stem, mtime, size in jsonl_files(list_folder(folder, problems), problems):
                named = re.fullmatch(r"\d{4}-[\dTZ-]+_(.+)", stem)
                yield Transcript("pi", path, mtime, size, named[1] if named else "", False, True)

    def spill_path(self, home: Home, transcript: Transcript, named: str) -> str | None:
        folder, name = os.path.split(named)
        if "\0" in named or not re.fullmatch(r"pi-bash-[0-9a-f]+\.log", name):
            return None
        temporary = {
            os.path.realpath(place) for place in ("/tmp", home.env.get("TMPDIR") or "/tmp")
        }
        if os.path.realpath(folder) not in temporary:
            return None
        # Anyone can make a file of that name once the real one is cleaned away.
        is_owners = os.lstat(named).st_uid == os.stat(transcript.path).st_uid
        return named if is_owners and not os.path.islink(named) else None

    def name_within(self, marked: Marked) -> str | None:
        named = [it for it in marked(['"session_info"']) if it.get("type") == "session_info"]
        return as_text(named[-1].get("name")) if named else None

    def skill_uses(self, event: Event) -> list[SkillUse]:
        if event.kind == "message" and event.role != "assistant":
            typed = re.match(
                records.SKILL_OPENING + '([^"]+)" location="([^"]*)"', event.parts[0][1]
            )
            return [SkillUse(typed[1], typed[2])] if typed else []
        if event.kind != "tool_call":
            return []
        return files_read(event, shell="bash", reader="read", key="path")

    def edited_paths(self, call: Event) -> list[str]:
        return as_texts(argument(call, "path")) if call.tool in ("edit", "write") else []


def moved_folders(home: Home, problems: Problems) -> list[str]:
    settings = read_settings(root(home) / "settings.json", problems)
    moved = (home.env.get(SESSION_DIR_VARIABLE), settings.get("sessionDir"))
    return [str(home.expand(place)) for place in moved if place and isinstance(place, str)]
