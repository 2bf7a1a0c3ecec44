"""Skills as pi finds them: at any depth, under its ignore files, and named by strict YAML."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from agentctl.core.files import MIB, read_text
from agentctl.core.frontmatter import Document
from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.runtimes.folders import Walk, project_folders
from agentctl.runtimes.knowledge import (
    SKILL_FILE,
    Skill,
    SkillLoader,
    is_only_for_people,
    tagged_listing,
)
from agentctl.runtimes.pi import root
from agentctl.runtimes.pi.memory import is_trusted
from agentctl.runtimes.pi.memory import memory as memory
from agentctl.runtimes.settings import as_object, as_texts, read_settings

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

_OVERRIDES = ("!", "+", "-")
_IGNORE_FILES = (".gitignore", ".ignore", ".fdignore")
_LEFT_OUT = "the `skills` setting leaves it out"
_IGNORED = "a .gitignore, .ignore or .fdignore in the skills folder names it"


class _Source(NamedTuple):
    path: Path
    # The filters of the `skills` setting, and the folder that they are relative to.
    filters: list[str]
    base: Path


def skills(home: Home, problems: Problems) -> Iterator[Skill]:
    loader = SkillLoader("pi", problems)
    project = list(_sources(home, home.workspace / ".pi", project_folders(home), problems))
    user = list(_sources(home, root(home), [home.path], problems))
    trusted = is_trusted(home, problems)
    met: set[Path] = set()
    for source in project + user if trusted else user + project:
        for path in _files(source.path, loader, problems):
            if path in met:
                continue
            met.add(path)
            if not _is_enabled(path, source):
                loader.drop(path, _LEFT_OUT)
            elif not (document := loader.read(path)) or not _is_meant_as_skill(document):
                continue
            elif not trusted and source not in user:
                loader.drop(path, "the project is not trusted; start pi there to trust it")
            elif skill := _load(document, loader):
                yield skill


def why_dropped(home: Home, skill: Path, problems: Problems) -> str | None:
    """Of a skill that is yet to be written in the user's own folder."""
    *_, own = _sources(home, root(home), [], problems)
    if not _is_enabled(skill, own):
        return _LEFT_OUT
    search = SkillSearch(own.path, SkillLoader("pi", problems), problems)
    return _IGNORED if search.would_ignore(skill) else None


def _sources(home: Home, base: Path, sharing: list[Path], problems: Problems) -> Iterator[_Source]:
    """The places of one scope, in the order in which they win a name."""
    setting = read_settings(base / "settings.json", problems).get("skills")
    entries = as_texts(as_object(setting).get("customDirectories", setting))
    filters = [it for it in entries if it.startswith(_OVERRIDES) or "*" in it or "?" in it]
    overrides = [it for it in filters if it.startswith(_OVERRIDES)]
    for entry in entries:
        if entry not in filters:
            given = entry.strip()
            path = home.expand(given) if given.startswith("~") else base / given
            yield _Source(Path(os.path.normpath(path)), filters, base)
    for folder in (base, *(folder / ".agents" for folder in sharing)):
        yield _Source(folder / "skills", overrides, folder)


def _files(path: Path, loader: SkillLoader, problems: Problems) -> Iterator[Path]:
    if path.name.endswith(".md") and not os.path.isdir(path):
        yield path
    else:
        yield from SkillSearch(path, loader, problems).files()


def _is_enabled(path: Path, source: _Source) -> bool:
    """`-path` beats `+path`, which beats `!glob`, which beats `glob`."""
    targets = [path, path.parent] if path.name == SKILL_FILE else [path]
    paths = [text for it in targets for text in (str(it), os.path.relpath(it, source.base))]
    for sign in "-+":
        if any(it[0] == sign and it[1:].removeprefix("./") in paths for it in source.filters):
            return sign == "+"
    names = [*paths, *(target.name for target in targets)]
    if any(_matches(names, it[1:]) for it in source.filters if it[0] == "!"):
        return False
    wanted = [it for it in source.filters if not it.startswith(_OVERRIDES)]
    return not wanted or any(_matches(names, glob) for glob in wanted)


def _matches(names: list[str], glob: str) -> bool:
    """Only `**` crosses a slash."""
    return any(
        fnmatchcase(name, glob) and ("**" in glob or name.count("/") == glob.count("/"))
        for name in names
    )


def _is_meant_as_skill(document: Document) -> bool:
    """A loose file with no description is a README or a note."""
    return document.path.name == SKILL_FILE or "description" in document.fields


def _load(document: Document, loader: SkillLoader) -> Skill | None:
    """A skill with faulty front matter is listed all the same, but takes no other's name."""
    folder = document.path.parent.name
    if fault := document.fault or _description_fault(document):
        loader.drop(document.path, fault)
        return Skill(document.fields.get("name", folder), document)
    name = document.strict.get("name") or folder
    if not loader.claim(name, document.path):
        return None
    listing = "" if is_only_for_people(document) else tagged_listing(name, document, document.path)
    return Skill(name, document, listing=listing, is_read_whole=True)


def _description_fault(document: Document) -> str | None:
    if document.strict.get("description", "").strip():
        return None
    if "description" in document.fields:
        return "it needs a `description:` in lower case whose value is text; try quotes"
    return "its front matter has no `description:`"


class SkillSearch:
    def __init__(self, top: Path, loader: SkillLoader, problems: Problems) -> None:
        self._top = top
        self._loader = loader
        self._problems = problems
        self._walk = Walk(problems)
        self._rules: GitIgnoreSpec | None = None

    def files(self) -> Iterator[Path]:
        return self._search(self._top, 0)

    def would_ignore(self, skill: Path) -> bool:
        for name in _IGNORE_FILES:
            self._add_rules(self._top / name)
        return self._is_ignored(skill)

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
