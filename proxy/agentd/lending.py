"""Lending the open connections to root's command line, which can read the relay key anyway."""

import time
from collections.abc import Callable
from contextlib import suppress

import msgspec

from agentctl.fleet import wire
from agentctl.fleet.ssh.borrowed import Call
from agentctl.fleet.ssh.kept import Connections
from agentctl.store.ledger.entries import Host
from agentctl.store.places import config_dir
from agentctl.verbs.queries import MAX_TIMEOUT

connections = Connections()


def lend(message: bytes, uid: int, send: Callable[[bytes], object]) -> bytes | None:
    """The other host's reply; or None, if this is not root asking for one."""
    errand = None
    with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        if uid == 0:
            errand = msgspec.json.decode(message, type=Call).parameters
    if errand is None:
        return None
    if errand.folder != str(config_dir()):
        return b""
    host = msgspec.convert(errand.host, Host)
    send(wire.HEARD)
    deadline = time.monotonic() + min(errand.seconds, MAX_TIMEOUT)
    return connections.relay(host, bytes(errand.request) + wire.END, deadline, config_dir())
