"""Which version of agentctl each host's agentd runs, asked through the relay."""

import re
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TYPE_CHECKING

from msgspec import Struct

from agentctl.core.errors import AgentctlError, Denied
from agentctl.core.problems import Problem
from agentctl.fleet import wire
from agentctl.fleet.access import Caller
from agentctl.store.ledger.roster import Roster, names_in

if TYPE_CHECKING:
    from agentctl.fleet.dispatch import Relay

# A peer is told this host's own version, and a local caller those of the ledger's hosts.
METHOD = "io.agentctl.Versions"
MAX_SECONDS = 60
# The only release that lacks the method.
_FIRST_RELEASE = "0.1.0"
_HOSTS_AT_ONCE = 128


class HostVersion(Struct, frozen=True):
    host: str
    version: str | None
    problem: Problem | None = None

    @classmethod
    def unknown(cls, host: str, error: AgentctlError) -> "HostVersion":
        message = f"the version of host {host!r} is unknown: {error.message}"
        return cls(host, None, Problem("self", error.code, message, error.hint))


class Versions(Struct):
    hosts: list[HostVersion]


class OwnVersion(Struct):
    version: str


def versions_for(
    caller: Caller, roster: Roster, seconds: float, relay: "Relay"
) -> list[HostVersion]:
    """As root."""
    if not caller.reads_all:
        raise Denied(
            f"{caller.name!r} may not ask other hosts",
            hint="run it with sudo, or as a member of the group `agentctl`",
        )
    call = wire.call(METHOD, caller=caller.name)
    ask = partial(_version_of, roster, relay, call, time.monotonic() + seconds)
    with ThreadPoolExecutor(_HOSTS_AT_ONCE) as pool:
        return list(pool.map(ask, names_in(roster.folder / "hosts")))


def _version_of(
    roster: Roster, relay: "Relay", call: bytes, deadline: float, name: str
) -> HostVersion:
    try:
        reply = relay(roster.host(name), call, deadline, roster.folder)
        own: OwnVersion = wire.read_reply(reply, OwnVersion, f"host {name!r}")
    except AgentctlError as error:
        if error.code == "unsupported":
            return HostVersion(name, _FIRST_RELEASE)
        return HostVersion.unknown(name, error)
    if re.fullmatch(r"[\w.+!-]{1,64}", own.version):
        return HostVersion(name, own.version)
    cause = AgentctlError("it answered with no version", hint="look into it", code="bad_answer")
    return HostVersion.unknown(name, cause)
