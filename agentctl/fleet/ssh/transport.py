"""What the two ways to reach a host, paramiko and the system's ssh, both offer."""

import pwd
from pathlib import Path
from typing import Protocol

from agentctl.core.process import Finished
from agentctl.fleet.ssh.keys import PublicKey
from agentctl.fleet.ssh.login import Login
from agentctl.store.ledger.entries import Host


class Transport(Protocol):
    def run(
        self, host: Host, login: Login, command: str, stdin: bytes, deadline: float, folder: Path
    ) -> Finished:
        """Raises unless the host has a key that `folder` trusts, and lets the login in."""

    def default_user(self, host: Host, operator: pwd.struct_passwd, deadline: float) -> str: ...

    def host_key(self, host: Host, kinds: list[str], deadline: float) -> PublicKey | None:
        """The host's key of the first of these kinds that it has. Nothing vouches for it."""

    def known_to_operator(self, host: Host, deadline: float) -> PublicKey | None:
        """The host's key, if the operator's own known_hosts vouches for it."""


def transport_of(host: Host) -> Transport:
    # Importing paramiko takes longer than most queries.
    if host.transport == "openssh":
        from agentctl.fleet.ssh import openssh

        return openssh
    from agentctl.fleet.ssh import direct

    return direct
