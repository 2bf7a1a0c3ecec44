"""opencode."""

from pathlib import Path

from agentctl.core.home import Home

CONFIG_DIR_VARIABLE = "OPENCODE_CONFIG_DIR"
# opencode chooses a session's id itself, so a job's session is known by the start of its title.
JOB_TITLE = "agentctl job "


def usual_root(home: Home) -> Path:
    """It is loaded even where another folder is named too."""
    return home.moved("XDG_CONFIG_HOME", ".config") / "opencode"


def root(home: Home) -> Path:
    """Its settings, plugins and skills. Sessions and logins are in `data_folder`."""
    named = home.env.get(CONFIG_DIR_VARIABLE)
    return home.runtime_home or (home.expand(named) if named else usual_root(home))


def data_folder(home: Home) -> Path:
    return home.moved("XDG_DATA_HOME", ".local/share") / "opencode"
