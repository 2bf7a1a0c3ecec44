"""The logs of our hook: `SPEAKER/ID.jsonl`, and `SPEAKER/ID.SUBAGENT.jsonl`."""

import os
from collections.abc import Iterator

from agentctl.core.events import Event
from agentctl.core.files import list_folder
from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.runtimes.eve import data_folder, records
from agentctl.runtimes.eve.owner import owners_name
from agentctl.runtimes.settings import as_texts
from agentctl.runtimes.shell import command_prefix
from agentctl.runtimes.transcripts import LineSessions, SkillUse, Transcript, argument, jsonl_files


class EveSessions(LineSessions):
    REFUSAL_MARKERS = ('"refused"',)
    SKILL_MARKERS = (records.SKILL_TOOL,)
    EDIT_MARKERS = ('"write_file"', '"edit_file"')
    events = staticmethod(records.events)
    stamp = staticmethod(records.stamp)

    def transcripts(self, home: Home, problems: Problems) -> Iterator[Transcript]:
        found = list(_logs(home, problems))
        # Second, so that a session which someone joins meanwhile is left out.
        others = self.of_others(home, problems) if home.is_owners_only else ()
        return (it for it in found if it.session_id not in others)

    def of_others(self, home: Home, problems: Problems) -> set[str]:
        """One log outside the owner's folder is enough. So is the mark that outlives it: an
        earlier owner's candidates and tasks must not pass to the next once the logs are deleted."""
        top = data_folder(home.path)
        folders = [
            it for name in ("sessions", "speakers") for it in list_folder(top / name, problems)
        ]
        owner = owners_name(home) if folders else ""
        return {
            entry.name.partition(".")[0]
            for folder in folders
            if folder.name != owner and folder.is_dir()
            for entry in list_folder(folder.path, problems)
        } - {""}

    def skill_uses(self, event: Event) -> list[SkillUse]:
        is_load = event.kind == "tool_call" and event.tool == records.SKILL_TOOL
        return [SkillUse(name) for name in as_texts(argument(event, "name")) if is_load]

    def edited_paths(self, call: Event) -> list[str]:
        key = {"write_file": "filePath", "edit_file": "path"}.get(call.tool or "")
        # They are the sandbox's, and must not pass for files of the project.
        return [os.path.join("/workspace", it) for it in as_texts(key and argument(call, key))]

    def subject(self, call: Event, refusal: str = "") -> str | None:
        if command := argument(call, "command"):
            return command_prefix(command)
        return argument(call, "filePath") or argument(call, "path") or argument(call, "url")


def _logs(home: Home, problems: Problems) -> Iterator[Transcript]:
    for folder in list_folder(data_folder(home.path) / "sessions", problems):
        entries = list_folder(folder.path, problems) if folder.is_dir() else []
        for path, stem, mtime, size in jsonl_files(entries, problems):
            session, _, subagent = stem.partition(".")
            yield Transcript("eve", path, mtime, size, session, bool(subagent))
