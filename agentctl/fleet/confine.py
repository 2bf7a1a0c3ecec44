"""What a worker gives up before it reads anything."""

import os
import resource
import sys
from collections.abc import Callable
from functools import cache

MAX_MEMORY = 1 << 30

_PR_SET_NO_NEW_PRIVS = 38
_PR_GET_NO_NEW_PRIVS = 39


def become(login: str, uid: int, gid: int) -> None:
    """For a forked process. No exec follows that would clear its capabilities, so it checks."""
    os.initgroups(login, gid)
    os.setresgid(gid, gid, gid)
    os.setresuid(uid, uid, uid)
    try:
        os.setuid(0)
    except PermissionError:
        return
    raise PermissionError(f"uid {uid} could become root again")


def check_dropped(uid: int) -> None:
    """Raises unless this process is that user, with no way back."""
    if uid == 0 or os.getresuid() != (uid, uid, uid) or len(set(os.getresgid())) != 1:
        raise PermissionError(f"the worker is not running as uid {uid} alone")


def confine(seconds: float) -> None:
    # Not FSIZE, which breaks SQLite's reads, nor AS, which counts mapped files.
    cpu = int(seconds) + 2
    for kind, limit in (
        (resource.RLIMIT_CORE, 0),
        (resource.RLIMIT_CPU, cpu),
        (resource.RLIMIT_DATA, MAX_MEMORY),
    ):
        hard = resource.getrlimit(kind)[1]
        limit = limit if hard == resource.RLIM_INFINITY else min(limit, hard)
        resource.setrlimit(kind, (limit, limit))
    if sys.platform == "linux" and _prctl()(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0):
        raise PermissionError("the worker cannot set no_new_privs")


def is_confined() -> bool:
    """Whether a set-id program would run without its rights here, as it does in a worker."""
    return sys.platform == "linux" and bool(_prctl()(_PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0))


@cache
def _prctl() -> Callable[..., int]:
    import ctypes

    prctl = ctypes.CDLL(None).prctl
    prctl.argtypes = [ctypes.c_int, *[ctypes.c_ulong] * 4]
    return prctl
