"""pi."""

from pathlib import Path

from agentctl.core.home import Home

SESSION_DIR_VARIABLE = "PI_CODING_AGENT_SESSION_DIR"


def root(home: Home) -> Path:
    return home.runtime_home or home.moved("PI_CODING_AGENT_DIR", ".pi/agent")
