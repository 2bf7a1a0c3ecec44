"""Which version of agentctl each host's agentd runs, asked through the relay."""

import re
import time
from concurrent.futures import ThreadPoolExecutor

from msgspec import Struct

from agentctl.core.errors import AgentctlError, Denied
from agentctl.core.problems import Problem
from agentctl.fleet import audit, wire
from agentctl.fleet.access import Caller
from agentctl.fleet.proxy import exchange
from agentctl.fleet.routing import PROXY_GRACE_SECONDS
from agentctl.store.ledger.roster import Roster, names_in
from agentctl.store.places import socket_path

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


def ask_agentd(seconds: float) -> list[HostVersion]:
    call = wire.call(METHOD, timeout=seconds)
    reply = exchange(socket_path(), call, seconds + PROXY_GRACE_SECONDS)
    answer: Versions = wire.read_reply(reply, Versions, "agentd")
    return answer.hosts


def versions_for(caller: Caller, roster: Roster, seconds: float) -> list[HostVersion]:
    """As root. It reads no agent, so only a refusal is logged."""
    if not caller.reads_all:
        error = Denied(
            f"{caller.name!r} may not ask other hosts",
            hint="run it with sudo, or as a member of the group `agentctl`",
        )
        audit.record("denied", caller, roster.here.operator_group, reason=error.message)
        raise error
    deadline = time.monotonic() + seconds
    with ThreadPoolExecutor(_HOSTS_AT_ONCE) as pool:
        names = names_in(roster.folder / "hosts")
        return list(pool.map(lambda name: _version_of(name, caller, roster, deadline), names))


def _version_of(name: str, caller: Caller, roster: Roster, deadline: float) -> HostVersion:
    from agentctl.fleet.ssh import relay

    try:
        reply = relay(
            roster.host(name), wire.call(METHOD, caller=caller.name), deadline, roster.folder
        )
        own: OwnVersion = wire.read_reply(reply, OwnVersion, f"host {name!r}")
    except AgentctlError as error:
        if error.code == "unsupported":
            return HostVersion(name, _FIRST_RELEASE)
        return HostVersion.unknown(name, error)
    if re.fullmatch(r"[\w.+!-]{1,64}", own.version):
        return HostVersion(name, own.version)
    cause = AgentctlError("it answered with no version", hint="look into it", code="bad_answer")
    return HostVersion.unknown(name, cause)
