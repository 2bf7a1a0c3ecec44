"""Calling agentd on this host."""

import socket
import time
from contextlib import suppress
from pathlib import Path

from agentctl.core.errors import AgentctlError, TimedOut
from agentctl.fleet import wire


class NoProxy(AgentctlError):
    code = "unreachable"


def exchange(path: Path, request: bytes, seconds: float, to_begin: float | None = None) -> bytes:
    """Send one message, and give back all that agentd sends in return.

    `to_begin` is a shorter time, for the first byte of that.
    """
    deadline, to_begin = time.monotonic() + seconds, to_begin or seconds
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(to_begin)
        try:
            connection.connect(str(path))
        except OSError as error:
            raise NoProxy(
                f"cannot reach agentd at {path}: {error.strerror or error}",
                hint="start it with `sudo systemctl start agentd.socket` or `sudo agentd serve`; "
                "root needs no daemon",
            ) from error
        reply = bytearray()
        try:
            # If it has refused early, its reason is waiting to be read.
            with suppress(BrokenPipeError):
                connection.sendall(request)
            while not reply.endswith(wire.END):
                left = deadline - time.monotonic()
                connection.settimeout(max(0.001, left if reply else min(left, to_begin)))
                if not (chunk := connection.recv(1 << 20)):
                    break
                reply += chunk
        except TimeoutError:
            raise TimedOut(
                f"agentd did not answer in {seconds:.0f} seconds",
                hint="see its state with `systemctl status agentd`",
            ) from None
        except ConnectionResetError:
            pass
        return bytes(reply)
