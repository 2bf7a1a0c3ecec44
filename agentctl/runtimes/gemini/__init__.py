"""Gemini CLI, which is only read."""

from pathlib import Path

from agentctl.core.home import Home

FOLDER = ".gemini"
# It names the folder above `.gemini`, and above `.agents`.
HOME_VARIABLE = "GEMINI_CLI_HOME"


def root(home: Home) -> Path:
    return home.runtime_home or home.moved(HOME_VARIABLE, "") / FOLDER
