"""Claude Code's skills, in plugins too, each named for its folder; its instructions and notes."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from agentctl.core.frontmatter import Document
from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.runtimes.claude import root
from agentctl.runtimes.folders import Walk, project_folders, real, workspace_and_parents
from agentctl.runtimes.knowledge import (
    SKILL_FILE,
    MemoryFile,
    Skill,
    SkillLoader,
    is_only_for_people,
)
from agentctl.runtimes.settings import Settings, as_object, as_text, as_texts, read_settings

# Where a memory goes that is for every project.
LEARNED_RULES = "rules/agentctl"
TURNED_OFF = "the `skillOverrides` setting turns it off"

_LISTED_CHARS = 1536
_OWN_NAMES = ("CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md")
_FALLBACK_NAMES = ("AGENTS.md", ".claude/AGENTS.md")


def skills(home: Home, problems: Problems) -> Iterator[Skill]:
    loader = SkillLoader("claude", problems)
    scopes = settings_scopes(home, problems)
    overrides = merged(scopes, "skillOverrides")
    projects = (folder / ".claude/skills" for folder in project_folders(home))
    for folder in (root(home) / "skills", *projects):
        for path in _skill_files(folder, loader, problems):
            name = path.parent.name
            if overrides.get(name) == "off":
                loader.drop(path, TURNED_OFF)
            elif (document := loader.read(path)) and loader.claim(name, path):
                yield Skill(name, document, listing=_listing(name, document, overrides.get(name)))

    for plugin in enabled_plugins(home, merged(scopes, "enabledPlugins"), problems):
        for folder in plugin.skill_folders:
            alone = os.path.lexists(folder / SKILL_FILE)
            for path in [folder / SKILL_FILE] if alone else _skill_files(folder, loader, problems):
                if document := loader.read(path):
                    # A plugin that is one skill may sit in a folder named for its version.
                    given = document.fields.get("name") if alone else None
                    name = f"{plugin.name}:{given or path.parent.name}"
                    if loader.claim(name, path):
                        yield Skill(name, document, listing=_listing(name, document))


def _listing(name: str, document: Document, override: object = None) -> str:
    if override == "user-invocable-only" or is_only_for_people(document):
        return ""
    if override == "name-only":
        return f"- {name}\n"
    about = document.fields.get("description") or document.body.partition("\n")[0].lstrip("# ")
    about = " - ".join(filter(None, (about, document.fields.get("when_to_use"))))
    return f"- {name}: {about[:_LISTED_CHARS]}\n"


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


class Plugin(NamedTuple):
    name: str
    # Each is one skill, or a folder of them.
    skill_folders: list[Path]


def enabled_plugins(home: Home, enabled: Settings, problems: Problems) -> Iterator[Plugin]:
    store = root(home) / "plugins"
    installed = as_object(read_settings(store / "installed_plugins.json", problems).get("plugins"))
    markets = read_settings(store / "known_marketplaces.json", problems) if installed else {}
    for plugin_id, installs in installed.items():
        if not enabled.get(plugin_id):
            continue
        name, _, market = plugin_id.partition("@")
        install = _install_for(home, installs)
        entry = as_object(install.get("entryDeclarations"))
        location = _in_place(as_object(markets.get(market)), entry)
        if location := location or as_text(install.get("installPath")):
            yield _plugin(name, store / location, entry, problems)


def _install_for(home: Home, installs: object) -> Settings:
    """The copy that was installed for this workspace, else the user's, else any."""
    found = [as_object(one) for one in (installs if isinstance(installs, list) else [installs])]
    here = str(real(home.workspace))
    return max(
        found,
        key=lambda one: (one.get("projectPath") == here, one.get("scope") == "user"),
        default={},
    )


def _in_place(market: Settings, entry: Settings) -> str | None:
    """A plugin of a marketplace on this disk is loaded from there, not from the cached copy."""
    source = as_text(entry.get("relativeSource"))
    if source and as_object(market.get("source")).get("source") == "directory":
        return os.path.join(as_text(market.get("installLocation")), source)
    return None


def _plugin(name: str, folder: Path, entry: Settings, problems: Problems) -> Plugin:
    manifest = read_settings(folder / ".claude-plugin/plugin.json", problems)
    declared = [folder / path for it in (manifest, entry) for path in as_texts(it.get("skills"))]
    if os.path.isdir(folder / "skills"):
        declared.insert(0, folder / "skills")
    elif not declared and os.path.lexists(folder / "SKILL.md"):
        declared.append(folder)
    return Plugin(as_text(manifest.get("name")) or name, declared)


def memory(home: Home, problems: Problems) -> Iterator[MemoryFile]:
    for path in _instructions(home, Walk(problems)):
        yield MemoryFile(path, None if is_learned_rule(path) else "instructions")
    walk = Walk(problems)
    for folder in memory_folders(home, problems):
        for path in walk.files(folder):
            # Editors and macOS leave hidden companions beside a file.
            if path.suffix.lower() == ".md" and not path.name.startswith("."):
                yield MemoryFile(path, "index" if path.name == "MEMORY.md" else None)


def is_learned_rule(path: Path) -> bool:
    return path.parent.match(LEARNED_RULES)


def _instructions(home: Home, walk: Walk) -> Iterator[Path]:
    users = root(home) / "CLAUDE.md"
    folders = workspace_and_parents(home)
    own = [folder / name for folder in folders for name in _OWN_NAMES]
    yield users
    yield from own
    if not any(os.path.exists(path) and real(path) != real(users) for path in own):
        yield from (folder / name for folder in folders for name in _FALLBACK_NAMES)
    for rules in (root(home) / "rules", *(folder / ".claude/rules" for folder in folders)):
        yield from (path for path in walk.files(rules) if path.name.endswith(".md"))


def memory_folders(home: Home, problems: Problems) -> Iterator[Path]:
    for project in Walk(problems).enter(root(home) / "projects"):
        yield project / "memory"
    # A folder that this workspace overrides still holds the notes of the other projects.
    for scope in settings_scopes(home, problems):
        moved = as_text(scope.get("autoMemoryDirectory"))
        if moved.startswith(("/", "~/")):
            yield home.expand(moved)


def settings_scopes(home: Home, problems: Problems) -> list[Settings]:
    """The user's, the project's and the local settings. The later ones win."""
    project = home.workspace / ".claude"
    paths = root(home) / "settings.json", project / "settings.json", project / "settings.local.json"
    return [read_settings(path, problems) for path in paths]


def merged(scopes: list[Settings], key: str) -> Settings:
    return {name: value for scope in scopes for name, value in as_object(scope.get(key)).items()}
