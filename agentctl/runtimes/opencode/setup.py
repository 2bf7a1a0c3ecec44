"""opencode's `session.idle` plugin, its model setting, and how a job starts it."""

import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from agentctl.core.files import MIB, read_text
from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.runtimes.opencode import CONFIG_DIR_VARIABLE, JOB_TITLE, data_folder, root, usual_root
from agentctl.runtimes.settings import Settings, as_object, blank_comments, read_settings
from agentctl.runtimes.setup import (
    PROVIDER_KEY,
    Hook,
    Integration,
    Setup,
    script_with,
    with_our_entry,
)

_PLUGIN = Path(__file__).with_name("plugin.js")
# In the order in which they are loaded: the last wins.
_CONFIG_FILES = ("config.json", "opencode.json", "opencode.jsonc")


class OpencodeSetup(Setup):
    SETTINGS_FILE = _CONFIG_FILES[-1]

    def own_files(self, root: Path, ours: Integration) -> dict[Path, str | None]:
        return {root / "plugins/agentctl-turn-review.js": script_with(ours.hook, _PLUGIN)}

    def server_file(self, home: Home) -> Path:
        return root(home) / self.SETTINGS_FILE

    def with_server(self, settings: Settings, server: Hook | None) -> Settings:
        entry = {"command": list(server.words), "environment": dict(server.env)} if server else None
        return with_our_entry(settings, "mcp", entry, type="local")

    def warnings(self, root: Path, settings: Settings, ours: Integration) -> dict[str, str]:
        found = {}
        if ours.model and "/" not in ours.model:
            found["model_ignored"] = (
                f"opencode cannot use {ours.model!r}: write it as PROVIDER/MODEL"
            )
        if ours.hook and not os.path.isdir(root / "node_modules"):
            found["slow_start"] = (
                "with a plugin, such as our hook, opencode first fetches a package from npm, and "
                "without npm each start waits over a minute"
            )
        return found

    def folder_variables(self, home: Home) -> dict[str, str]:
        variables = {}
        for name, usual in (("XDG_CONFIG_HOME", ".config"), ("XDG_DATA_HOME", ".local/share")):
            if home.moved(name, usual) != home.path / usual:
                variables[name] = str(home.moved(name, usual))
        if root(home) != usual_root(home):
            variables[CONFIG_DIR_VARIABLE] = str(root(home))
        if (database := home.env.get("OPENCODE_DB")) and database != ":memory:":
            variables["OPENCODE_DB"] = database
        return variables

    def job_arguments(self, session_id: str, model: str | None) -> list[str]:
        return ["run", "--title", JOB_TITLE + session_id, *(["--model", model] if model else [])]

    def job_session(self, home: Home, given: str, printed: str) -> str | None:
        from agentctl.runtimes.opencode import sessions, store

        ignored = Problems(home.agent)
        paths = sessions.databases_of(home, ignored)
        return next(
            filter(None, (store.titled(it, JOB_TITLE + given, ignored) for it in paths)), None
        )

    def has_login(self, home: Home) -> bool:
        """A login that is kept in the database is not looked for."""
        providers = [
            it for each in configs(home) for it in as_object(each.get("provider")).values()
        ]
        options = [as_object(as_object(provider).get("options")) for provider in providers]
        return bool(
            any(each.get("apiKey") or each.get("baseURL") for each in options)
            or any(value and PROVIDER_KEY.fullmatch(name) for name, value in home.env.items())
            or read_settings(data_folder(home) / "auth.json", Problems(home.agent))
        )


def configs(home: Home) -> Iterator[Settings]:
    """The user's own settings, the strongest last. opencode itself reports one that is broken."""
    yield from _read(home, _config_paths(home))
    yield parsed(home.env.get("OPENCODE_CONFIG_CONTENT", ""))


def configs_around_ours(home: Home) -> tuple[list[Settings], list[Settings]]:
    """Those that are loaded before the file that `apply` edits, and those after it."""
    paths = list(dict.fromkeys(_config_paths(home)))
    ours = paths.index(root(home) / OpencodeSetup.SETTINGS_FILE)
    return list(_read(home, paths[:ours])), list(_read(home, paths[ours + 1 :]))


def configs_of(home: Home, project: Sequence[Path]) -> list[dict[Path, Settings]]:
    """The user's, and those in a project's folders, which are given nearest first."""
    folders = [it / name for name in ("", ".opencode") for it in reversed(project)]
    theirs = [folder / name for folder in folders for name in _CONFIG_FILES[1:]]
    users = _config_paths(home)
    return [
        {path: config for path in paths for config in _read(home, [path])}
        for paths in (users, [it for it in theirs if it not in users])
    ]


def _config_paths(home: Home) -> list[Path]:
    folders = (usual_root(home), home.path / ".opencode", root(home))
    paths = [folder / name for folder in folders for name in _CONFIG_FILES]
    return [*paths, home.expand(named)] if (named := home.env.get("OPENCODE_CONFIG")) else paths


def _read(home: Home, paths: Sequence[Path]) -> Iterator[Settings]:
    for path in paths:
        with Problems(home.agent).reading(path):
            yield parsed(read_text(path, MIB))


def parsed(text: str) -> Settings:
    try:
        return as_object(json.loads(blank_comments(text)))
    except (ValueError, RecursionError):
        return {}
