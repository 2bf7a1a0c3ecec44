"""Where Copilot keeps its sessions, and what its tool calls mean."""

import os
from collections.abc import Iterator

from agentctl.core.events import Event
from agentctl.core.files import MIB, list_folder, read_text
from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.runtimes.copilot import records, root
from agentctl.runtimes.settings import as_object, as_text, as_texts
from agentctl.runtimes.shell import command_prefix, patched_files, printed_skill_files
from agentctl.runtimes.transcripts import (
    Lines,
    Link,
    LinkedSessions,
    SkillUse,
    Transcript,
    argument,
    jsonl_files,
)


class CopilotSessions(LinkedSessions):
    REFUSAL_MARKERS = APPROVAL_MARKERS = records.REFUSAL_MARKERS
    SKILL_MARKERS = (records.SKILL_TYPE, "SKILL.md")
    EDIT_MARKERS = ('"edit"', '"create"', '"apply_patch"')
    LINK_MARKERS = records.LINK_MARKERS
    NAMES_LANE_LATE = True
    events = staticmethod(records.events)
    stamp = staticmethod(records.stamp)

    def transcripts(self, home: Home, problems: Problems) -> Iterator[Transcript]:
        """`session-store.db` repeats them, and is not read."""
        entries = list_folder(root(home) / "session-state", problems)
        for path, stem, mtime, size in jsonl_files(entries, problems):
            yield Transcript("copilot", path, mtime, size, stem)
        for entry in entries:
            path = os.path.join(entry.path, "events.jsonl")
            with problems.reading(path):
                status = os.stat(path)
                yield Transcript("copilot", path, status.st_mtime, status.st_size, entry.name)

    def name_beside(self, transcript: Transcript, session_id: str, problems: Problems) -> str:
        """Older versions have only a summary."""
        from agentctl.runtimes.yaml_settings import load_yaml

        path = os.path.join(os.path.dirname(transcript.path), "workspace.yaml")
        with problems.reading(path):
            try:
                fields = as_object(load_yaml(read_text(path, MIB)))
                return as_text(fields.get("name")) or as_text(fields.get("summary"))
            except (ValueError, RecursionError) as error:
                problems.warn("bad_settings", f"ignored {path}, which is not YAML: {error}")
        return ""

    def linker(self, transcript: Transcript, lines: Lines) -> Link:
        return records.Linker(lines)

    def skill_uses(self, event: Event) -> list[SkillUse]:
        """A `skill` call that works is followed by `skill.invoked`, which alone counts."""
        if event.kind == "message" and not event.decision and (name := argument(event, "name")):
            return [SkillUse(name, argument(event, "path"))]
        if event.kind != "tool_call":
            return []
        viewed = as_texts(argument(event, "path")) if event.tool == "view" else []
        printed = printed_skill_files(argument(event, "command") or "")
        return [SkillUse(path=path) for path in viewed + printed]

    def edited_paths(self, call: Event) -> list[str]:
        if call.tool == "apply_patch":
            return [path for _, text in call.parts for path in patched_files(text)]
        return as_texts(argument(call, "path")) if call.tool in ("edit", "create") else []

    def is_of_a_server(self, tool: str) -> bool:
        """It joins server and tool with a hyphen, and none of its own tools has one."""
        return "-" in tool

    def subject(self, call: Event, refusal: str = "") -> str | None:
        """`call` may be the request itself."""
        if command := argument(call, "command") or argument(call, "fullCommandText"):
            return command_prefix(command)
        named = [argument(call, name) for name in ("path", "fileName", "url")]
        return next(filter(None, [*named, *self.edited_paths(call)]), None)
