"""Copilot's settings and logins. Its JSON files may have comments."""

from pathlib import Path

from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.runtimes.copilot import root
from agentctl.runtimes.settings import Settings, as_object, as_text, read_settings

SETTINGS_FILE = "settings.json"
STATE_FILE = "config.json"
PROVIDERS_VARIABLE = "COPILOT_PROVIDERS_CONFIG"
TOKENS = ("COPILOT_GITHUB_TOKEN", "GH_TOKEN", "GITHUB_TOKEN")
PROVIDER_URL = "COPILOT_PROVIDER_BASE_URL"

# The tokens are there only where the machine has no keychain.
_OF_A_LOGIN = ("lastLoggedInUser", "loggedInUsers", "authTokens", "copilotTokens")


def read_config(path: Path, problems: Problems) -> Settings:
    return read_settings(path, problems, has_comments=True)


def user_settings(home: Home, problems: Problems) -> Settings:
    return read_config(root(home) / SETTINGS_FILE, problems)


def stored_login(home: Home) -> Settings:
    """What `copilot login` wrote."""
    state = read_config(root(home) / STATE_FILE, Problems(home.agent))
    return {key: state[key] for key in _OF_A_LOGIN if state.get(key)}


def providers_file(home: Home) -> Path:
    named = home.env.get(PROVIDERS_VARIABLE, "").strip()
    return home.expand(named) if named else root(home) / "providers.json"


def own_models(home: Home) -> list[str]:
    """Those of the user's own providers, as `PROVIDER/MODEL`."""
    models = read_config(providers_file(home), Problems(home.agent)).get("models")
    entries = map(as_object, models if isinstance(models, list) else ())
    return [f"{as_text(it.get('provider'))}/{as_text(it.get('id'))}" for it in entries]
