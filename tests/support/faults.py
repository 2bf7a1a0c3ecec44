"""Kills and full disks, at each point where they can strike."""

import gc
import itertools
import os
import signal
import subprocess
import traceback
from contextlib import contextmanager

from agentctl.core.errors import AgentctlError
from tests.support.system import require, require_root_and

_CHANGES = ("write", "fsync", "truncate", "unlink", "utime", "replace", "rename", "rmdir")


def in_child(work):
    """Whether it was killed. It may fail as agentctl does, but not crash."""
    if not (pid := os.fork()):
        status = 0
        try:
            work()
        except AgentctlError:
            pass
        except BaseException:
            traceback.print_exc()
            status = 1
        finally:
            os._exit(status)
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    assert status in (0, -signal.SIGKILL)
    return status != 0


def die_at(number):
    """At that change to a file, and halfway through it if it is a write."""
    changes = itertools.count()

    def dying(name, real):
        def change(*arguments, **options):
            if next(changes) == number:
                if name == "write":
                    real(arguments[0], arguments[1][: len(arguments[1]) // 2])
                os.kill(os.getpid(), signal.SIGKILL)
            return real(*arguments, **options)

        return change

    for name in _CHANGES:
        setattr(os, name, dying(name, getattr(os, name)))


def each_kill(work):
    """Yields after each kill of `work`, one change later each time, until it runs to its end."""
    for number in itertools.count():
        if not in_child(lambda: (die_at(number), work())):  # noqa: B023
            return
        yield number


@contextmanager
def small_disk(folder):
    """An empty file system of its own over the folder."""
    require_root_and("mount")
    mount = ["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", folder]
    require(subprocess.run(mount).returncode == 0, "the right to mount")
    try:
        yield
    finally:
        # From Python 3.12, a caught error's frames keep their open files until they are collected.
        gc.collect()
        subprocess.run(["umount", folder], check=True)


@contextmanager
def filled(folder, free_pages):
    disk, filler = os.statvfs(folder), folder / "filler"
    filler.write_bytes(bytes(max(0, disk.f_bavail - free_pages) * disk.f_frsize))
    yield
    filler.unlink()
