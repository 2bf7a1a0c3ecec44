"""What the two ways to reach a host, paramiko and the system's ssh, both offer."""

import pwd
import time
from collections.abc import Callable, Generator
from contextlib import closing
from pathlib import Path
from typing import Protocol

from agentctl.core.process import Finished, too_much_output
from agentctl.fleet import wire
from agentctl.fleet.ssh.failures import too_slow
from agentctl.fleet.ssh.keys import PublicKey
from agentctl.fleet.ssh.login import Login
from agentctl.store.ledger.entries import Host


class Session(Protocol):
    """One command on another host, on a connection of its own. One thread uses it at a time."""

    # The command's exit status, once `talk` has met its end.
    status: int | None
    # Only the end of it.
    stderr: bytearray

    def talk(self, stdin: bytes, deadline: float, is_last: bool) -> Generator[bytes, None, None]:
        """Send this, and yield the output until the command ends. `is_last` ends its input.

        While there is no output it yields b"" a few times a second, so the reader can give up.
        """

    def is_idle(self) -> bool:
        """Whether the command seems to be there still, with no output waiting."""

    def close(self) -> None: ...


class Transport(Protocol):
    def start(
        self, host: Host, login: Login, command: str, deadline: float, folder: Path
    ) -> Session:
        """Unless `folder` trusts the host's key and the login is let in, this or `talk` raises."""

    def default_user(self, host: Host, operator: pwd.struct_passwd, deadline: float) -> str: ...

    def host_key(self, host: Host, kinds: list[str], deadline: float) -> PublicKey | None:
        """The host's key of the first of these kinds that it has. Nothing vouches for it."""

    def known_to_operator(self, host: Host, deadline: float) -> PublicKey | None:
        """The host's key, if the operator's own known_hosts vouches for it."""


def run(
    host: Host,
    login: Login,
    command: str,
    stdin: bytes,
    deadline: float,
    folder: Path,
    quiet: float | None = None,
    on_output: Callable[[bytes], object] = lambda _: None,
) -> Finished:
    """Neither the login nor a gap in the output may last longer than `quiet` seconds."""

    def next_by() -> float:
        return min(deadline, time.monotonic() + quiet) if quiet else deadline

    stdout, due = bytearray(), next_by()
    with (
        closing(transport_of(host).start(host, login, command, due, folder)) as session,
        closing(session.talk(stdin, deadline, is_last=True)) as output,
    ):
        for chunk in output:
            if chunk:
                add_output(stdout, chunk)
                on_output(chunk)
                due = next_by()
            elif time.monotonic() >= due:
                raise too_slow(host)
    return Finished.of(session.status or 0, stdout, session.stderr)


def add_output(stdout: bytearray, chunk: bytes) -> None:
    stdout += chunk
    if len(stdout) > wire.MAX_REPLY:
        raise too_much_output(wire.MAX_REPLY)


def transport_of(host: Host) -> Transport:
    # Importing paramiko takes longer than most queries.
    if host.transport == "openssh":
        from agentctl.fleet.ssh import openssh

        return openssh
    from agentctl.fleet.ssh import direct

    return direct
