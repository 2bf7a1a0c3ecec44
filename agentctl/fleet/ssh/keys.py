"""The folder `ssh/`: the relay key, and the key that is pinned for each host."""

import base64
import binascii
import hashlib
from pathlib import Path
from typing import NamedTuple

from agentctl.core.files import MIB, read_text
from agentctl.core.writes import replace_file, storing, unchanged_from_now

# The algorithms with which each kind of host key signs, the best first.
ALGORITHMS = {
    "ssh-ed25519": ("ssh-ed25519",),
    "ecdsa-sha2-nistp256": ("ecdsa-sha2-nistp256",),
    "ecdsa-sha2-nistp384": ("ecdsa-sha2-nistp384",),
    "ecdsa-sha2-nistp521": ("ecdsa-sha2-nistp521",),
    "ssh-rsa": ("rsa-sha2-512", "rsa-sha2-256"),
}


class PublicKey(NamedTuple):
    kind: str
    blob: bytes

    @staticmethod
    def parse(text: str) -> "PublicKey | None":
        """From `KIND BASE64 [COMMENT]`."""
        try:
            kind, encoded, *_ = text.split()
            blob = base64.b64decode(encoded, validate=True)
        except (ValueError, binascii.Error):
            return None
        is_whole = blob.startswith(len(kind).to_bytes(4) + kind.encode())
        return PublicKey(kind, blob) if kind in ALGORITHMS and is_whole else None

    @property
    def fingerprint(self) -> str:
        return "SHA256:" + base64.b64encode(hashlib.sha256(self.blob).digest()).decode().rstrip("=")

    def __str__(self) -> str:
        return f"{self.kind} {base64.b64encode(self.blob).decode()}"


def relay_key_path(folder: Path) -> Path:
    return folder / "ssh/relay_key"


def known_hosts_path(folder: Path) -> Path:
    return folder / "ssh/known_hosts"


def pinned(folder: Path, name: str) -> list[PublicKey]:
    """Pins go by the ledger's name, so a new address alone never makes a new key trusted."""
    lines = [line.split(None, 1) for line in _lines(folder)]
    keys = [PublicKey.parse(words[-1]) for words in lines if words[:1] == [name.lower()]]
    return [key for key in keys if key]


def pin(folder: Path, name: str, key: PublicKey | None) -> bool:
    """Make this the host's only key; with none, forget the host. Gives whether that is a change."""
    if pinned(folder, name) == ([key] if key else []):
        return False
    check = unchanged_from_now(path := known_hosts_path(folder))
    lines = [line for line in _lines(folder) if line.split()[:1] != [name.lower()]]
    lines += [f"{name.lower()} {key}"] if key else []
    make_folder(folder / "ssh")
    replace_file(path, "".join(f"{line}\n" for line in lines).encode(), 0o644, check)
    return True


def has_authorities(folder: Path) -> bool:
    return any(line.lstrip().startswith("@cert-authority") for line in _lines(folder))


def make_folder(path: Path) -> None:
    """Open to all whatever the umask: sshd and ssh read these folders as other users."""
    if not path.is_dir():
        make_folder(path.parent)
        with storing(path):
            path.mkdir(exist_ok=True)
            path.chmod(0o755)


def _lines(folder: Path) -> list[str]:
    path = known_hosts_path(folder)
    return read_text(path, 16 * MIB).splitlines() if path.exists() else []
