"""Where agentctl keeps its own files."""

import os
from pathlib import Path

from agentctl.core.home import STATE_FOLDER

SYSTEM_CONFIG = Path("/etc/agentctl")


def config_dir() -> Path:
    """The operator's folder: the ledger, the hosts and the relay's key."""
    return Path(os.environ.get("AGENTCTL_CONFIG_DIR") or SYSTEM_CONFIG).absolute()


def leftovers_path(folder: Path) -> Path:
    """It exists only while an old place of some agent is still to be cleaned."""
    return folder / "leftovers.json"


def socket_path() -> Path:
    return Path(os.environ.get("AGENTCTL_SOCKET") or "/run/agentctl/agentd.sock")


def audit_path() -> Path:
    """A ledger that was moved keeps its log beside it, so that a trial leaves the system alone."""
    if path := os.environ.get("AGENTCTL_AUDIT_LOG"):
        return Path(path)
    config = config_dir()
    return Path("/var/log/agentctl" if config == SYSTEM_CONFIG else config) / "audit.jsonl"


# XDG variables do not move these: cron jobs and workers lack them, and must find the same files.
def user_config_dir(home: Path) -> Path:
    return home / ".config/agentctl"


def state_dir(home: Path) -> Path:
    return home / STATE_FOLDER
