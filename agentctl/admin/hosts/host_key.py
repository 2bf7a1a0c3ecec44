"""Deciding which key is a host's own. Being the first that we saw is never enough."""

import re
import time
from collections.abc import Callable

from agentctl.core.errors import AgentctlError, BadInput
from agentctl.fleet.ssh.failures import SHOW_FINGERPRINT
from agentctl.fleet.ssh.keys import ALGORITHMS, PublicKey
from agentctl.fleet.ssh.transport import transport_of
from agentctl.store.ledger.entries import Host

# Asks a person whether this is the host's key.
Confirm = Callable[[Host, PublicKey], bool]


def parse_fingerprint(text: str) -> str:
    """Also from the whole line that ssh-keygen prints."""
    found = re.search(r"(?:^|(?i:sha256:))([A-Za-z0-9+/]{43})=?(?:\s|$)", text.strip())
    if not found:
        raise BadInput(
            f"cannot use {text[:80]!r} for --fingerprint: it is not SHA256: and 43 characters",
            hint=f"on that host, {SHOW_FINGERPRINT} prints it",
        )
    return f"SHA256:{found[1]}"


def key_with(host: Host, fingerprint: str, seconds: float) -> PublicKey:
    """A host shows one kind of key for each connection, and the fingerprint may be of any."""
    deadline, kinds = time.monotonic() + seconds, list(ALGORITHMS)
    while kinds and (key := transport_of(host).host_key(host, kinds, deadline)):
        if key.fingerprint == fingerprint:
            return key
        kinds.remove(key.kind)
    raise AgentctlError(
        f"host {host.name!r} has no key with the fingerprint {fingerprint}",
        hint=f"check its address, and on its console run {SHOW_FINGERPRINT}",
        code="wrong_fingerprint",
    )


def vouched_key(host: Host, confirm: Confirm | None, seconds: float) -> PublicKey:
    """The key that the operator knows already, or confirms now."""
    transport, deadline = transport_of(host), time.monotonic() + seconds
    if key := transport.known_to_operator(host, deadline):
        return key
    key = transport.host_key(host, list(ALGORITHMS), deadline)
    if key and confirm and confirm(host, key):
        return key
    shown = f"shows the {key.kind} key {key.fingerprint}" if key else "shows no usable key"
    raise AgentctlError(
        f"host {host.name!r} {shown}, and nothing vouches for it",
        hint=f"on its console run {SHOW_FINGERPRINT}, then run this command again with "
        "`--fingerprint SHA256:...`",
        code="unknown_host_key",
    )
