"""The hosts that this one asks, and the peers that may ask it."""

import os
from collections import Counter
from collections.abc import Sequence

from agentctl.core.errors import AgentctlError
from agentctl.core.problems import Problem
from agentctl.fleet.access import identify
from agentctl.fleet.ssh.keys import pinned
from agentctl.fleet.versions import HostVersion, ask_agentd, versions_for
from agentctl.store.ledger.roster import Roster, names_in

_FIELDS = ("address", "port", "transport", "ssh_user", "agents", "fingerprint", "version")


def listing(seconds: float | None) -> tuple[list[dict[str, object]], list[Problem]]:
    """Also says why a version is unknown. With no `seconds`, no host is asked for it."""
    roster = Roster()
    hosted = Counter(member.host for member in roster.members.values())
    hosts = [roster.host(name) for name in names_in(roster.folder / "hosts")]
    asked = _versions(roster, [host.name for host in hosts], seconds) if hosts and seconds else []
    versions = {each.host: each.version for each in asked}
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
    return items, [each.problem for each in asked if each.problem]


def _versions(roster: Roster, names: Sequence[str], seconds: float) -> list[HostVersion]:
    try:
        if os.geteuid():
            return ask_agentd(seconds)
        return versions_for(identify(0, roster), roster, seconds)
    except AgentctlError as error:
        return [HostVersion.unknown(name, error) for name in names]
