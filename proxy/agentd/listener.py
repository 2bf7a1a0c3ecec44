"""The listening socket: systemd's, or our own."""

import os
import socket
import stat
from pathlib import Path

from agentctl.core.errors import AgentctlError

_FIRST_PASSED_DESCRIPTOR = 3


def listen(path: Path) -> socket.socket:
    if os.environ.get("LISTEN_PID") == str(os.getpid()) and os.environ.get("LISTEN_FDS") == "1":
        listener = socket.socket(fileno=_FIRST_PASSED_DESCRIPTOR)
        if listener.family != socket.AF_UNIX:
            raise _cannot(path, "systemd passed a socket that cannot name its caller")
        listener.set_inheritable(False)
        listener.setblocking(True)
        return listener
    try:
        if not path.parent.exists():
            path.parent.mkdir(parents=True)
            path.parent.chmod(0o755)
        _check_folder(path)
        _clear_stale(path)
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(str(path))
        # Anyone may knock: the kernel says who it is, and the ledger what they may read.
        path.chmod(0o666)
    except OSError as error:
        raise _cannot(path, error.strerror or str(error)) from error
    listener.listen(socket.SOMAXCONN)
    return listener


def _check_folder(path: Path) -> None:
    folder = path.parent.stat()
    is_open = folder.st_mode & 0o022 and not folder.st_mode & stat.S_ISVTX
    if folder.st_uid != 0 or is_open:
        raise _cannot(path, "another user could put a socket of their own in its place")


def _clear_stale(path: Path) -> None:
    if path.is_socket():
        with socket.socket(socket.AF_UNIX) as probe:
            if probe.connect_ex(str(path)) == 0:
                raise _cannot(path, "agentd is already listening there")
        path.unlink()


def _cannot(path: Path, cause: str) -> AgentctlError:
    return AgentctlError(
        f"cannot listen on {path}: {cause}",
        hint="set AGENTCTL_SOCKET to a free path in a folder of root's",
        code="cannot_listen",
    )
