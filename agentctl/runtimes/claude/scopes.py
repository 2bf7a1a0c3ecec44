"""The settings files that apply to Claude Code in the workspace."""

from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.runtimes.claude import root
from agentctl.runtimes.settings import Settings, as_object, read_settings


def settings_scopes(home: Home, problems: Problems) -> list[Settings]:
    """The user's, the project's and the local settings. The later ones win."""
    project = home.workspace / ".claude"
    paths = root(home) / "settings.json", project / "settings.json", project / "settings.local.json"
    return [read_settings(path, problems) for path in paths]


def merged(scopes: list[Settings], key: str) -> Settings:
    return {name: value for scope in scopes for name, value in as_object(scope.get(key)).items()}
