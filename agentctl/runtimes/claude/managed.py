"""The settings that a machine's administrator gives Claude Code, which outrank a user's."""

import sys
from pathlib import Path
from typing import Any, NamedTuple

from agentctl.core.files import list_folder
from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.runtimes.claude import root
from agentctl.runtimes.settings import Settings, as_object, read_settings


class Given(NamedTuple):
    value: Any
    path: Path


def managed_folder() -> Path:
    is_mac = sys.platform == "darwin"
    return Path("/Library/Application Support/ClaudeCode" if is_mac else "/etc/claude-code")


def managed_files(problems: Problems) -> dict[Path, Settings]:
    """The later ones win."""
    folder = managed_folder()
    found = (Path(it.path) for it in list_folder(folder / "managed-settings.d", problems))
    drop_ins = sorted(it for it in found if it.suffix == ".json" and not it.name.startswith("."))
    paths = folder / "managed-settings.json", *drop_ins
    return {path: read_settings(path, problems) for path in paths}


def managed(key: str, problems: Problems) -> list[Given]:
    """By each file that has it. The last wins, but lists and objects are joined."""
    return [Given(it[key], path) for path, it in managed_files(problems).items() if key in it]


def in_force(home: Home, key: str, problems: Problems) -> list[Given]:
    """The managed values, or else the user's."""
    if given := managed(key, problems):
        return given
    own = read_settings(path := root(home) / "settings.json", problems)
    return [Given(own[key], path)] if key in own else []


def variables_in_force(home: Home, problems: Problems) -> Settings:
    """The `env` of a settings file wins over the process's."""
    scopes = (
        read_settings(root(home) / "settings.json", problems),
        *managed_files(problems).values(),
    )
    return {**home.env, **{n: v for it in scopes for n, v in as_object(it.get("env")).items()}}
