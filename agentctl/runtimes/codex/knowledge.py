"""Codex's skills, its instructions, and what its `memories` feature writes."""

import codecs
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from agentctl.core.errors import Unreadable
from agentctl.core.files import read_bytes, read_text
from agentctl.core.frontmatter import MAX_FILE_BYTES, MAX_FRONT_MATTER_CHARS, Document
from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.runtimes.codex import root
from agentctl.runtimes.codex.config import read_config
from agentctl.runtimes.folders import Walk, project_folders, real
from agentctl.runtimes.knowledge import MemoryFile, Skill, SkillLoader
from agentctl.runtimes.settings import Settings, as_object, as_text, as_texts

_INSTRUCTIONS = ("AGENTS.override.md", "AGENTS.md")
_SKILL_DEPTH = 6
_NAME_CHARS = 64
_LISTED_CHARS = 1024
_DISABLED = "`skills.config` disables it"


def skills(home: Home, problems: Problems) -> Iterator[Skill]:
    """Two with one name both load. Codex's own, in `skills/.system`, are left out."""
    loader, config = SkillLoader("codex", problems), read_config(home, problems)
    places = [folder / name for folder in _project(home) for name in (".codex", ".agents")]
    for place in [*places, root(home), home.path / ".agents"]:
        for document in loader.under(place / "skills", _SKILL_DEPTH):
            name = document.fields.get("name") or document.path.parent.name
            if _is_disabled(name, document.path, config, home):
                loader.drop(document.path, _DISABLED)
                continue
            with problems.reading(document.path):
                if fault := _fault(name, document):
                    loader.drop(document.path, fault)
                listing = "" if fault else _listing(name, document, place / "skills", config)
                yield Skill(name, document, listing=listing, is_read_whole=True)


def _listing(name: str, document: Document, top: Path, config: Settings) -> str:
    if _is_only_for_people(document.path.parent):
        return ""
    is_described = as_object(config.get("features")).get("omit_skill_descriptions") is False
    about = f"{document.fields['description'][:_LISTED_CHARS]} " if is_described else ""
    # Each folder of skills has a short name, such as this.
    return f"- {name}: {about}(file: r0/{document.path.relative_to(top)})\n"


def _is_only_for_people(folder: Path) -> bool:
    with suppress(OSError, Unreadable, ValueError, RecursionError):
        text = read_text(folder / "agents/openai.yaml", MAX_FRONT_MATTER_CHARS)
        from agentctl.runtimes.yaml_settings import load_yaml

        policy = as_object(as_object(load_yaml(text)).get("policy"))
        return policy.get("allow_implicit_invocation") is False
    return False


def why_dropped(home: Home, skill: Path, problems: Problems) -> str | None:
    config = read_config(home, problems)
    return _DISABLED if _is_disabled(skill.parent.name, skill, config, home) else None


def _fault(name: str, document: Document) -> str | None:
    # Codex fixes the commonest fault, a colon in an unquoted value.
    if document.fault and not any(": " in value for value in document.fields.values()):
        return document.fault
    if not document.fields.get("description"):
        return "its front matter has no `description:`"
    if len(name) > _NAME_CHARS:
        return f"its name is longer than {_NAME_CHARS} characters"
    if read_bytes(document.path, MAX_FILE_BYTES).startswith(codecs.BOM_UTF8):
        return "it starts with a byte-order mark; save it as UTF-8 without one"
    return None


def _is_disabled(name: str, path: Path, config: Settings, home: Home) -> bool:
    entries = as_object(config.get("skills")).get("config")
    is_disabled = False
    for entry in map(as_object, entries if isinstance(entries, list) else ()):
        named = as_text(entry.get("path"))
        if entry.get("name") == name or (named and real(home.expand(named)) == real(path)):
            is_disabled = entry.get("enabled") is False
    return is_disabled


def memory(home: Home, problems: Problems) -> Iterator[MemoryFile]:
    yield MemoryFile(user_instructions(home, problems), "instructions")
    others = as_texts(read_config(home, problems).get("project_doc_fallback_filenames"))
    for folder in _project(home):
        paths = (folder / name for name in (*_INSTRUCTIONS, *others))
        if path := next(filter(os.path.isfile, paths), None):
            yield MemoryFile(path, "instructions")
    notes, walk = root(home) / "memories", Walk(problems)
    for path in [*walk.enter(notes), *walk.enter(notes / "rollout_summaries")]:
        if path.suffix == ".md":
            yield MemoryFile(path, "index" if path.name == "MEMORY.md" else None)


def user_instructions(home: Home, problems: Problems) -> Path:
    """The override, unless it is blank."""
    override, usual = (root(home) / name for name in _INSTRUCTIONS)
    with problems.reading(override):
        if read_bytes(override, MAX_FILE_BYTES).strip():
            return override
    return usual


def _project(home: Home) -> list[Path]:
    """Outside a repository, Codex looks at no parent."""
    folders = project_folders(home)
    return folders if folders and os.path.lexists(folders[-1] / ".git") else folders[:1]
