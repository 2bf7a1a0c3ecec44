"""Where Codex keeps its rollouts, and what its tool calls mean."""

import os
import re
from collections.abc import Iterator
from functools import lru_cache, partial
from os import PathLike
from pathlib import Path

import msgspec

from agentctl.core.events import Event
from agentctl.core.files import MIB, list_folder, read_bytes
from agentctl.core.home import Home
from agentctl.core.problems import UNKNOWN_FORMAT, Problems
from agentctl.runtimes.codex import links, records, root, tools
from agentctl.runtimes.shell import (
    command_prefix,
    patched_files,
    printed_files,
    printed_skill_files,
    shell_command,
)
from agentctl.runtimes.transcripts import (
    COMPRESSED,
    Lines,
    Link,
    LinkedSessions,
    SkillUse,
    Transcript,
    warn_if_packed,
    whole_records,
)

_FOLDERS = ("sessions", "archived_sessions")
_THREAD = re.compile(r"rollout-(?:[\d-]{10}T[\d-]{8}-)?(.+)\.jsonl")
_MAX_INDEX_BYTES = 64 * MIB
# Year, month and day.
_DATE_FOLDERS = 3
# How much of a script is searched for its commands.
_SCRIPT_CHARS = 20_000
_SKILL = re.compile(r"<skill>\s*<name>([^<\n]*)</name>\s*<path>([^<\n]*)</path>")
# `cmd: "..."`, in any of JavaScript's three quotes.
_STRING = "|".join(rf"{quote}(?:[^{quote}\\]|\\.)*{quote}" for quote in "\"'`")
_SCRIPT_COMMAND = re.compile(rf"""\bcmd["']?\s*:\s*({_STRING})""", re.DOTALL)


class CodexSessions(LinkedSessions):
    SKILL_MARKERS = ("SKILL.md", "<skill>")
    EDIT_MARKERS = ("*** Begin Patch", '"FileChange"')
    STAND_INS = (tools.SCRIPT_TOOL, "exec_command", "shell", "shell_command", "local_shell")
    REFUSAL_MARKERS = tools.REFUSAL_MARKERS
    LINK_MARKERS = links.LINK_MARKERS
    events = staticmethod(records.events)
    stamp = staticmethod(records.stamp)

    def transcripts(self, home: Home, problems: Problems) -> Iterator[Transcript]:
        _paths_by_thread.cache_clear()
        _names.cache_clear()
        for name in _FOLDERS:
            yield from _rollouts(root(home) / name, _DATE_FOLDERS, problems)

    def name_beside(self, transcript: Transcript, session_id: str, problems: Problems) -> str:
        index = _root_of(transcript) / "session_index.jsonl"
        with problems.reading(index):
            return _names(index).get(session_id, "")
        return ""

    def linker(self, transcript: Transcript, lines: Lines) -> Link:
        return links.Linker(lines, partial(_path_of, transcript))

    def skill_uses(self, event: Event) -> list[SkillUse]:
        """There is no skill tool: `$name` injects a skill, and the model reads one by shell."""
        if event.role == "system" and (named := _SKILL.match(event.parts[0][1])):
            return [SkillUse(named[1], named[2])]
        if event.kind != "tool_call":
            return []
        return [
            SkillUse(path=path) for line in _commands(event) for path in printed_skill_files(line)
        ]

    def commands(self, call: Event) -> list[str]:
        return _commands(call)

    def edited_paths(self, call: Event) -> list[str]:
        if call.script == "step" and call.tool == "apply_patch":
            return [text for key, text in call.parts if key in ("path", "move_path")]
        if call.tool == "apply_patch" or "apply_patch" in (shell_command(call) or "")[:1000]:
            return [path for _, text in call.parts for path in patched_files(text)]
        return []

    def does_the_work_of(self, kind: str, call: Event) -> bool:
        """Codex reads files by shell. A script's steps, where it has any, speak for it."""
        if call.script == "whole":
            return False
        if kind == "edit":
            return bool(self.edited_paths(call))
        if kind == "read":
            return any(map(printed_files, _commands(call)))
        return kind == "shell" and any(_commands(call))

    def subject(self, call: Event, refusal: str = "") -> str | None:
        if paths := self.edited_paths(call):
            return paths[0]
        prefixes = set(map(command_prefix, _commands(call)))
        named = (
            prefixes if len(prefixes) < 2 else map(command_prefix, commands_asked(call, refusal))
        )
        return next(iter(named), None)


def _rollouts(folder: PathLike[str], depth: int, problems: Problems) -> Iterator[Transcript]:
    entries = {entry.name: entry for entry in list_folder(folder, problems)}
    for name, entry in entries.items():
        plain = name.removesuffix(COMPRESSED)
        if name.startswith("rollout-") and name.endswith(".json"):
            problems.warn(UNKNOWN_FORMAT, f"not read: {entry.path} is not JSON Lines; use `grep`")
        elif not plain.endswith(".jsonl"):
            warn_if_packed(entry, problems)
            yield from _rollouts(entry, depth - 1, problems) if depth else ()
        # While a file is being compressed there are both, and only the plain one is whole.
        elif name == plain or plain not in entries:
            try:
                status = entry.stat()
            except OSError as error:
                problems.cannot_read(entry.path, error)
            else:
                # The name has the thread's id, which for a subagent is not the session's.
                yield Transcript("codex", entry.path, status.st_mtime, status.st_size, "")


class _Named(msgspec.Struct):
    id: str
    thread_name: str


@lru_cache(maxsize=1)
def _names(index: Path) -> dict[str, str]:
    """By thread. Each renaming adds a line. Kept until the rollouts are next listed."""
    lines = enumerate(read_bytes(index, _MAX_INDEX_BYTES).splitlines())
    named = whole_records(lines, msgspec.json.Decoder(_Named).decode)
    return {entry.id: entry.thread_name for _, entry in named}


def _root_of(transcript: Transcript) -> Path:
    return next(it.parent for it in Path(transcript.path).parents if it.name in _FOLDERS)


def _path_of(beside: Transcript, thread: str) -> str | None:
    return _paths_by_thread(_root_of(beside)).get(thread)


@lru_cache(maxsize=1)
def _paths_by_thread(folder: Path) -> dict[str, str]:
    """Kept until the rollouts are next listed. That listing reports what cannot be read."""
    quiet = Problems("")
    return {
        named[1]: it.path
        for name in _FOLDERS
        for it in _rollouts(folder / name, _DATE_FOLDERS, quiet)
        if it.size and (named := _THREAD.match(os.path.basename(it.path)))
    }


def commands_asked(call: Event, refusal: str) -> list[str]:
    """Of a script's commands, only a refusal that names one tells which it was."""
    lines = list(dict.fromkeys(_commands(call)))
    return lines if len(lines) < 2 else [it for it in lines if f"`{command_prefix(it)}" in refusal]


def _commands(call: Event) -> list[str]:
    """Of a script, those that it spells out."""
    if call.tool == tools.SCRIPT_TOOL and isinstance(call.input, str):
        literals = (it[1:-1] for it in _SCRIPT_COMMAND.findall(call.input[:_SCRIPT_CHARS]))
        return [re.sub(r"\\(.)", lambda it: it[1].replace("n", "\n"), text) for text in literals]
    return [line] if (line := shell_command(call)) else []
