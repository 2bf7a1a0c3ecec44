"""Copilot's hooks, its model setting, and how a job starts it."""

import json
import os
from collections.abc import Mapping
from pathlib import Path

from agentctl.core.home import Home
from agentctl.runtimes.copilot import config, root
from agentctl.runtimes.hook_events import HookEvent, HookEvents, Probe
from agentctl.runtimes.settings import Settings
from agentctl.runtimes.setup import Hook, Integration, Setup, usual_entry, with_our_entry

_HOOK_SECONDS = 10


class CopilotSetup(Setup, HookEvents):
    # Under these names an event's JSON has `session_id`; under `agentStop` it has `sessionId`.
    EVENTS: Mapping[HookEvent, str] = {
        "session_start": "SessionStart",
        "prompt": "UserPromptSubmit",
        "tool_error": "PostToolUseFailure",
        "turn_end": "Stop",
        "session_end": "SessionEnd",
    }
    TEXT_KEYS: Mapping[HookEvent, str] = {"prompt": "prompt", "tool_error": "error"}
    SETTINGS_FILE = config.SETTINGS_FILE
    SYNTAX = ".jsonc"

    def own_files(self, root: Path, ours: Integration) -> dict[Path, str | None]:
        turn = {"Stop": ours.hook} if ours.hook else {}
        return {
            root / "hooks/agentctl-turn-review.json": _hooks_file(turn),
            root / "hooks/agentctl-think.json": _hooks_file(ours.thinking),
        }

    def server_file(self, home: Home) -> Path:
        return root(home) / "mcp-config.json"

    def with_server(self, settings: Settings, server: Hook | None) -> Settings:
        return with_our_entry(settings, "mcpServers", usual_entry(server), type="local")

    def warnings(self, root: Path, settings: Settings, ours: Integration) -> dict[str, str]:
        if ours.hook and settings.get("disableAllHooks") is True:
            return {"hook_disabled": "Copilot will review no turns while `disableAllHooks` is set"}
        return {}

    def folder_variables(self, home: Home) -> dict[str, str]:
        return {} if root(home) == home.path / ".copilot" else {"COPILOT_HOME": str(root(home))}

    def job_arguments(self, session_id: str, model: str | None) -> list[str]:
        choice = [f"--model={model}"] if model else []
        return ["--silent", "--no-ask-user", "--session-id", session_id, *choice]

    def has_login(self, home: Home) -> bool:
        """With none of its own, it takes that of `gh`."""
        has_variable = any(map(home.env.get, (config.PROVIDER_URL, *config.TOKENS)))
        of_gh = home.moved("XDG_CONFIG_HOME", ".config") / "gh/hosts.yml"
        has_file = config.own_models(home) or config.stored_login(home) or os.path.exists(of_gh)
        return bool(has_variable or has_file)

    def known_events(self, probe: Probe) -> list[str]:
        """They have a file of their own, so one that it does not know costs no other setting."""
        return list(self.EVENTS.values())

    def context_reply(self, event: HookEvent, text: str) -> object:
        return {"additionalContext": text}


def _hooks_file(hooks: Mapping[str, Hook]) -> str | None:
    # Python exits 2 when the script is gone, and Copilot would show that to the model.
    lines = {event: f"{hook.shell_line()} 2>/dev/null || true" for event, hook in hooks.items()}
    handlers = {
        event: [{"type": "command", "bash": line, "timeoutSec": _HOOK_SECONDS}]
        for event, line in lines.items()
    }
    return json.dumps({"version": 1, "hooks": handlers}, indent=2) + "\n" if hooks else None
