"""pi's `agent_end` extension, its model settings, and how a job starts it."""

import json
import re
from pathlib import Path

from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.runtimes.pi import SESSION_DIR_VARIABLE, root
from agentctl.runtimes.settings import Settings, as_object, read_settings
from agentctl.runtimes.setup import Hook

_EXTENSION = Path(__file__).with_name("extension.ts").read_text(encoding="utf-8")
# `--model` takes a thinking level after the id. `defaultModel` does not.
_THINKING_LEVEL = re.compile(r":(off|minimal|low|medium|high|xhigh|max)$")
# pi knows dozens of providers, each with its own variable.
_LOGIN_VARIABLE = re.compile(
    r"\w+_(API_KEY|TOKEN|CREDENTIALS)|AWS_(PROFILE|ACCESS_KEY_ID|BEARER\w+)"
)


def settings_file(root: Path) -> Path:
    return root / "settings.json"


def hook_files(root: Path, hook: Hook | None) -> dict[Path, str | None]:
    text = _EXTENSION.replace("AGENTCTL_HOOK", json.dumps(hook._asdict())) if hook else None
    return {root / "extensions/agentctl-turn-review.ts": text}


def with_hook(settings: Settings, hook: Hook | None) -> Settings:
    return dict(settings)


def model_settings(model: str) -> dict[str, str]:
    provider, slash, name = _THINKING_LEVEL.sub("", model).partition("/")
    if not slash:
        return {"defaultModel": provider}
    return {"defaultProvider": provider, "defaultModel": name}


def why_model_is_ignored(settings: Settings) -> str | None:
    if settings.get("defaultProvider"):
        return None
    return "pi has no defaultProvider; write the model as PROVIDER/MODEL"


def folder_variables(home: Home) -> dict[str, str]:
    variables = {}
    if root(home) != home.path / ".pi/agent":
        variables["PI_CODING_AGENT_DIR"] = str(root(home))
    if sessions := home.env.get(SESSION_DIR_VARIABLE):
        variables[SESSION_DIR_VARIABLE] = str(home.expand(sessions))
    return variables


def job_arguments(session_id: str, model: str | None) -> list[str]:
    return ["-p", "--session-id", session_id, *(["--model", model] if model else [])]


def has_login(home: Home) -> bool:
    ignored = Problems(home.agent)
    providers = as_object(read_settings(root(home) / "models.json", ignored).get("providers"))
    return bool(
        any(value and _LOGIN_VARIABLE.fullmatch(name) for name, value in home.env.items())
        or read_settings(root(home) / "auth.json", ignored)
        or any(as_object(provider).get("apiKey") for provider in providers.values())
    )
