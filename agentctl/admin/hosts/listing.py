"""The hosts that this one asks, and the peers that may ask it."""

from collections import Counter

from agentctl.fleet.ssh.keys import pinned
from agentctl.store.ledger.roster import Roster, names_in

_FIELDS = ("address", "port", "transport", "ssh_user", "agents", "fingerprint")


def listing() -> list[dict[str, object]]:
    roster = Roster()
    hosted = Counter(member.host for member in roster.members.values())
    items: list[dict[str, object]] = []
    for name in names_in(roster.folder / "hosts"):
        host, keys = roster.host(name), pinned(roster.folder, name)
        route = (host.address or name, host.port, host.transport, host.ssh_user)
        values = (*route, hosted[name], keys[0].fingerprint if keys else None)
        items.append({"name": name, "role": "host", **dict(zip(_FIELDS, values, strict=True))})
    peers = sorted(roster.here.peers)
    return [*items, *({"name": name, "role": "peer", **dict.fromkeys(_FIELDS)} for name in peers)]
