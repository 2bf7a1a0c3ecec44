"""Gemini CLI, which is only read."""

import os
from pathlib import Path

from agentctl.core.home import Home

FOLDER = ".gemini"
# It names the folder above `.gemini`, and above `.agents`.
HOME_VARIABLE = "GEMINI_CLI_HOME"


def root(home: Home) -> Path:
    return home.runtime_home or home.moved(HOME_VARIABLE, "") / FOLDER


def has_chats(home: Home) -> bool:
    """Other programs of Google's use its folder too. What cannot be read may hold some."""
    try:
        with os.scandir(root(home) / "tmp") as projects:
            return any(os.path.lexists(f"{it.path}/chats") for it in projects)
    except OSError as error:
        return isinstance(error, PermissionError)
