"""Skills as pi finds them: named by their front matter, which must be strict YAML."""

import os
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from agentctl.core.frontmatter import Document
from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.runtimes.folders import project_folders
from agentctl.runtimes.knowledge import SKILL_FILE, Skill, SkillLoader
from agentctl.runtimes.pi import root
from agentctl.runtimes.pi.skill_files import SkillSearch
from agentctl.runtimes.pi.trust import is_trusted
from agentctl.runtimes.settings import as_object, as_texts, read_settings

_OVERRIDES = ("!", "+", "-")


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
                loader.drop(path, "the `skills` setting leaves it out")
            elif not (document := loader.read(path)) or not _is_meant_as_skill(document):
                continue
            elif not trusted and source not in user:
                loader.drop(path, "the project is not trusted; start pi there to trust it")
            elif skill := _load(document, loader):
                yield skill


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
    return Skill(name, document) if loader.claim(name, document.path) else None


def _description_fault(document: Document) -> str | None:
    if document.strict.get("description", "").strip():
        return None
    if "description" in document.fields:
        return "it needs a `description:` in lower case whose value is text; try quotes"
    return "its front matter has no `description:`"
