"""Hermes's skills, with what its own curator records of them, and its memory."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from agentctl.core.frontmatter import Document
from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.core.times import recorded_time
from agentctl.runtimes.folders import Walk, project_folders, real
from agentctl.runtimes.hermes import SKILL_DIR_VARIABLE, root
from agentctl.runtimes.hermes.config import read_config
from agentctl.runtimes.knowledge import SKILL_FILE, Curated, MemoryFile, Skill, SkillLoader
from agentctl.runtimes.settings import Settings, as_object, as_texts, read_settings

_SKIPPED = {".git", ".github", ".hub", ".archive", ".curator_backups", ".venv", "venv"}
_SKIPPED |= {"node_modules", "site-packages", "__pycache__"}
_INSIDE_A_SKILL = {"references", "templates", "assets", "scripts"}
INDEX_CHARS = 60

_PROJECT_FILES = ("AGENTS.md", "agents.md", "CLAUDE.md", "claude.md", ".cursorrules")
_DISABLED = "`skills.disabled` in config.yaml names it"
_UNLISTED = f"{SKILL_DIR_VARIABLE} names it; add it to `skills.external_dirs` in config.yaml"


def skills(home: Home, problems: Problems) -> Iterator[Skill]:
    own, loader, walk = root(home) / "skills", SkillLoader("hermes", problems), Walk(problems)
    config = as_object(read_config(root(home), problems).get("skills"))
    usage = read_settings(own / ".usage.json", problems)
    folders = _loaded_folders(home, config)
    if named := home.env.get(SKILL_DIR_VARIABLE):
        if not _is_within(home.expand(named), folders):
            loader.drop(home.expand(named), _UNLISTED)
        folders.append(home.expand(named))
    for folder in folders:
        for path in _files(folder, walk, loader):
            if not (document := loader.read(path)):
                continue
            name = document.fields.get("name") or path.parent.name
            if name in as_texts(config.get("disabled")):
                loader.drop(path, _DISABLED)
            elif loader.claim(name, path):
                record = as_object(usage.get(name))
                count, last = record.get("use_count"), recorded_time(record.get("last_used_at"))
                curated = _curated(record) if folder == own else None
                uses, listing = count if type(count) is int else 0, _listing(name, document)
                yield Skill(name, document, curated, uses, last or "", listing, is_read_whole=True)
    for path in _files(own / ".archive", walk, loader):
        if document := loader.read(path):
            name = document.fields.get("name") or path.parent.name
            curated = _curated(as_object(usage.get(name)))
            yield Skill(name, document, Curated("archived", False, bool(curated)))


def _listing(name: str, document: Document) -> str:
    about = document.fields.get("description", "").strip()
    cut = about if len(about) <= INDEX_CHARS else f"{about[: INDEX_CHARS - 3]}..."
    return f"- {name}: {cut}\n"


def why_dropped(home: Home, skill: Path, problems: Problems) -> str | None:
    config = as_object(read_config(root(home), problems).get("skills"))
    if not _is_within(skill, _loaded_folders(home, config)):
        return _UNLISTED
    return _DISABLED if skill.parent.name in as_texts(config.get("disabled")) else None


def _loaded_folders(home: Home, config: Settings) -> list[Path]:
    external = (_external(home, it) for it in as_texts(config.get("external_dirs")))
    return [root(home) / "skills", *external]


def _is_within(path: Path, folders: list[Path]) -> bool:
    return any(real(path).is_relative_to(real(it)) for it in folders)


def _external(home: Home, entry: str) -> Path:
    entry = re.sub(r"\$\{?(\w+)\}?", lambda it: home.env.get(it[1], it[0]), entry.strip())
    return home.expand(entry) if entry.startswith("~") else root(home) / entry


def _files(folder: Path, walk: Walk, loader: SkillLoader, depth: int = 0) -> Iterator[Path]:
    entries = walk.enter(folder, depth)
    loader.drop_misspelt(entries)
    if is_skill := folder / SKILL_FILE in entries:
        yield folder / SKILL_FILE
    for path in entries:
        if path.name not in _SKIPPED and not (is_skill and path.name in _INSIDE_A_SKILL):
            yield from _files(path, walk, loader, depth + 1)


def _curated(record: Settings) -> Curated | None:
    """Hermes keeps a record of any skill that is used, but ages only those that it made."""
    if record.get("created_by") != "agent" and record.get("agent_created") is not True:
        return None
    is_stale = record.get("state") == "stale"
    return Curated("stale" if is_stale else "active", record.get("pinned") is True)


def memory(home: Home, problems: Problems) -> Iterator[MemoryFile]:
    yield MemoryFile(root(home) / "memories/MEMORY.md", "index")
    yield MemoryFile(root(home) / "memories/USER.md", "user")
    yield MemoryFile(root(home) / "SOUL.md", "instructions")
    # Only the first of a project's files is loaded.
    folders = project_folders(home) or [home.workspace]
    paths = [folder / name for folder in folders for name in (".hermes.md", "HERMES.md")]
    paths += [home.workspace / name for name in _PROJECT_FILES]
    if first := next(filter(os.path.isfile, paths), None):
        yield MemoryFile(first, "instructions")
