"""The table of runtimes. Nothing outside this package compares a runtime's name."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from agentctl.core.errors import AgentctlError
from agentctl.core.home import Home
from agentctl.core.problems import UNREAD_HISTORY, Problems
from agentctl.runtimes.table import Runtime
from agentctl.store.applied import read_record

# In the order of the table.
RUNTIMES: Mapping[str, Runtime] = {row.name: row() for row in Runtime.__subclasses__()}


def runtimes_of(home: Home) -> list[Runtime]:
    """The runtime that the ledger names, else each one that has left its folder in the home."""
    asked = [it for it in RUNTIMES.values() if home.narrowing.runtime in (None, it.name)]
    if home.runtime:
        return [it for it in asked if it is RUNTIMES[home.runtime]]
    applied = _applied(home, Problems(home.agent))
    return [it for it in asked if it.name in applied or it.is_present(home)]


def folders_of(runtime: Runtime, home: Home, problems: Problems | None = None) -> list[Home]:
    """The home as each of the runtime's folders sees it, the one that `home` names first.

    The others are those that `apply` has been run for, and the runtime's profiles.
    """
    if runtime.serves_many or (home.is_one_folder and home.runtime_home):
        return [home]
    problems = problems or Problems(home.agent)
    named = [runtime.root(home), *_applied(home, problems).get(runtime.name, ())]
    profiles = [it for folder in named for it in runtime.profiles(folder, problems)]
    folders = distinct([*named, *profiles])
    return [runtime.in_folder(home, it) for it in folders] if len(folders) > 1 else [home]


def distinct(folders: Iterable[Path]) -> list[Path]:
    """Of two paths that lead to one folder, the first."""
    first: dict[str, Path] = {}
    for folder in dict.fromkeys(folders):
        first.setdefault(os.path.realpath(folder), folder)
    return list(first.values())


def _applied(home: Home, problems: Problems) -> dict[str, list[Path]]:
    """By runtime, the folders that have our hook."""
    folders: dict[str, list[Path]] = {}
    try:
        for each in read_record(home.path):
            if os.path.exists(each.root):
                folders.setdefault(each.runtime, []).append(Path(each.root))
    except AgentctlError as error:
        problems.warn(UNREAD_HISTORY, f"{error.message}; a second account's folder is not read")
    return folders


def awaits_apply(runtime: Runtime, home: Home) -> bool:
    """Whether learning was turned on in this home without it. An upgrade must not add it."""
    if home.runtime or not runtime.was_read_only:
        return False
    applied = _applied(home, Problems(home.agent))
    return bool(applied) and runtime.name not in applied


def shared_runtime_of(home: Home) -> Runtime | None:
    """The agent's runtime that may serve many people, if it has one."""
    shared = (it for it in RUNTIMES.values() if it.serves_many and home.runtime in (None, it.name))
    return next((it for it in shared if home.runtime or it.is_present(home)), None)


def sessions_of_others(home: Home, problems: Problems) -> set[str]:
    """Those that are not the owner's alone, and so teach nothing."""
    shared = shared_runtime_of(home)
    return shared.sessions.of_others(home, problems) if shared else set()


def writable_runtimes_of(home: Home) -> list[Runtime]:
    return [runtime for runtime in runtimes_of(home) if not runtime.is_read_only]


def used_runtimes_of(home: Home) -> list[Runtime]:
    """Of the writable ones, those that have a session; all of them, where none has.

    A folder alone says little: some runtimes make theirs when they are only asked their version.
    """
    runtimes = writable_runtimes_of(home)
    used = [it for it in runtimes if _has_a_session(it, home)] if len(runtimes) > 1 else []
    return used or runtimes


def _has_a_session(runtime: Runtime, home: Home) -> bool:
    """One that cannot be read just now counts."""
    problems = Problems(home.agent)
    found = (runtime.sessions.transcripts(it, problems) for it in folders_of(runtime, home))
    return any(next(each, None) for each in found) or bool(problems.errors)


def name_a_runtime(agent: str) -> str:
    """A hint. Pasted into a shell, `claude|pi` would start them."""
    return f"name one of {', '.join(RUNTIMES)} with `agentctl agents set {agent} runtime NAME`"
