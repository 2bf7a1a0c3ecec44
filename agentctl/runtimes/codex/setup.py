"""Codex's `notify` program, its model setting, and how a job starts it.

A `Stop` hook would run only once trusted, and that is for a person to grant. `notify` needs none.
"""

import re
from pathlib import Path

from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.runtimes.codex import root
from agentctl.runtimes.codex.config import CONFIG_FILE, read_config
from agentctl.runtimes.settings import Settings, as_object, as_text, read_settings, with_entry
from agentctl.runtimes.setup import (
    Hook,
    Integration,
    Setup,
    UnexpectedShape,
    usual_entry,
    with_our_entry,
)

# The shell's `$0`, after which come the words of the user's own program.
_MARKER = "agentctl-turn-review"
# Codex waits a second for a server, and then sends its first request without the tools. `required`
# would make it wait too, but it then starts no session at all once our server cannot run.
_WAIT_KEY = "mcp_optional_startup_grace_ms"
# Odd, so that it can be told from a person's own.
_WAIT_MS = 10_001


class CodexSetup(Setup):
    SETTINGS_FILE = CONFIG_FILE

    def with_hooks(self, path: Path, settings: Settings, ours: Integration) -> Settings:
        words = settings.get("notify", [])
        if not isinstance(words, list) or not all(isinstance(word, str) for word in words):
            raise UnexpectedShape(
                '`notify` is not a list of strings, such as ["program", "argument"]'
            )
        theirs = words[4:] if words[3:4] == [_MARKER] else words
        wanted = [*_wrapper(ours.hook), *theirs] if ours.hook else theirs
        return dict(settings) if wanted == words else with_entry(settings, "notify", wanted)

    def server_file(self, home: Home) -> Path:
        return root(home) / CONFIG_FILE

    def with_server(self, settings: Settings, server: Hook | None) -> Settings:
        served = with_our_entry(settings, "mcp_servers", usual_entry(server))
        return {_WAIT_KEY: _WAIT_MS, **served} if server else self.with_released_server(served)

    def with_released_server(self, settings: Settings) -> Settings:
        is_ours = settings.get(_WAIT_KEY) == _WAIT_MS
        return with_entry(settings, _WAIT_KEY, None) if is_ours else settings

    def folder_variables(self, home: Home) -> dict[str, str]:
        return {} if root(home) == home.path / ".codex" else {"CODEX_HOME": str(root(home))}

    def job_arguments(self, session_id: str, model: str | None) -> list[str]:
        choice = [f"--model={model}"] if model else []
        return ["exec", "--skip-git-repo-check", "--color=never", *choice, "-"]

    def job_session(self, home: Home, given: str, printed: str) -> str | None:
        found = re.search(r"^session id: ([0-9a-f-]{36})$", printed, re.MULTILINE)
        return found[1] if found else None

    def has_login(self, home: Home) -> bool:
        ignored = Problems(home.agent)
        config = read_config(home, ignored)
        name = as_text(config.get("model_provider")) or "openai"
        provider = as_object(as_object(config.get("model_providers")).get(name))
        if name != "openai" and not provider.get("requires_openai_auth"):
            variable = as_text(provider.get("env_key"))
            return not variable or bool(home.env.get(variable))
        return bool(
            home.env.get("CODEX_API_KEY")
            or read_settings(root(home) / "auth.json", ignored)
            or config.get("cli_auth_credentials_store") in ("keyring", "auto")
        )


def _wrapper(hook: Hook) -> list[str]:
    """Codex runs one program, and adds an argument that holds the prompts. Ours is not given it."""
    script = f'{hook.shell_line()} </dev/null >/dev/null 2>&1 & [ $# -lt 2 ] || exec "$@"'
    return ["/bin/sh", "-c", script, _MARKER]
