"""Claude Code's installed plugins."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.runtimes.claude import root
from agentctl.runtimes.folders import real
from agentctl.runtimes.settings import Settings, as_object, as_text, as_texts, read_settings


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
