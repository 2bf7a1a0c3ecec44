"""The hosts that this one asks, and the peers that may ask it."""

import os
from collections import Counter
from typing import Any

from agentctl.core.errors import AgentctlError
from agentctl.core.problems import Problem
from agentctl.fleet import wire
from agentctl.fleet.access import identify
from agentctl.fleet.proxy import exchange
from agentctl.fleet.routing import PROXY_GRACE_SECONDS
from agentctl.fleet.ssh import borrowed
from agentctl.fleet.ssh.keys import pinned
from agentctl.fleet.versions import METHOD, HostVersion, Versions, versions_for
from agentctl.store.ledger.roster import Roster, names_in
from agentctl.store.places import socket_path

_FIELDS = (
    *("address", "port", "transport", "ssh_user", "agents", "fingerprint"),
    *("version", "version_error"),
)


def listing(seconds: float | None) -> list[dict[str, Any]]:
    """With no `seconds`, no host is asked for its version."""
    roster = Roster()
    hosted = Counter(member.host for member in roster.members.values())
    hosts = {name: roster.host(name) for name in names_in(roster.folder / "hosts")}
    asked = _versions(roster, list(hosts), seconds) if hosts and seconds else []
    versions = {each.host: (each.version, each.problem) for each in asked}
    items: list[dict[str, Any]] = []
    for name, host in hosts.items():
        keys = pinned(roster.folder, name)
        route = (host.address or name, host.port, host.transport, host.ssh_user)
        version = versions.get(name, (None, None))
        values = (*route, hosted[name], keys[0].fingerprint if keys else None, *version)
        items.append({"name": name, "role": "host", **dict(zip(_FIELDS, values, strict=True))})
    peers = sorted(roster.here.peers)
    return [*items, *({"name": name, "role": "peer", **dict.fromkeys(_FIELDS)} for name in peers)]


def _versions(roster: Roster, names: list[str], seconds: float) -> list[HostVersion]:
    try:
        if not os.geteuid():
            return versions_for(identify(0, roster), roster, seconds, borrowed.relay)
        call = wire.call(METHOD, timeout=seconds)
        reply = exchange(socket_path(), call, seconds + PROXY_GRACE_SECONDS)
        answer: Versions = wire.read_reply(reply, Versions, "agentd")
    except AgentctlError as error:
        cause = Problem("self", error.code, f"no host was asked: {error.message}", error.hint)
        return [HostVersion(name, None, cause) for name in names]
    return answer.hosts
