"""Copilot's skills and instructions."""

from collections.abc import Iterator
from pathlib import Path

from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.runtimes.copilot import root
from agentctl.runtimes.copilot.config import user_settings
from agentctl.runtimes.folders import Walk, project_folders
from agentctl.runtimes.knowledge import (
    MemoryFile,
    Skill,
    SkillLoader,
    is_only_for_people,
    tagged_listing,
)
from agentctl.runtimes.settings import as_texts

INSTRUCTIONS = "copilot-instructions.md"
DISABLED = "it is in `disabledSkills`"

_SKILL_DEPTH = 6
_IN_EACH_FOLDER = (
    ".github/copilot-instructions.md",
    "AGENTS.md",
    "CLAUDE.md",
    ".claude/CLAUDE.md",
    "GEMINI.md",
)


def skills(home: Home, problems: Problems) -> Iterator[Skill]:
    """It reads a project's `.claude`, but not the home's."""
    settings = user_settings(home, problems)
    owners = [
        it / name for it in project_folders(home) for name in (".github", ".agents", ".claude")
    ]
    folders = [folder / "skills" for folder in (*owners, root(home), home.path / ".agents")]
    folders += _named(home, "COPILOT_SKILLS_DIRS")
    folders += (home.workspace / it for it in as_texts(settings.get("skillDirectories")))
    loader, disabled = SkillLoader("copilot", problems), as_texts(settings.get("disabledSkills"))
    for folder in folders:
        for document in loader.under(folder, _SKILL_DEPTH):
            name = document.fields.get("name") or document.path.parent.name
            if name in disabled:
                loader.drop(document.path, DISABLED)
            elif loader.claim(name, document.path):
                is_listed = not is_only_for_people(document)
                # Its location is one word, such as this.
                listing = tagged_listing(name, document, "user") if is_listed else ""
                yield Skill(name, document, listing=listing)


def memory(home: Home, problems: Problems) -> Iterator[MemoryFile]:
    walk, projects = Walk(problems), project_folders(home)
    paths = [root(home) / INSTRUCTIONS]
    paths += (folder / name for folder in projects for name in _IN_EACH_FOLDER)
    # Of the folders between the workspace and the repository's root, it reads only single files.
    ends = projects[:1] + projects[1:][-1:]
    folders = [root(home) / "instructions", *(it / ".github/instructions" for it in ends)]
    for folder in folders + _named(home, "COPILOT_CUSTOM_INSTRUCTIONS_DIRS"):
        paths += (path for path in walk.files(folder) if path.name.endswith(".instructions.md"))
    for folder in ends:
        paths += (path for path in walk.files(folder / ".claude/rules") if path.suffix == ".md")
    return (MemoryFile(path, "instructions") for path in paths)


def _named(home: Home, variable: str) -> list[Path]:
    names = map(str.strip, home.env.get(variable, "").split(","))
    return [home.workspace / name for name in names if name]
