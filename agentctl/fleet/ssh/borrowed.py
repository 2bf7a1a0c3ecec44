"""Root's use of agentd's open connections. Root has checked and logged the query itself."""

import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from msgspec import Raw, Struct

from agentctl.core.errors import AgentctlError
from agentctl.fleet import ssh, wire
from agentctl.fleet.proxy import exchange
from agentctl.store.ledger.entries import Host
from agentctl.store.places import SYSTEM_CONFIG, socket_path


class Errand(Struct, forbid_unknown_fields=True):
    schema: Literal[1]
    folder: str
    host: dict[str, Any]
    request: Raw
    seconds: float


class Call(Struct):
    method: Literal["io.agentctl.Relay"]
    parameters: Errand


def relay(host: Host, request: bytes, deadline: float, folder: Path) -> bytes:
    """As `ssh.relay`, which it falls back on: root needs no daemon."""
    # A trial's ledger is not the daemon's, and the daemon has no SSH agent for a jump host.
    is_daemons = folder == SYSTEM_CONFIG or "AGENTCTL_SOCKET" in os.environ
    if is_daemons and not (host.transport == "openssh" and "SSH_AUTH_SOCK" in os.environ):
        reply = _from_agentd(host, request, deadline - time.monotonic(), folder)
        # Without the first, it has not taken the request; without the second, it was stopped.
        if reply.startswith(wire.HEARD) and reply.endswith(wire.END):
            try:
                wire.read_reply(reply, Raw, "agentd")
                return reply
            except AgentctlError as error:
                # ssh_config may need our environment, or to write, which agentd's unit forbids.
                is_agentds_own = host.transport == "openssh" and error.code == "unreachable"
                if not is_agentds_own or time.monotonic() >= deadline:
                    raise
    return ssh.relay(host, request, deadline, folder)


def _from_agentd(host: Host, request: bytes, seconds: float, folder: Path) -> bytes:
    call = wire.call(
        "io.agentctl.Relay",
        folder=str(folder),
        host=host.given(),
        request=Raw(request.removesuffix(wire.END)),
        seconds=seconds,
    )
    with suppress(AgentctlError):
        if seconds > 0:
            # A little longer, so that agentd can say why the host did not answer.
            return exchange(socket_path(), call, seconds + 0.1, wire.seconds_to_hear(seconds))
    return b""
