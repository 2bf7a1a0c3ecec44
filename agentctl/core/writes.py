"""Writing files so that a crash or a full disk leaves the old content or the new, never half."""

import fcntl
import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from agentctl.core.errors import AgentctlError
from agentctl.core.files import MIB, read_bytes
from agentctl.core.scratch import put_in_place, swap_in

_MAX_COMPARED_BYTES = 16 * MIB


class CannotStore(AgentctlError):
    code = "cannot_write"

    def __init__(self, path: Path, error: OSError) -> None:
        super().__init__(
            f"cannot write {path}: {error.strerror}",
            hint=f"check the space with `df`, and the owner and mode with `ls -ld {path.parent}`",
        )


@contextmanager
def storing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise CannotStore(path, error) from error


def replace_file(
    path: Path,
    content: bytes,
    mode: int = 0o600,
    check: Callable[[], object] | None = None,
    is_one_of_many: bool = False,
) -> None:
    """A link stays and its target is replaced. A file that exists keeps its mode, group and ACL.

    For a file that others may edit, `check` raises if they have. It runs after the sync, which
    can take seconds, and just before the rename. Whoever writes many files of one folder clears and
    syncs it once, since clearing reads it whole.
    """
    target = Path(os.path.realpath(path))
    with storing(path):
        target.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileNotFoundError):
            mode = stat.S_IMODE(target.stat().st_mode)
        if is_one_of_many and not path.is_symlink():
            swap_in(target, content, mode, check)
        else:
            put_in_place(target, content, mode, check)
            sync_folder(target.parent)


def unchanged_from_now(path: Path) -> Callable[[], None]:
    """A `check` for `replace_file`. Make it before reading what the new content is built from."""

    def content() -> bytes | None:
        with suppress(OSError, AgentctlError):
            return read_bytes(path, _MAX_COMPARED_BYTES)
        return None

    before = content()

    def check() -> None:
        if content() != before:
            raise AgentctlError(
                f"left {path} alone: something else changed it meanwhile",
                hint="run the command again",
                code="conflict",
            )

    return check


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def append_lines(path: Path, lines: bytes, mode: int = 0o600, durable: bool = True) -> None:
    """Append whole lines, or nothing. Any number of processes may do so at once."""
    with storing(path):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        flags = os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_NONBLOCK
        descriptor = os.open(path, flags, mode)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            # Erasing puts another file in its place, while it holds the lock.
            while not os.fstat(descriptor).st_nlink:
                descriptor, replaced = os.open(path, flags, mode), descriptor
                os.close(replaced)
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            size = os.fstat(descriptor).st_size
            # A writer that was killed may have left half a line, which must not spoil this one.
            if size and os.pread(descriptor, 1, size - 1) != b"\n":
                lines = b"\n" + lines
            try:
                while lines:
                    lines = lines[os.write(descriptor, lines) :]
                if durable:
                    os.fsync(descriptor)
            except OSError:
                os.ftruncate(descriptor, size)
                raise
        finally:
            os.close(descriptor)
