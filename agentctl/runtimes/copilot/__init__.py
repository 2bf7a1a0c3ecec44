"""GitHub Copilot CLI. Experimental: it is read from its documented format, and was never run."""

from pathlib import Path
from typing import TYPE_CHECKING

from agentctl.core.home import Home
from agentctl.runtimes.protocol import Runtime

if TYPE_CHECKING:
    from agentctl.runtimes.copilot import knowledge, sessions
    from agentctl.runtimes.protocol import ReadingParts
    from agentctl.runtimes.transcripts import LinkedSessions

    _: ReadingParts = (sessions, knowledge)
    _form: LinkedSessions = sessions


def root(home: Home) -> Path:
    return home.runtime_home or home.moved("COPILOT_HOME", ".copilot")


class Copilot(Runtime):
    name = "copilot"
    history_pattern = r"\.copilot/session-(state|store)"
    is_read_only = True
    root = staticmethod(root)
