"""The one call that is no query: which version runs here, or on the ledger's hosts."""

from importlib.metadata import version
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from agentctl.core.errors import Denied
from agentctl.fleet import audit, wire
from agentctl.fleet.access import Caller, as_peer
from agentctl.fleet.versions import MAX_SECONDS, OwnVersion, Versions, versions_for
from agentctl.store.ledger.roster import Roster
from agentd.lending import connections

# Read now, since an upgrade replaces the files under a daemon that goes on running.
_RUNNING = OwnVersion(version("agentctl"))

_Name = Annotated[str, Meta(min_length=1, max_length=256)]


class _Parameters(Struct):
    schema: Literal[1]
    timeout: Annotated[float, Meta(gt=0, le=MAX_SECONDS)] = 5
    peer: _Name | None = None
    caller: _Name | None = None


class _Call(Struct):
    method: Literal["io.agentctl.Versions"]
    parameters: _Parameters


def tell_versions(message: bytes, caller: Caller, roster: Roster) -> bytes | None:
    """None for any other call. It reads no agent, so only a refusal is logged."""
    try:
        asked = msgspec.json.decode(message, type=_Call).parameters
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None
    try:
        if asked.peer:
            as_peer(caller := caller._replace(peer=asked.peer, claimed=asked.caller), roster)
            return wire.reply(_RUNNING)
        return wire.reply(Versions(versions_for(caller, roster, asked.timeout, connections.relay)))
    except Denied as error:
        audit.record("denied", caller, roster.here.operator_group, reason=error.message)
        raise
