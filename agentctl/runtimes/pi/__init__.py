"""pi."""

from pathlib import Path
from typing import TYPE_CHECKING

from agentctl.core.home import Home
from agentctl.runtimes.protocol import Runtime

if TYPE_CHECKING:
    from agentctl.runtimes.pi import authoring, calls, knowledge, sessions, setup
    from agentctl.runtimes.protocol import Parts

    _: Parts = (sessions, knowledge, setup, calls, authoring)

SESSION_DIR_VARIABLE = "PI_CODING_AGENT_SESSION_DIR"


def root(home: Home) -> Path:
    return home.runtime_home or home.moved("PI_CODING_AGENT_DIR", ".pi/agent")


class Pi(Runtime):
    name = "pi"
    root = staticmethod(root)

    def is_present(self, home: Home) -> bool:
        return super().is_present(home) or bool(home.env.get(SESSION_DIR_VARIABLE))
