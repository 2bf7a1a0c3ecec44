"""The instructions that pi loads. It keeps no notes of its own."""

import os
from collections.abc import Iterator

from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.runtimes.folders import workspace_and_parents
from agentctl.runtimes.knowledge import MemoryFile
from agentctl.runtimes.pi import root
from agentctl.runtimes.pi.trust import is_trusted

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
