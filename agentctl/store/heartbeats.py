"""Files whose last change shows that something which should run unattended still does."""

from pathlib import Path

from agentctl.core.times import from_epoch
from agentctl.store.places import state_dir


def turn_counter(home: Path, runtime: str) -> Path:
    """The hook adds a byte at each turn."""
    return state_dir(home) / f"turns-v1.{runtime}"


def scheduler_heartbeat(home: Path) -> Path:
    """Each `dream run --if-due` touches it, and cron starts one an hour."""
    return state_dir(home) / "scheduler-v1"


def changed_at(path: Path) -> str | None:
    try:
        return from_epoch(path.stat().st_mtime)
    except OSError:
        return None
