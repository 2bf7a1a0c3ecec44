"""The temporary file behind each replacement, and clearing away those that a kill left.

A writer holds a lock on its file, which the kernel frees when the writer dies. On Linux the file
has no name until it is whole.
"""

import fcntl
import os
import re
import stat
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

_OURS = re.compile(r"\.agentctl-[0-9a-f]{16}\.tmp")
# 0.1.0 named one for its target, and held no lock on it.
_UNLOCKED = re.compile(r"\.(.+)\.[0-9a-f]{8}\.tmp|\.agentctl-report\.\w{8}")
_LONGEST_WRITE_SECONDS = 600
_ACL = "system.posix_acl_access"


def put_in_place(
    target: Path, content: bytes, mode: int, check: Callable[[], object] | None = None
) -> None:
    """A link at `target` is replaced, not followed. `check` raises to call it off."""
    clear_scratch(target.parent, target.name)
    swap_in(target, content, mode, check)


def swap_in(target: Path, content: bytes, mode: int, check: Callable[[], object] | None) -> None:
    """`put_in_place`, in a folder that has been cleared."""
    scratch = target.with_name(f".agentctl-{os.urandom(8).hex()}.tmp")
    try:
        nameless = _open_nameless(target.parent)
        with open(_open_named(scratch) if nameless is None else nameless, "wb") as file:
            file.write(content)
            file.flush()
            _keep_access(target, file.fileno())
            os.fchmod(file.fileno(), mode)
            os.fsync(file.fileno())
            if nameless is not None:
                # With a descriptor, which an absolute path ignores, Python follows the link.
                os.link(f"/proc/self/fd/{nameless}", scratch, src_dir_fd=nameless)
            if check:
                check()
            os.replace(scratch, target)
    finally:
        scratch.unlink(missing_ok=True)


def _keep_access(target: Path, descriptor: int) -> None:
    """With another group or no ACL, the same mode lets other people in and locks some out."""
    with suppress(FileNotFoundError):
        # Whoever else owned it must not keep a way to write in what is now ours.
        if not (stat.S_ISREG((old := target.lstat()).st_mode) and old.st_uid == os.geteuid()):
            return
        # It may be a group that this user is not in.
        with suppress(OSError):
            os.fchown(descriptor, -1, old.st_gid)
        if hasattr(os, "getxattr"):
            # The folder may have given it one.
            with suppress(OSError):
                os.removexattr(descriptor, _ACL)
            with suppress(OSError):
                os.setxattr(descriptor, _ACL, os.getxattr(target, _ACL))


def clear_scratch(folder: Path, name: str | None = None, is_only_writer: bool = False) -> None:
    """Another program may name its files as 0.1.0 did, so give the `name` that is ours to write,
    unless the whole folder is. `is_only_writer` is for a caller with the lock that 0.1.0 took."""
    with suppress(OSError):
        for found in os.listdir(folder):
            if not found.startswith("."):
                continue
            if _OURS.fullmatch(found):
                _remove_if_left(folder / found, is_free=True)
            elif (old := _UNLOCKED.fullmatch(found)) and (not name or old[1] in (name, None)):
                _remove_if_left(folder / found, is_free=is_only_writer and bool(old[1]))


def _remove_if_left(path: Path, is_free: bool) -> None:
    with suppress(OSError):
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            status = os.fstat(descriptor)
            is_old = abs(time.time() - status.st_mtime) > _LONGEST_WRITE_SECONDS
            if status.st_uid == os.geteuid() and (is_free or is_old):
                path.unlink()
        finally:
            os.close(descriptor)


def _open_nameless(folder: Path) -> int | None:
    """None on macOS, and on a file system that has no such files."""
    if not (flag := getattr(os, "O_TMPFILE", 0)) or not os.path.isdir("/proc/self/fd"):
        return None
    try:
        descriptor = os.open(folder, flag | os.O_WRONLY, 0o600)
    except OSError:
        return None
    fcntl.flock(descriptor, fcntl.LOCK_EX)
    return descriptor


def _open_named(path: Path) -> int:
    while True:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        # Until it was locked, another writer could take it for a dead one's.
        if os.fstat(descriptor).st_nlink:
            return descriptor
        os.close(descriptor)
