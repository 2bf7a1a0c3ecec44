"""The forced command of a peer's SSH key: it passes one query to this host's agentd."""

from pathlib import Path
from typing import Any, BinaryIO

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


def relay(source: BinaryIO, peer: str, socket_path: Path) -> bytes:
    """The reply. `peer` comes from authorized_keys, and replaces whatever the request says."""
    try:
        message = source.read(wire.MAX_REQUEST + 1).partition(wire.END)[0]
        try:
            call = msgspec.json.decode(message, type=_Call)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise AgentctlError(
                f"this key can only relay a query, and that is not one: {error}",
                hint="use agentctl on the enrolled host",
                code="bad_request",
            ) from error
        call.parameters["peer"] = peer
        return exchange(socket_path, to_json(call) + wire.END, MAX_TIMEOUT)
    except AgentctlError as error:
        return wire.failure(error)
