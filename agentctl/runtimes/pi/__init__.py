"""pi."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from agentctl.core.home import Home

if TYPE_CHECKING:
    from agentctl.runtimes.authoring import Authoring
    from agentctl.runtimes.calls import Calls
    from agentctl.runtimes.knowledge import Knowledge
    from agentctl.runtimes.setup import Setup
    from agentctl.runtimes.transcripts import Sessions

SESSION_DIR_VARIABLE = "PI_CODING_AGENT_SESSION_DIR"


def root(home: Home) -> Path:
    return home.runtime_home or home.moved("PI_CODING_AGENT_DIR", ".pi/agent")


class Pi:
    name = "pi"
    default_skill_model = None
    root = staticmethod(root)

    def is_present(self, home: Home) -> bool:
        return os.path.lexists(root(home)) or bool(home.env.get(SESSION_DIR_VARIABLE))

    @property
    def calls(self) -> "Calls":
        import agentctl.runtimes.pi.calls as calls

        return calls

    @property
    def authoring(self) -> "Authoring":
        import agentctl.runtimes.pi.authoring as authoring

        return authoring

    @property
    def sessions(self) -> "Sessions":
        import agentctl.runtimes.pi.sessions as sessions

        return sessions

    @property
    def knowledge(self) -> "Knowledge":
        import agentctl.runtimes.pi.knowledge as knowledge

        return knowledge

    @property
    def setup(self) -> "Setup":
        import agentctl.runtimes.pi.setup as setup

        return setup
