"""Whose identity a connection uses: the relay key's, or the operator's own."""

import os
import pwd
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

# A query's connection is probed this often, and given up after this many probes with no answer.
SECONDS_BETWEEN_PROBES = 5
PROBES = 2


class Login(NamedTuple):
    # On the other host.
    user: str
    # With none, the operator's own agent and keys.
    relay_key: Path | None = None


def seconds_to_connect(seconds: float) -> float:
    """How long a query with this much time left waits for a first word from a host's sshd."""
    return max(10, seconds / 6)


def operator() -> pwd.struct_passwd:
    """Who runs this command. Under sudo, that is who ran sudo."""
    if os.geteuid() == 0:
        with suppress(KeyError, ValueError, OverflowError):
            return pwd.getpwuid(int(os.environ["SUDO_UID"]))
    return pwd.getpwuid(os.geteuid())


def as_operator() -> dict[str, Any]:
    """Options for `Popen`. What the operator's own settings name is then never run as root."""
    account = operator()
    if account.pw_uid == os.geteuid():
        return {}
    names = {"HOME": account.pw_dir, "USER": account.pw_name, "LOGNAME": account.pw_name}
    return {
        "env": {**os.environ, **names},
        "user": account.pw_uid,
        "group": account.pw_gid,
        "extra_groups": os.getgrouplist(account.pw_name, account.pw_gid),
    }


def read_own_file(account: pwd.struct_passwd, name: str) -> bytes:
    """A file of `~/.ssh`, or nothing. A link to another user's key gives nothing either."""
    path = Path(account.pw_dir, ".ssh", name)
    with suppress(OSError), open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
        status = os.fstat(file.fileno())
        if status.st_uid == account.pw_uid or status.st_mode & 0o004:
            return file.read(status.st_size) or b""
    return b""
