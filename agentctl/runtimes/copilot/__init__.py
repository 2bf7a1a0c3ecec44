"""GitHub Copilot CLI."""

from pathlib import Path

from agentctl.core.home import Home


def root(home: Home) -> Path:
    return home.runtime_home or home.moved("COPILOT_HOME", ".copilot")
