"""Claude Code's hooks, its model setting, and how a job starts it."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.runtimes.claude import root
from agentctl.runtimes.claude.managed import in_force, variables_in_force
from agentctl.runtimes.hook_events import HookEvent, HookEvents, Probe
from agentctl.runtimes.settings import (
    Settings,
    as_object,
    as_text,
    read_settings,
    with_entry,
)
from agentctl.runtimes.setup import (
    Hook,
    Integration,
    Setup,
    UnexpectedShape,
    usual_entry,
    with_our_entry,
)

MARKER = "# agentctl turn-review"
_THINK_MARKER = "# agentctl think"
_HOOK_SECONDS = 10
_LOGIN_VARIABLES = (
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "CLAUDE_CODE_OAUTH_TOKEN",
    "CLAUDE_CODE_USE_BEDROCK",
    "CLAUDE_CODE_USE_FOUNDRY",
    "CLAUDE_CODE_USE_VERTEX",
)

# The oldest versions in which we have seen them.
_USUALLY_SINCE = (2, 0, 0)
_SINCE = {"PostToolUseFailure": (2, 1, 81)}


class ClaudeSetup(Setup, HookEvents):
    EVENTS: Mapping[HookEvent, str] = {
        "session_start": "SessionStart",
        "prompt": "UserPromptSubmit",
        "tool_error": "PostToolUseFailure",
        "turn_end": "Stop",
        "session_end": "SessionEnd",
    }
    TEXT_KEYS: Mapping[HookEvent, str] = {"prompt": "prompt", "tool_error": "error"}
    SETTINGS_FILE = "settings.json"

    def with_hooks(self, path: Path, settings: Settings, ours: Integration) -> Settings:
        settings = _with_hook(settings, "Stop", ours.hook, MARKER)
        for event in self.EVENTS.values():
            settings = _with_hook(settings, event, ours.thinking.get(event), _THINK_MARKER)
        return settings

    def server_file(self, home: Home) -> Path:
        return (root(home) if self.folder_variables(home) else home.path) / ".claude.json"

    def with_server(self, settings: Settings, server: Hook | None) -> Settings:
        return with_our_entry(settings, "mcpServers", usual_entry(server), type="stdio")

    def warnings(self, root: Path, settings: Settings, ours: Integration) -> dict[str, str]:
        if ours.hook and settings.get("disableAllHooks") is True:
            return {
                "hook_disabled": "Claude Code will review no turns while `disableAllHooks` is set"
            }
        return {}

    def folder_variables(self, home: Home) -> dict[str, str]:
        # Even at the usual folder the variable moves `.claude.json`, so it is set only if need be.
        is_moved = root(home) != home.path / ".claude" or home.env.get("CLAUDE_CONFIG_DIR")
        return {"CLAUDE_CONFIG_DIR": str(root(home))} if is_moved else {}

    def has_login(self, home: Home) -> bool:
        ignored = Problems(home.agent)
        env = variables_in_force(home, ignored)
        return bool(
            any(env.get(name) for name in _LOGIN_VARIABLES)
            or any(it.value for it in in_force(home, "apiKeyHelper", ignored))
            or read_settings(root(home) / ".credentials.json", ignored).get("claudeAiOauth")
            or read_settings(self.server_file(home), ignored).get("primaryApiKey")
        )

    def known_events(self, probe: Probe) -> list[str]:
        """With one unknown event, an old version ignores all of settings.json, deny rules too."""
        if not (
            found := re.search(r"(\d+)\.(\d+)\.(\d+)\S* \(Claude Code\)", probe(["--version"], []))
        ):
            return []
        version = tuple(map(int, found.groups()))
        return [
            event for event in self.EVENTS.values() if version >= _SINCE.get(event, _USUALLY_SINCE)
        ]

    def context_reply(self, event: HookEvent, text: str) -> object:
        return {
            "hookSpecificOutput": {"hookEventName": self.EVENTS[event], "additionalContext": text}
        }


def _with_hook(settings: Settings, event: str, hook: Hook | None, marker: str) -> Settings:
    hooks = settings.get("hooks", {})
    groups = hooks.get(event, []) if isinstance(hooks, dict) else None
    if not isinstance(groups, list):
        if not hook:
            return dict(settings)
        raise UnexpectedShape(f"`hooks` is not an object whose `{event}` is a list")
    wanted = [_handler(hook, marker)] if hook else []
    if [each for group in groups for each in _handlers(group) if _is_ours(each, marker)] == wanted:
        return dict(settings)
    kept = []
    for group in groups:
        others = [each for each in _handlers(group) if not _is_ours(each, marker)]
        if others == _handlers(group):
            kept.append(group)
        elif others:
            kept.append({**group, "hooks": others})
    if wanted:
        kept.append({"hooks": wanted})
    return with_entry(settings, "hooks", with_entry(hooks, event, kept))


def _handler(hook: Hook, marker: str) -> Settings:
    # Status 2 would send the model back to work, and Python exits 2 when the script is gone.
    silence = ">/dev/null 2>&1" if marker == MARKER else "2>/dev/null"
    command = f"{hook.shell_line()} {silence} || true {marker}"
    return {"type": "command", "command": command, "timeout": _HOOK_SECONDS}


def _handlers(group: object) -> list[Any]:
    handlers = as_object(group).get("hooks")
    return handlers if isinstance(handlers, list) else []


def _is_ours(handler: object, marker: str) -> bool:
    return as_text(as_object(handler).get("command")).endswith(marker)
