"""Gemini's skills, instructions and notes."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from agentctl.core.home import Home
from agentctl.core.problems import UNKNOWN_FORMAT, Problems
from agentctl.runtimes.folders import Walk, project_folders
from agentctl.runtimes.gemini import FOLDER, HOME_VARIABLE, root
from agentctl.runtimes.gemini.projects import project_stores
from agentctl.runtimes.knowledge import MemoryFile, Skill, SkillLoader, tagged_listing
from agentctl.runtimes.settings import Settings, as_object, as_texts, read_settings


def skills(home: Home, problems: Problems) -> Iterator[Skill]:
    """It looks in the folder where it starts, and not in those above."""
    mine, projects = _sections(home, "skills", problems)
    disabled = {name.lower() for it in (mine, projects) for name in as_texts(it.get("disabled"))}
    shared = home.moved(HOME_VARIABLE, "") / ".agents"
    loader = SkillLoader("gemini", problems)
    for folder in (home.workspace / ".agents", home.workspace / FOLDER, shared, root(home)):
        for document in loader.under(folder / "skills", 1):
            name = re.sub(r'[:\\/<>*?"|]', "-", document.fields.get("name", ""))
            if not name or "description" not in document.fields:
                loader.drop(document.path, "its front matter needs a name and a description")
            elif (mine | projects).get("enabled") is False:
                loader.drop(document.path, "`skills.enabled` is false")
            elif name.lower() in disabled:
                loader.drop(document.path, "it is in `skills.disabled`")
            elif loader.claim(name, document.path):
                yield Skill(name, document, listing=tagged_listing(name, document, document.path))


def memory(home: Home, problems: Problems) -> Iterator[MemoryFile]:
    mine, projects = _sections(home, "context", problems)
    names = [*map(str.strip, as_texts((mine | projects).get("fileName"))), "GEMINI.md"]
    # Whoever wrote a cloned project could name `oauth_creds.json`, or any other file.
    own = list(map(str.strip, as_texts(mine.get("fileName"))))
    for name in [it for it in names if it and it not in own and not _is_markdown_within(it)]:
        names.remove(name)
        said = f"not read: {name!r}, which {home.workspace / FOLDER}/settings.json names"
        problems.warn(UNKNOWN_FORMAT, f"{said}; a project may name only a `.md` file inside it")
    folders = project_folders(home)
    if not (folders and os.path.lexists(folders[-1] / ".git")):
        folders = [home.workspace]
    for folder in (root(home), *folders):
        yield from (MemoryFile(folder / name, "instructions") for name in names if name)
    walk = Walk(problems)
    for store in sorted(project_stores(home, problems)):
        for path in walk.enter(Path(store, "memory")):
            if path.suffix == ".md":
                yield MemoryFile(path, "index" if path.name == "MEMORY.md" else None)


def _is_markdown_within(name: str) -> bool:
    return name.lower().endswith(".md") and not name.startswith("/") and ".." not in name.split("/")


def _sections(home: Home, name: str, problems: Problems) -> list[Settings]:
    """The user's, then the project's."""
    paths = (folder / "settings.json" for folder in (root(home), home.workspace / FOLDER))
    return [as_object(read_settings(it, problems, has_comments=True).get(name)) for it in paths]
