"""Skills as Claude Code finds them: one folder each, named for the folder, whatever it holds."""

import os
from collections.abc import Iterator
from pathlib import Path

from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.runtimes.claude import root
from agentctl.runtimes.claude.plugins import enabled_plugins
from agentctl.runtimes.claude.scopes import merged, settings_scopes
from agentctl.runtimes.folders import Walk, project_folders
from agentctl.runtimes.knowledge import SKILL_FILE, Skill, SkillLoader


def skills(home: Home, problems: Problems) -> Iterator[Skill]:
    loader = SkillLoader("claude", problems)
    scopes = settings_scopes(home, problems)
    overrides = merged(scopes, "skillOverrides")
    projects = (folder / ".claude/skills" for folder in project_folders(home))
    for folder in (root(home) / "skills", *projects):
        for path in _skill_files(folder, loader, problems):
            name = path.parent.name
            if overrides.get(name) == "off":
                loader.drop(path, "the `skillOverrides` setting turns it off")
            elif (document := loader.read(path)) and loader.claim(name, path):
                yield Skill(name, document)

    for plugin in enabled_plugins(home, merged(scopes, "enabledPlugins"), problems):
        for folder in plugin.skill_folders:
            alone = os.path.lexists(folder / SKILL_FILE)
            for path in [folder / SKILL_FILE] if alone else _skill_files(folder, loader, problems):
                if document := loader.read(path):
                    # A plugin that is one skill may sit in a folder named for its version.
                    given = document.fields.get("name") if alone else None
                    name = f"{plugin.name}:{given or path.parent.name}"
                    if loader.claim(name, path):
                        yield Skill(name, document)


def _skill_files(folder: Path, loader: SkillLoader, problems: Problems) -> Iterator[Path]:
    walk = Walk(problems)
    for child in walk.enter(folder):
        if os.path.lexists(child / SKILL_FILE):
            yield child / SKILL_FILE
        elif os.path.isfile(child):
            if child.suffix == ".md" and child.name.lower() != "readme.md":
                loader.drop(child, f"a skill must be a folder that holds a {SKILL_FILE}")
        elif not loader.drop_broken_link(child):
            _warn_of_misplaced(walk.enter(child), loader)


def _warn_of_misplaced(entries: list[Path], loader: SkillLoader) -> None:
    loader.drop_misspelt(entries)
    for entry in entries:
        # A hidden folder, such as `.archive`, is how skills are put away on purpose.
        if not entry.parent.name.startswith(".") and os.path.lexists(entry / SKILL_FILE):
            loader.drop(entry / SKILL_FILE, "its folder must be directly under the skills folder")
