"""pi."""

from pathlib import Path
from typing import TYPE_CHECKING

from agentctl.core.home import Home
from agentctl.runtimes.protocol import Runtime

if TYPE_CHECKING:
    from agentctl.runtimes.moments import Moments
    from agentctl.runtimes.pi import authoring, calls, knowledge, moments, sessions, setup
    from agentctl.runtimes.protocol import Parts

    _: Parts = (sessions, knowledge, setup, calls, authoring)
    _moments: Moments = moments

SESSION_DIR_VARIABLE = "PI_CODING_AGENT_SESSION_DIR"


def root(home: Home) -> Path:
    return home.runtime_home or home.moved("PI_CODING_AGENT_DIR", ".pi/agent")


class Pi(Runtime):
    name = "pi"
    history_pattern = r"\.pi/agent/sessions"
    has_moments = True
    has_checkup = True
    root = staticmethod(root)

    def is_present(self, home: Home) -> bool:
        return super().is_present(home) or bool(home.env.get(SESSION_DIR_VARIABLE))
