"""opencode."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from agentctl.core.home import Home
from agentctl.runtimes.protocol import Runtime

if TYPE_CHECKING:
    from agentctl.runtimes.opencode import authoring, calls, knowledge, sessions, setup
    from agentctl.runtimes.protocol import Parts
    from agentctl.runtimes.transcripts import StoredSessions

    _: Parts = (sessions, knowledge, setup, calls, authoring)
    _form: StoredSessions = sessions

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


class Opencode(Runtime):
    name = "opencode"
    history_pattern = r"/opencode(-[\w.-]+)?\.db"
    root = staticmethod(root)

    def is_present(self, home: Home) -> bool:
        return super().is_present(home) or os.path.lexists(data_folder(home))
