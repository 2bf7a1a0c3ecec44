"""The forced command of a peer's SSH key: it passes queries to this host's agentd, one by one."""

import os
import select
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from agentctl.core.errors import AgentctlError
from agentctl.fleet import wire
from agentctl.fleet.proxy import exchange
from agentctl.verbs.answer import to_json
from agentctl.verbs.queries import MAX_TIMEOUT


class _Call(Struct):
    method: str
    parameters: dict[str, Any]


def relay(source: int, peer: str, socket_path: Path) -> Iterator[bytes]:
    """What to send back. `peer` comes from authorized_keys, and replaces what a request says."""
    keys = _authorized_keys()
    messages = _messages(source, time.monotonic() + wire.RELAY_SECONDS)
    # It tells the peer that, unlike the relay of 0.1.0, this one needs no end to its input.
    yield wire.HEARD
    yield _reply_to(next(messages, b""), peer, socket_path)
    for message in messages:
        # sshd checks a key only at login. Leaving without an answer makes the peer log in again.
        if _authorized_keys() != keys:
            return
        yield wire.HEARD
        yield _reply_to(message, peer, socket_path)


def _messages(source: int, deadline: float) -> Iterator[bytes]:
    """One that is too long is cut, and is the last."""
    data = b""
    while (seconds := deadline - time.monotonic()) > 0:
        message, end, rest = data.partition(wire.END)
        if len(message) > wire.MAX_REQUEST:
            yield message[: wire.MAX_REQUEST + 1]
            return
        if end:
            yield message
            data = rest
        elif select.select([source], [], [], seconds)[0]:
            if not (chunk := os.read(source, 1 << 16)):
                yield from [data] if data.strip() else []
                return
            data += chunk


def _authorized_keys() -> bytes | None:
    try:
        return Path("~/.ssh/authorized_keys").expanduser().read_bytes()
    except (OSError, RuntimeError):
        return None


def _reply_to(message: bytes, peer: str, socket_path: Path) -> bytes:
    try:
        try:
            call = msgspec.json.decode(message, type=_Call)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise AgentctlError(
                f"this key can only relay a query, and that is not one: {error}",
                hint="use agentctl on the enrolled host",
                code="bad_request",
            ) from error
        call.parameters["peer"] = peer
        reply = exchange(socket_path, to_json(call) + wire.END, MAX_TIMEOUT)
        # The peer reads until the end of a message, so it must get one.
        wire.check_whole(reply, "agentd")
        return reply
    except AgentctlError as error:
        return wire.failure(error)
