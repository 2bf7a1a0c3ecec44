"""Where Claude Code keeps its instructions and its own notes."""

import os
from collections.abc import Iterator
from pathlib import Path

from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.runtimes.claude import root
from agentctl.runtimes.claude.scopes import settings_scopes
from agentctl.runtimes.folders import Walk, real, workspace_and_parents
from agentctl.runtimes.knowledge import MemoryFile
from agentctl.runtimes.settings import as_text

_OWN_NAMES = ("CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md")
_FALLBACK_NAMES = ("AGENTS.md", ".claude/AGENTS.md")


def memory(home: Home, problems: Problems) -> Iterator[MemoryFile]:
    for path in _instructions(home, Walk(problems)):
        yield MemoryFile(path, "instructions")
    walk = Walk(problems)
    for folder in memory_folders(home, problems):
        for path in walk.files(folder):
            # Editors and macOS leave hidden companions beside a file.
            if path.suffix.lower() == ".md" and not path.name.startswith("."):
                yield MemoryFile(path, "index" if path.name == "MEMORY.md" else None)


def _instructions(home: Home, walk: Walk) -> Iterator[Path]:
    users = root(home) / "CLAUDE.md"
    folders = workspace_and_parents(home)
    own = [folder / name for folder in folders for name in _OWN_NAMES]
    yield users
    yield from own
    if not any(os.path.exists(path) and real(path) != real(users) for path in own):
        yield from (folder / name for folder in folders for name in _FALLBACK_NAMES)
    for rules in (root(home) / "rules", *(folder / ".claude/rules" for folder in folders)):
        yield from (path for path in walk.files(rules) if path.name.endswith(".md"))


def memory_folders(home: Home, problems: Problems) -> Iterator[Path]:
    for project in Walk(problems).enter(root(home) / "projects"):
        yield project / "memory"
    # A folder that this workspace overrides still holds the notes of the other projects.
    for scope in settings_scopes(home, problems):
        moved = as_text(scope.get("autoMemoryDirectory"))
        if moved.startswith(("/", "~/")):
            yield home.expand(moved)
