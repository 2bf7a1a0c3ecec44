"""Files whose last change shows that something which should run unattended still does."""

import os
import time
from pathlib import Path
from zlib import crc32

from agentctl.core.times import from_epoch, horizon
from agentctl.store.places import state_dir

# The hourly line, and some time for it to start.
HEARTBEAT_SECONDS = 70 * 60


def turn_counter(home: Path, runtime: str) -> Path:
    """The hook adds a byte at each turn."""
    return state_dir(home) / f"turns-v1.{runtime}"


def folder_counter(home: Path, runtime: str, folder: Path) -> Path:
    """The same for one of several accounts, so that the turns of one do not use up another's."""
    return state_dir(home) / f"turns-v1.{runtime}.{crc32(os.fsencode(os.path.realpath(folder))):x}"


def scheduler_heartbeat(home: Path) -> Path:
    """Each `dream run --if-due` touches it, and cron starts one an hour."""
    return state_dir(home) / "scheduler-v1"


def hook_night(home: Path) -> Path:
    """The hook touches it as it starts a night."""
    return state_dir(home) / "hook-night-v1"


def early_night(home: Path) -> Path:
    """The hook touches it as a burst of failures starts a night."""
    return state_dir(home) / "early-night-v1"


def totals_heartbeat(home: Path) -> Path:
    """Touched when the tokens that were used have been journaled."""
    return state_dir(home) / "totals-v1"


def is_recent(path: Path, seconds: float = HEARTBEAT_SECONDS) -> bool:
    """A time far ahead is that of a clock which was wrong."""
    try:
        return abs(time.time() - path.stat().st_mtime) < seconds
    except OSError:
        return False


def last_beat(path: Path) -> str | None:
    """None too for a time in the future, which says nothing of when it was."""
    at = changed_at(path)
    return at if at and at < horizon() else None


def changed_at(path: Path) -> str | None:
    try:
        return from_epoch(path.stat().st_mtime)
    except OSError:
        return None
