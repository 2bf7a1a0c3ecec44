"""Locks that the kernel frees when their holder dies.

Not `filelock`: it cannot lock a folder, and its import takes longer than a query.
"""

import fcntl
import os
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from threading import get_ident

from agentctl.core.errors import AgentctlError
from agentctl.core.home import STATE_FOLDER
from agentctl.core.writes import storing

_POLL_SECONDS = 0.01

# By process too, since a fork does not hold its parent's.
_held: set[tuple[int, int, str]] = set()


class Locked(AgentctlError):
    code = "locked"


def locked(home: Path, name: str, wait: float = 60) -> ExitStack:
    """One of an agent's locks, as `hold` gives it."""
    path = home / STATE_FOLDER / "locks" / name
    with storing(path):
        (home / STATE_FOLDER).mkdir(mode=0o700, parents=True, exist_ok=True)
        path.parent.mkdir(exist_ok=True)
        return hold(path, wait)


def hold(path: Path, wait: float) -> ExitStack:
    """Takes a lock file now, for a `with` to free. A thread that holds it may take it again."""
    release, holder = ExitStack(), (os.getpid(), get_ident(), os.path.realpath(path))
    if holder not in _held:
        descriptor = open_locked(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, wait)
        _held.add(holder)
        release.callback(_held.remove, holder)
        release.callback(os.close, descriptor)
        # Closing is not enough while a fork has a copy of the descriptor.
        release.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)
    return release


def open_locked(path: Path, flags: int, wait: float) -> int:
    """The lock lasts while any copy of this descriptor is open. Raises Locked or OSError."""
    deadline = time.monotonic() + wait
    while True:
        with ExitStack() as closing, suppress(BlockingIOError):
            # Mode 0600, or any user could hold it and keep its owner waiting.
            descriptor = os.open(path, flags, 0o600)
            closing.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            closing.pop_all()
            return descriptor
        if time.monotonic() >= deadline:
            raise Locked(
                f"another agentctl holds the lock {path}", hint="wait for it to end, then try again"
            )
        time.sleep(_POLL_SECONDS)
