"""Claude Code."""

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


def root(home: Home) -> Path:
    return home.runtime_home or home.moved("CLAUDE_CONFIG_DIR", ".claude")


class Claude:
    name = "claude"
    default_skill_model = "claude-haiku-4-5"
    root = staticmethod(root)

    def is_present(self, home: Home) -> bool:
        return os.path.lexists(root(home))

    @property
    def calls(self) -> "Calls":
        import agentctl.runtimes.claude.calls as calls

        return calls

    @property
    def authoring(self) -> "Authoring":
        import agentctl.runtimes.claude.authoring as authoring

        return authoring

    @property
    def sessions(self) -> "Sessions":
        import agentctl.runtimes.claude.sessions as sessions

        return sessions

    @property
    def knowledge(self) -> "Knowledge":
        import agentctl.runtimes.claude.knowledge as knowledge

        return knowledge

    @property
    def setup(self) -> "Setup":
        import agentctl.runtimes.claude.setup as setup

        return setup
