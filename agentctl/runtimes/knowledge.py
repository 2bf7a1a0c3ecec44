"""What a runtime knows beyond its sessions: its skills and its memory."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

from agentctl.core.frontmatter import Document, read_document
from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.runtimes.folders import Walk

SKILL_FILE = "SKILL.md"
# `apply` gives it to each runtime, so one that loads another's folder finds it twice.
SHIPPED_SKILL = "agentctl-dream"

# What file managers, editors, interpreters and an interrupted write leave behind.
_LITTER = (
    r"(?i)\.DS_Store|\._.*|Icon\r|__MACOSX|Thumbs\.db|desktop\.ini|\.directory|.*:Zone\.Identifier"
    r"|__pycache__|.*\.pyc|\.(mypy|pytest|ruff)_cache|\.ipynb_checkpoints|\.nfs[\da-f]+"
    r"|.*~|\..*\.sw[a-p]|#.*#|\.#.*|\.SKILL\.md\..*\.tmp"
)


class Curated(NamedTuple):
    """The standing of a skill that the runtime ages itself, and that agentctl so leaves alone."""

    state: Literal["active", "stale", "archived"]
    pinned: bool
    is_agents: bool = True


class Skill(NamedTuple):
    # The name that the runtime lists it by.
    name: str
    document: Document
    curated: Curated | None = None
    # By the runtime's own count, which may know of uses that no transcript shows.
    uses: int = 0
    last_used: str = ""
    # What every session's prompt says of it. Empty if the model is not told of it.
    listing: str = ""
    # Whether a use gives the model the front matter too.
    is_read_whole: bool = False


class MemoryFile(NamedTuple):
    path: Path
    # None where the file's front matter gives the type.
    type: Literal["instructions", "index", "user"] | None


class Knowledge(Protocol):
    def skills(self, home: Home, problems: Problems) -> Iterator[Skill]:
        """Those that the runtime finds or has archived. Each that it would drop is warned of."""

    def memory(self, home: Home, problems: Problems) -> Iterator[MemoryFile]:
        """The files that it loads or can recall. Some may not exist, and some may repeat."""


class SkillLoader:
    """The rules that runtimes share: a file loads once, and a name goes to its first claimant."""

    def __init__(self, runtime: str, problems: Problems) -> None:
        self._runtime = runtime
        self._problems = problems
        self._files: set[str] = set()
        self._names: dict[str, Path] = {}

    def read(self, path: Path) -> Document | None:
        """None for a file that cannot be read, or that another link has already led to."""
        self._problems.check_deadline()
        real = os.path.realpath(path)
        if real in self._files or self.drop_broken_link(path):
            return None
        self._files.add(real)
        with self._problems.reading(path):
            return read_document(path)
        return None

    def under(self, top: Path, most_depth: int) -> Iterator[Document]:
        """Each SKILL.md within so many folders of `top`, but for those in hidden folders."""
        walk, folders = Walk(self._problems), [(top, 0)]
        while folders:
            folder, depth = folders.pop()
            entries = [path for path in walk.enter(folder) if not path.name.startswith(".")]
            self.drop_misspelt(entries)
            if folder / SKILL_FILE in entries and (document := self.read(folder / SKILL_FILE)):
                yield document
            if depth < most_depth:
                inner = (path for path in entries if not self.drop_broken_link(path))
                folders += reversed([(path, depth + 1) for path in inner])

    def claim(self, name: str, path: Path) -> bool:
        first = self._names.setdefault(name, path)
        if first != path and name != SHIPPED_SKILL:
            self.drop(path, f"{first} has the same name and comes first")
        return first == path

    def drop(self, path: Path, cause: str) -> None:
        self._problems.warn("skill_dropped", f"{self._runtime} does not load {path}: {cause}")

    def drop_broken_link(self, path: Path) -> bool:
        try:
            path.stat()
        except PermissionError:
            return False
        except OSError:
            if os.path.islink(path):
                self.drop(path, "it is a link that leads to no file")
                return True
        return False

    def drop_misspelt(self, entries: list[Path]) -> None:
        for path in entries:
            if path.name != SKILL_FILE and path.name.lower() == SKILL_FILE.lower():
                self.drop(path, f"its name must be {SKILL_FILE}, in just that letter case")


def is_only_for_people(document: Document) -> bool:
    return document.fields.get("disable-model-invocation", "").lower() == "true"


def tagged_listing(name: str, document: Document, location: object) -> str:
    """The form that several runtimes share, less its indentation."""
    description = document.fields.get("description", "")
    return (
        f"<skill>\n<name>{name}</name>\n<description>{description}</description>\n"
        f"<location>{location}</location>\n</skill>\n"
    )


def has_added_files(skill_file: Path) -> bool:
    """A learned skill is its SKILL.md alone, so any other file in its folder is a person's."""
    folders = [str(skill_file.parent)] if skill_file.name == SKILL_FILE else []
    while folders:
        try:
            with os.scandir(folders.pop()) as entries:
                for entry in entries:
                    if entry.path == str(skill_file) or re.fullmatch(_LITTER, entry.name):
                        continue
                    if not entry.is_dir(follow_symlinks=False):
                        return True
                    folders.append(entry.path)
        except OSError:
            # What cannot be seen may be theirs.
            return True
    return False


def plain_skills(runtime: str, folders: Iterable[Path], problems: Problems) -> Iterator[Skill]:
    """Each `NAME/SKILL.md`, for a runtime whose finer rules are not known."""
    loader = SkillLoader(runtime, problems)
    for folder in folders:
        for document in loader.under(folder, 1):
            name = document.fields.get("name") or document.path.parent.name
            listing = tagged_listing(name, document, document.path)
            yield Skill(name, document, listing=listing, is_read_whole=True)
