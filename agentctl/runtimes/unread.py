"""Naming the history that lies in a home and is not read. It costs one listing and a few stats."""

import os
import shlex
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from agentctl.core.home import Home
from agentctl.core.problems import UNREAD_HISTORY, Problems
from agentctl.runtimes import RUNTIMES, folders_of
from agentctl.runtimes.table import Runtime

_APPLICATIONS = (".config", "Library/Application Support")
_EXTENSIONS = (
    ".vscode-server/data/User/globalStorage",
    *(f"{top}/{it}/User/globalStorage" for top in _APPLICATIONS for it in ("Code", "Cursor")),
)
# Under the home. An empty one does not count.
_OTHER_TOOLS = {
    "Aider": (".aider.chat.history.md",),
    "Amp": (".local/share/amp/threads",),
    "Claude Desktop": tuple(f"{top}/Claude/local-agent-mode-sessions" for top in _APPLICATIONS),
    "Cline": (
        ".cline/data/tasks",
        ".cline/data/sessions",
        *(f"{top}/saoudrizwan.claude-dev/tasks" for top in _EXTENSIONS),
    ),
    "Continue": (".continue/sessions",),
    "Cursor's databases": (
        ".cursor/chats",
        *(f"{top}/Cursor/User/globalStorage/state.vscdb" for top in _APPLICATIONS),
    ),
    "Droid": (".factory/sessions",),
    "early Copilot CLI": (".copilot/history-session-state",),
    "Gemini CLI in macOS's sandbox": (".cache/.gemini/tmp",),
    "Goose": (".local/share/goose/sessions",),
    "Grok": (".grok/sessions",),
    "Kimi": (".kimi/sessions", ".kimi-code/sessions"),
    "Kiro": (".kiro/sessions",),
    "Qwen Code": (".qwen/projects", ".qwen/tmp"),
}


def name_unread(home: Home, problems: Problems) -> None:
    try:
        names = set(os.listdir(home.path))
    except OSError:
        return
    if found := list(_other_tools(home, names)):
        problems.warn(UNREAD_HISTORY, f"not read: {', '.join(found)}; search there with `grep -r`")
    for runtime in RUNTIMES.values():
        if home.runtime in (None, runtime.name):
            for folder in () if runtime.serves_many else _other_folders(runtime, home, names):
                said = f"not read: {runtime.name}'s sessions in {folder}"
                problems.warn(UNREAD_HISTORY, f"{said}; {_how_to_add(runtime, home, folder)}")
        elif runtime.has_history(replace(home, runtime_home=None)):
            problems.warn(
                UNREAD_HISTORY,
                f"not read: {runtime.name}'s sessions, since the entry's `runtime` is "
                f"{home.runtime}; with none, every runtime is read",
            )


def _other_tools(home: Home, names: set[str]) -> Iterator[str]:
    for tool, places in _OTHER_TOOLS.items():
        for place in places:
            if place.partition("/")[0] in names and _holds_something(f"{home.path}/{place}"):
                yield f"{tool} (~/{place})"
    # Aider keeps one for each project.
    in_project = f"{home.workspace}/{_OTHER_TOOLS['Aider'][0]}"
    if home.workspace != home.path and _holds_something(in_project):
        yield f"Aider ({in_project})"


def _holds_something(path: str) -> bool:
    try:
        with os.scandir(path) as entries:
            return any(entries)
    except OSError:
        return os.path.exists(path)


def _other_folders(runtime: Runtime, home: Home, names: set[str]) -> list[Path]:
    """The usual one when it has been moved, and those named as people name a second account's."""
    stem = f".{runtime.name}"
    alike = [home.path / it for it in sorted(names) if it.startswith(stem) and it != stem]
    if ".config" in names and runtime.folder_variable:
        alike.append(home.path / ".config" / runtime.name)
    if home.runtime_home or home.env.get(runtime.folder_variable):
        alike.append(runtime.root(replace(home, env={}, runtime_home=None)))
    if not (found := [it for it in alike if os.path.exists(it / runtime.history_name)]):
        return []
    read = {
        os.path.realpath(runtime.root(folder) / runtime.history_name)
        for folder in folders_of(runtime, home)
    }
    return [it for it in found if os.path.realpath(it / runtime.history_name) not in read]


def _how_to_add(runtime: Runtime, home: Home, folder: Path) -> str:
    if home.agent != "self" or home.runtime_home or runtime.is_read_only:
        return "the entry's `runtime_home` chooses the folder"
    if folder == runtime.root(replace(home, env={})):
        return f"add it with `env -u {runtime.folder_variable} agentctl apply self`"
    return f"add it with `{runtime.folder_variable}={shlex.quote(str(folder))} agentctl apply self`"
