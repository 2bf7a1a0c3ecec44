"""Locks that the kernel frees when their holder dies."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from filelock import FileLock, Timeout

from agentctl.core.errors import AgentctlError
from agentctl.core.writes import storing
from agentctl.store.places import state_dir


class Locked(AgentctlError):
    code = "locked"


@contextmanager
def locked(home: Path, name: str, wait: float = 60) -> Iterator[None]:
    """A thread that holds the lock may take it again."""
    path = state_dir(home) / "locks" / name
    lock = _lock_at(path, os.getpid())
    with storing(path):
        state_dir(home).mkdir(mode=0o700, parents=True, exist_ok=True)
        path.parent.mkdir(exist_ok=True)
        try:
            lock.acquire(timeout=wait, poll_interval=0.01)
        except Timeout:
            raise Locked(
                f"another agentctl holds the lock {path}", hint="wait for it to end, then try again"
            ) from None
    try:
        yield
    finally:
        lock.release()


@cache
def _lock_at(path: Path, pid: int) -> FileLock:
    """One for each process: a fork may not use its parent's."""
    return FileLock(path, mode=0o600)
