"""The hosts that this one asks, and the peers that may ask it."""

import os
from collections import Counter

from agentctl.core.errors import AgentctlError
from agentctl.core.problems import Problem
from agentctl.fleet import wire
from agentctl.fleet.access import identify
from agentctl.fleet.proxy import exchange
from agentctl.fleet.routing import PROXY_GRACE_SECONDS
from agentctl.fleet.ssh import borrowed
from agentctl.fleet.ssh.keys import pinned
from agentctl.fleet.versions import METHOD, Versions, versions_for
from agentctl.store.ledger.roster import Roster, names_in
from agentctl.store.places import socket_path

_FIELDS = ("address", "port", "transport", "ssh_user", "agents", "fingerprint", "version")


def listing(seconds: float | None) -> tuple[list[dict[str, object]], list[Problem]]:
    """Also says why a version is unknown. With no `seconds`, no host is asked for it."""
    roster = Roster()
    hosted = Counter(member.host for member in roster.members.values())
    hosts = [roster.host(name) for name in names_in(roster.folder / "hosts")]
    versions, causes = _versions(roster, seconds) if hosts and seconds else ({}, [])
    items: list[dict[str, object]] = []
    for host in hosts:
        name, keys = host.name, pinned(roster.folder, host.name)
        route = (host.address or name, host.port, host.transport, host.ssh_user)
        values = (*route, hosted[name], keys[0].fingerprint if keys else None, versions.get(name))
        items.append({"name": name, "role": "host", **dict(zip(_FIELDS, values, strict=True))})
    items += [
        {"name": name, "role": "peer", **dict.fromkeys(_FIELDS)}
        for name in sorted(roster.here.peers)
    ]
    return items, causes


def _versions(roster: Roster, seconds: float) -> tuple[dict[str, str | None], list[Problem]]:
    try:
        if os.geteuid():
            call = wire.call(METHOD, timeout=seconds)
            reply = exchange(socket_path(), call, seconds + PROXY_GRACE_SECONDS)
            answer: Versions = wire.read_reply(reply, Versions, "agentd")
        else:
            answer = Versions(versions_for(identify(0, roster), roster, seconds, borrowed.relay))
    except AgentctlError as error:
        message = f"no host's version is known: {error.message}"
        return {}, [Problem("self", error.code, message, error.hint)]
    causes = [each.problem for each in answer.hosts if each.problem]
    return {each.host: each.version for each in answer.hosts}, causes
