"""Reaching a host with the system's ssh, which knows jump hosts and certificate authorities."""

import os
import pwd
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from agentctl.core.errors import AgentctlError, TimedOut
from agentctl.core.process import Finished, run_child
from agentctl.fleet import wire
from agentctl.fleet.ssh import failures
from agentctl.fleet.ssh.keys import ALGORITHMS, PublicKey, known_hosts_path, pinned
from agentctl.fleet.ssh.login import Login, as_operator, operator
from agentctl.store.ledger.entries import Host

_SSH_FAILED = 255
# These win over ssh_config, which is left to say how to get there.
_ALWAYS = (
    "BatchMode=yes",
    "ClearAllForwardings=yes",
    # A shared connection was checked against other host keys, and opened by another identity.
    "ControlPath=none",
    "ForwardAgent=no",
    "ForwardX11=no",
    "PermitLocalCommand=no",
    "RemoteCommand=none",
    "RequestTTY=no",
    "UpdateHostKeys=no",
)
_NO_LOGIN = "PreferredAuthentications=none"


def run(
    host: Host, login: Login, command: str, stdin: bytes, deadline: float, folder: Path
) -> Finished:
    options = [*_trusting(known_hosts_path(folder)), "StrictHostKeyChecking=yes", "LogLevel=ERROR"]
    # Without a pin, a certificate must name the host as ssh_config does.
    if is_pinned := bool(pinned(folder, host.name)):
        options.append(f"HostKeyAlias={host.name.lower()}")
    if login.relay_key:
        options += [f"IdentityFile={_quoted(login.relay_key)}", "IdentitiesOnly=yes"]
        options += ["IdentityAgent=none", "PreferredAuthentications=publickey"]
    flags = ["-l", login.user]
    done = _ssh(host, options, flags, deadline, command, stdin, is_relay=bool(login.relay_key))
    if done.status != _SSH_FAILED:
        return done
    # A jump host's refusal is followed by a line of its own, so only the last is this host's.
    cause = failures.last_line(done)
    if cause == "Host key verification failed.":
        raise failures.changed_key(host) if is_pinned else failures.unknown_key(host)
    if "Permission denied (" in cause:
        raise failures.login_refused(host, login)
    raise _unreachable(host, done)


def default_user(host: Host, operator: pwd.struct_passwd, deadline: float) -> str:
    settings = _ssh(host, [], ["-G"], deadline).stdout.decode(errors="replace")
    found = re.search(r"^user (.+)$", settings, re.MULTILINE)
    return found[1] if found else operator.pw_name


def host_key(host: Host, kinds: list[str], deadline: float) -> PublicKey | None:
    algorithms = ",".join(name for kind in kinds for name in ALGORITHMS[kind])
    with _scratch_file() as seen:
        options = [*_trusting(Path(seen.name)), "StrictHostKeyChecking=accept-new", _NO_LOGIN]
        options += [f"HostKeyAlgorithms={algorithms}", "LogLevel=INFO"]
        done = _ssh(host, options, [], deadline)
        line = seen.read().decode(errors="replace")
    if not line and "no matching host key type" not in done.stderr:
        raise _unreachable(host, done)
    return PublicKey.parse(line.partition(" ")[2])


def known_to_operator(host: Host, deadline: float) -> PublicKey | None:
    with _scratch_file() as log:
        options = ["StrictHostKeyChecking=yes", "LogLevel=DEBUG1", _NO_LOGIN]
        _ssh(host, options, ["-E", log.name], deadline)
        text = log.read().decode(errors="replace")
    shown = re.search(r"^debug1: Server host \w+: (\S+) (SHA256:[\w+/]+)", text, re.MULTILINE)
    if not shown or not re.search(r"^debug1: Host '.*' is known and matches", text, re.MULTILINE):
        return None
    kind = shown[1].removesuffix("-cert-v01@openssh.com")
    key = host_key(host, [kind], deadline) if kind in ALGORITHMS else None
    return key if key and key.fingerprint == shown[2] else None


def _ssh(
    host: Host,
    options: Sequence[str],
    flags: Sequence[str],
    deadline: float,
    command: str = "true",
    stdin: bytes = b"",
    is_relay: bool = False,
) -> Finished:
    words = ["ssh", *flags, *(f"-o{option}" for option in (*_ALWAYS, *options))]
    words += ["-p", str(host.port)] if host.port else []
    words += ["--", host.address or host.name, command]
    identity = {} if is_relay else as_operator()
    try:
        return run_child(words, stdin, deadline, wire.MAX_REPLY, cwd="/", **identity)
    except TimedOut:
        raise failures.too_slow(host) from None
    except OSError as error:
        raise AgentctlError(
            f"cannot run ssh for host {host.name!r}: {error.strerror}",
            hint="install OpenSSH's client; on Debian, `sudo apt install openssh-client`",
            code="no_ssh",
        ) from error


def _trusting(known_hosts: Path) -> list[str]:
    """Options that make this file the only word on host keys."""
    return [
        f"UserKnownHostsFile={_quoted(known_hosts)}",
        "GlobalKnownHostsFile=/dev/null",
        "KnownHostsCommand=none",
        "VerifyHostKeyDNS=no",
        "NoHostAuthenticationForLocalhost=no",
        "CheckHostIP=no",
    ]


def _quoted(path: Path) -> str:
    text = str(path).replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%")
    return f'"{text}"'


@contextmanager
def _scratch_file() -> Iterator[IO[bytes]]:
    """For ssh to write as the operator. We read it by descriptor, never again by its name."""
    with tempfile.NamedTemporaryFile(prefix="agentctl-") as file:
        os.fchown(file.fileno(), operator().pw_uid, -1)
        yield file


def _unreachable(host: Host, done: Finished) -> AgentctlError:
    # With a jump host, the cause comes before ssh's own last words.
    return failures.unreachable(host, "; ".join(done.stderr.splitlines()[-3:])[:400])
