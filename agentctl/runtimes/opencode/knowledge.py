"""opencode's skills and instructions, Claude Code's among them. It keeps no notes of its own."""

import os
from collections.abc import Iterator
from pathlib import Path

from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.runtimes.folders import Walk, project_folders
from agentctl.runtimes.knowledge import SKILL_FILE, MemoryFile, Skill, SkillLoader, tagged_listing
from agentctl.runtimes.opencode import root, usual_root

_SHARED = [".agents", ".claude"]


def skills(home: Home, problems: Problems) -> Iterator[Skill]:
    loader, walk = SkillLoader("opencode", problems), Walk(problems)
    for folder in _skill_folders(home):
        paths = list(walk.files(folder))
        loader.drop_misspelt(paths)
        for path in paths:
            if path.name != SKILL_FILE or not (document := loader.read(path)):
                continue
            if not (name := document.fields.get("name")):
                loader.drop(path, "its front matter has no `name:`")
            elif loader.claim(name, path):
                yield Skill(name, document, listing=tagged_listing(name, document, path))


def _skill_folders(home: Home) -> list[Path]:
    """In the order in which they win a name."""
    projects = project_folders(home)
    own = [
        *(folder / ".opencode" for folder in [*projects, home.path]),
        root(home),
        usual_root(home),
    ]
    shared = [".agents"] if _is_off(home, "CLAUDE_CODE", "CLAUDE_CODE_SKILLS") else _SHARED
    places = [] if _is_off(home, "EXTERNAL_SKILLS") else [*projects, home.path]
    return [
        *(folder / name for folder in own for name in ("skills", "skill")),
        *(folder / name / "skills" for folder in places for name in shared),
    ]


def memory(home: Home, problems: Problems) -> Iterator[MemoryFile]:
    if path := user_instructions(home):
        yield MemoryFile(path, "instructions")
    for name in ("AGENTS.md", *(["CLAUDE.md"] if _reads_claude(home) else []), "CONTEXT.md"):
        paths = [folder / name for folder in project_folders(home)]
        if found := list(filter(os.path.lexists, paths)):
            yield from (MemoryFile(path, "instructions") for path in found)
            return


def user_instructions(home: Home) -> Path | None:
    """Only the first that there is gets loaded."""
    paths = [root(home) / "AGENTS.md"]
    paths += [home.path / ".claude/CLAUDE.md"] if _reads_claude(home) else []
    return next(filter(os.path.lexists, paths), None)


def _reads_claude(home: Home) -> bool:
    return not _is_off(home, "CLAUDE_CODE", "CLAUDE_CODE_PROMPT")


def _is_off(home: Home, *features: str) -> bool:
    values = (home.env.get(f"OPENCODE_DISABLE_{feature}", "") for feature in features)
    return any(value.lower() in ("1", "true") for value in values)
