"""This host's side of being trusted by others: its name and its relay key."""

import socket

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization as formats
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from agentctl.admin.editor import Editor
from agentctl.core.errors import BadInput
from agentctl.core.files import MIB, read_bytes
from agentctl.core.writes import replace_file, storing
from agentctl.fleet.ssh.failures import bad_relay_key
from agentctl.fleet.ssh.keys import PublicKey, make_folder, relay_key_path
from agentctl.store.ledger.files import Ledger
from agentctl.store.ledger.roster import valid_name


def own_name(ledger: Ledger, wanted: str | None) -> str:
    """A name, once given, stays: entries and other hosts refer to it."""
    present = ledger.this_host().name
    if wanted and present and wanted != present:
        raise BadInput(
            f"this host is named {present!r} already, not {wanted!r}",
            hint=f"use that name, or change it in {ledger.folder}/host.yaml",
            code="other_name",
        )
    return valid_name(present or wanted or socket.gethostname().partition(".")[0])


def take_name(ledger: Editor, name: str) -> list[str]:
    if (here := ledger.this_host()).name:
        return []
    ledger.put_this_host(here.updated(name=name))
    return [f"named this host {name!r}"]


def relay_key(ledger: Editor, renew: bool = False) -> tuple[PublicKey, list[str]]:
    """The public half, and what had to change. Hold the ledger's lock."""
    path, changes = relay_key_path(ledger.folder), []
    if renew or not path.exists():
        ledger.audit()
        make_folder(path.parent)
        made = Ed25519PrivateKey.generate().private_bytes(
            formats.Encoding.PEM, formats.PrivateFormat.OpenSSH, formats.NoEncryption()
        )
        replace_file(path, made)
        changes.append("made the relay key")
    with storing(path):
        if path.stat().st_mode & 0o077:
            ledger.audit()
            path.chmod(0o600)
            changes.append("closed the relay key to other users")
        text = read_bytes(path, MIB)
    try:
        private = formats.load_ssh_private_key(text, None)
    except (ValueError, TypeError, UnsupportedAlgorithm) as error:
        raise bad_relay_key(path, str(error)) from error
    line = private.public_key().public_bytes(formats.Encoding.OpenSSH, formats.PublicFormat.OpenSSH)
    public = PublicKey.parse(line.decode())
    if not (public and isinstance(private, Ed25519PrivateKey)):
        raise bad_relay_key(path, "it is not an Ed25519 key")
    if changes:
        replace_file(path.with_suffix(".pub"), line + b"\n", mode=0o644)
    return public, changes
