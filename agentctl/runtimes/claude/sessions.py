"""Where Claude Code keeps its sessions, and what its tool calls mean."""

import os
import re
from collections.abc import Iterator

from agentctl.core.events import Event
from agentctl.core.files import list_folder
from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.runtimes.claude import permissions, records, root
from agentctl.runtimes.settings import as_text, as_texts
from agentctl.runtimes.shell import files_read
from agentctl.runtimes.transcripts import (
    LineSessions,
    Marked,
    SkillUse,
    Transcript,
    argument,
    jsonl_files,
)

_EDIT_TOOLS = ("Edit", "MultiEdit", "Write", "NotebookEdit")
# The records that name a session, and their fields. The person's comes first.
_NAMES = {
    "custom-title": "customTitle",
    "agent-name": "agentName",
    "ai-title": "aiTitle",
    "summary": "summary",
}
_SPILL_FOLDER = "tool-results"
_MAX_SUBAGENT_DEPTH = 4


class ClaudeSessions(LineSessions):
    SPILL_MARKER = "persisted-output"
    SKILL_MARKERS = ('"Skill"', "command-name", "SKILL.md")
    EDIT_MARKERS = tuple(f'"{tool}"' for tool in _EDIT_TOOLS)
    REFUSAL_MARKERS = permissions.REFUSAL_MARKERS
    APPROVAL_MARKERS = permissions.APPROVAL_MARKERS
    DECIDED_MARKERS = ('"tool_result"',)
    QUESTIONS = permissions.QUESTIONS
    subject = staticmethod(permissions.subject)
    events = staticmethod(records.events)
    stamp = staticmethod(records.stamp)

    def transcripts(self, home: Home, problems: Problems) -> Iterator[Transcript]:
        for project in list_folder(root(home) / "projects", problems):
            entries = list_folder(project.path, problems)
            spilling = set()
            for entry in entries:
                if entry.name != "memory" and not entry.name.endswith(".jsonl"):
                    inside = {child.name for child in list_folder(entry.path, problems)}
                    if _SPILL_FOLDER in inside:
                        spilling.add(entry.name)
                    if "subagents" in inside:
                        spills = entry.name in spilling
                        for path, _, mtime, size in _subagents(f"{entry.path}/subagents", problems):
                            yield Transcript("claude", path, mtime, size, entry.name, True, spills)
            files = list(jsonl_files(entries, problems))
            # Once a session's transcript is deleted, only a fork's copies lead to its side files.
            has_orphans = bool(spilling and spilling - {file[1] for file in files})
            for path, stem, mtime, size in files:
                # Old versions put subagents beside the sessions, and name the parent only inside.
                is_subagent = stem.startswith("agent-")
                spills = has_orphans or stem in spilling or (is_subagent and bool(spilling))
                session_id = "" if is_subagent else stem
                yield Transcript("claude", path, mtime, size, session_id, is_subagent, spills)

    def spill_path(self, home: Home, transcript: Transcript, named: str) -> str | None:
        # Only the end of the recorded path is used, since the home may have been moved or copied.
        tail = named.split("/")[-3:]
        if len(tail) < 3 or tail[1] != _SPILL_FOLDER or "\0" in named:
            return None
        projects = root(home) / "projects"
        project = os.path.relpath(transcript.path, projects).split("/")[0]
        path = os.path.join(os.path.realpath(projects / project), *tail)
        return path if os.path.realpath(path) == path else None

    def name_within(self, marked: Marked) -> str | None:
        latest = {
            kind: record
            for record in marked([f'"{kind}"' for kind in _NAMES])
            if (kind := as_text(record.get("type"))) in _NAMES
        }
        # Old versions also put the summaries of other sessions in a file.
        leaf = as_text(latest.get("summary", {}).get("leafUuid"))
        if leaf and not any(record.get("uuid") == leaf for record in marked([leaf])):
            del latest["summary"]
        names = (as_text(latest.get(kind, {}).get(key)).strip() for kind, key in _NAMES.items())
        return next(filter(None, names), None)

    def skill_uses(self, event: Event) -> list[SkillUse]:
        # A skill that a subagent preloads is recorded like a typed one, though nobody typed it.
        if event.kind == "message" and event.role != "assistant":
            text = event.parts[0][1]
            typed = text.startswith("<command-") and re.search("<command-name>/?([^<]+)<", text)
            return [SkillUse(name=typed[1].strip())] if typed else []
        if event.kind != "tool_call":
            return []
        if event.tool == "Skill":
            name = argument(event, "skill") or argument(event, "command")
            return [SkillUse(name=name.strip().removeprefix("/"))] if name else []
        return files_read(event, shell="Bash", reader="Read", key="file_path")

    def edited_paths(self, call: Event) -> list[str]:
        if call.tool not in _EDIT_TOOLS:
            return []
        return as_texts(argument(call, "file_path") or argument(call, "notebook_path"))


def _subagents(
    folder: str, problems: Problems, depth: int = 1
) -> Iterator[tuple[str, str, float, int]]:
    entries = list_folder(folder, problems)
    yield from jsonl_files(
        [entry for entry in entries if entry.name.startswith("agent-")], problems
    )
    for entry in entries:
        if depth < _MAX_SUBAGENT_DEPTH and entry.is_dir(follow_symlinks=False):
            yield from _subagents(entry.path, problems, depth + 1)
