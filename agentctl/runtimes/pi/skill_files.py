"""pi's search of one skills folder: to any depth, and under its ignore files."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from agentctl.core.files import MIB, read_text
from agentctl.core.problems import Problems
from agentctl.runtimes.folders import Walk
from agentctl.runtimes.knowledge import SKILL_FILE, SkillLoader

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

_IGNORE_FILES = (".gitignore", ".ignore", ".fdignore")
_IGNORED = "a .gitignore, .ignore or .fdignore in the skills folder names it"


class SkillSearch:
    def __init__(self, top: Path, loader: SkillLoader, problems: Problems) -> None:
        self._top = top
        self._loader = loader
        self._problems = problems
        self._walk = Walk(problems)
        self._rules: GitIgnoreSpec | None = None

    def files(self) -> Iterator[Path]:
        return self._search(self._top, 0)

    def _search(self, folder: Path, depth: int) -> Iterator[Path]:
        entries = self._walk.enter(folder, depth)
        for name in _IGNORE_FILES:
            if folder / name in entries:
                self._add_rules(folder / name)
        if (skill := folder / SKILL_FILE) in entries:
            if not self._is_ignored(skill):
                yield skill
                return
            self._loader.drop(skill, _IGNORED)
        self._loader.drop_misspelt([path for path in entries if not self._is_loose(path, depth)])
        for path in entries:
            if path == skill or path.name == "node_modules":
                continue
            hidden = path.name.startswith(".")
            if hidden or self._is_ignored(path):
                if os.path.lexists(path / SKILL_FILE):
                    cause = "its folder's name starts with a dot" if hidden else _IGNORED
                    self._loader.drop(path / SKILL_FILE, cause)
            elif self._is_loose(path, depth):
                yield path
            elif not self._loader.drop_broken_link(path):
                yield from self._search(path, depth + 1)

    def _is_loose(self, path: Path, depth: int) -> bool:
        """Any `x.md` can be a skill: at the top of pi's folders, and below the top of `.agents`."""
        shared = self._top.parts[-2:] == (".agents", "skills")
        return path.name.endswith(".md") and (depth > 0) == shared and not os.path.isdir(path)

    def _is_ignored(self, path: Path) -> bool:
        if self._rules is None:
            return False
        slash = "/" if os.path.isdir(path) else ""
        return self._rules.match_file(f"{path.relative_to(self._top)}{slash}".lower())

    def _add_rules(self, path: Path) -> None:
        """Unlike git, pi ignores letter case, and ties a rule to its folder by a prefix alone."""
        from pathspec import GitIgnoreSpec

        prefix = "".join(f"{part}/" for part in path.parent.relative_to(self._top).parts)
        patterns = list(self._rules.patterns) if self._rules else []
        with self._problems.reading(path):
            for line in read_text(path, MIB).split("\n"):
                if not line.strip() or line.lstrip().startswith("#"):
                    continue
                negation = "!" if line.startswith("!") else ""
                rule = negation + prefix + line.removeprefix("!").removeprefix("/")
                # A malformed rule matches nothing.
                with suppress(ValueError, re.error):
                    patterns += GitIgnoreSpec.from_lines([rule.lower()], backend="simple").patterns
        self._rules = GitIgnoreSpec(patterns, backend="simple")
