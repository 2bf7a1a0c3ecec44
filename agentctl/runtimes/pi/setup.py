"""pi's extensions, its model settings, and how a job starts it."""

import json
import re
from collections.abc import Mapping
from pathlib import Path

from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.runtimes.hook_events import HookEvent, HookEvents, Probe
from agentctl.runtimes.pi import SESSION_DIR_VARIABLE, root
from agentctl.runtimes.settings import Settings, as_object, read_settings
from agentctl.runtimes.setup import (
    PROVIDER_KEY,
    Hook,
    Integration,
    Setup,
    script_with,
    usual_entry,
    with_our_entry,
)

_EXTENSION = Path(__file__).with_name("extension.ts")
_THINKING = Path(__file__).with_name("thinking.ts").read_text(encoding="utf-8")
# `--model` takes a thinking level after the id. `defaultModel` does not.
_THINKING_LEVEL = re.compile(r":(off|minimal|low|medium|high|xhigh|max)$")


class PiSetup(Setup, HookEvents):
    # `thinking.ts` listens to them.
    EVENTS: Mapping[HookEvent, str] = {
        "prompt": "before_agent_start",
        "tool_error": "tool_result",
        "turn_end": "agent_end",
        "session_end": "session_shutdown",
    }
    TEXT_KEYS: Mapping[HookEvent, str] = {"prompt": "text", "tool_error": "text"}
    SETTINGS_FILE = "settings.json"

    def own_files(self, root: Path, ours: Integration) -> dict[Path, str | None]:
        hooks = {event: each._asdict() for event, each in ours.thinking.items()}
        thinking = _THINKING.replace("AGENTCTL_HOOKS", json.dumps(hooks)) if hooks else None
        return {
            root / "extensions/agentctl-turn-review.ts": script_with(ours.hook, _EXTENSION),
            root / "extensions/agentctl-think.ts": thinking,
        }

    def server_file(self, home: Home) -> Path:
        return root(home) / "mcp.json"

    def with_server(self, settings: Settings, server: Hook | None) -> Settings:
        # Otherwise the model reaches the tools only by writing a script.
        return with_our_entry(settings, "mcpServers", usual_entry(server), exposure="direct")

    def model_settings(self, model: str, settings: Settings) -> dict[str, str]:
        provider, slash, name = _THINKING_LEVEL.sub("", model).partition("/")
        if not slash:
            return {"defaultModel": provider}
        return {"defaultProvider": provider, "defaultModel": name}

    def warnings(self, root: Path, settings: Settings, ours: Integration) -> dict[str, str]:
        if not ours.model or settings.get("defaultProvider"):
            return {}
        why = "pi has no defaultProvider; write the model as PROVIDER/MODEL"
        return {"model_ignored": f"sessions will not use {ours.model!r}: {why}"}

    def folder_variables(self, home: Home) -> dict[str, str]:
        variables = {}
        if root(home) != home.path / ".pi/agent":
            variables["PI_CODING_AGENT_DIR"] = str(root(home))
        if sessions := home.env.get(SESSION_DIR_VARIABLE):
            variables[SESSION_DIR_VARIABLE] = str(home.expand(sessions))
        return variables

    def has_login(self, home: Home) -> bool:
        ignored = Problems(home.agent)
        providers = as_object(read_settings(root(home) / "models.json", ignored).get("providers"))
        return bool(
            any(value and PROVIDER_KEY.fullmatch(name) for name, value in home.env.items())
            or read_settings(root(home) / "auth.json", ignored)
            or any(as_object(provider).get("apiKey") for provider in providers.values())
        )

    def known_events(self, probe: Probe) -> list[str]:
        """pi has no list to check a name against: it takes any, and fires those that it knows."""
        return list(self.EVENTS.values())

    def context_reply(self, event: HookEvent, text: str) -> object:
        return text
