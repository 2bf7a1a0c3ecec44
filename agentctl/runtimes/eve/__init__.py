"""Eve, self-hosted. Its folder is the agent's project, and what is private stays out of that."""

from pathlib import Path

from agentctl.core.home import Home


def root(home: Home) -> Path:
    return home.runtime_home or home.workspace


def data_folder(home: Path) -> Path:
    """`agentctl.ts` spells this out too."""
    return home / ".local/share/agentctl/eve"
