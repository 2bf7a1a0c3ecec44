"""The instructions that pi loads, and whether it trusts the workspace's. It keeps no notes."""

import os
from collections.abc import Iterator

from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.runtimes.folders import real, workspace_and_parents
from agentctl.runtimes.knowledge import MemoryFile
from agentctl.runtimes.pi import root
from agentctl.runtimes.settings import read_settings

CONTEXT_NAMES = ("AGENTS.override.md", "AGENTS.md", "AGENTS.MD", "CLAUDE.md", "CLAUDE.MD")
_PROMPT_NAMES = ("SYSTEM.md", "APPEND_SYSTEM.md")


def memory(home: Home, problems: Problems) -> Iterator[MemoryFile]:
    choices = [
        [folder / name for name in CONTEXT_NAMES]
        for folder in (root(home), *workspace_and_parents(home))
    ]
    folders = [home.workspace / ".pi", root(home)] if is_trusted(home, problems) else [root(home)]
    choices += [[folder / name for folder in folders] for name in _PROMPT_NAMES]
    # pi takes the first file of each choice. What it would stumble over on the way is reported.
    for paths in choices:
        for path in paths:
            yield MemoryFile(path, "instructions")
            if os.path.isfile(path):
                break


def is_trusted(home: Home, problems: Problems) -> bool:
    """Whether pi would load the workspace's own skills and settings without asking."""
    decisions = read_settings(root(home) / "trust.json", problems)
    workspace = real(home.workspace)
    for folder in (workspace, *workspace.parents):
        if isinstance(decision := decisions.get(str(folder)), bool):
            return decision
    settings = read_settings(root(home) / "settings.json", problems)
    return settings.get("defaultProjectTrust") == "always"
