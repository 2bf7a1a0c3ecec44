"""Reaching a host with the system's ssh, which knows jump hosts and certificate authorities."""

import os
import pwd
import re
import selectors
import signal
import subprocess
import tempfile
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from agentctl.core.errors import AgentctlError, TimedOut
from agentctl.core.process import MAX_STDERR, Finished, has_ended, run_child
from agentctl.fleet import wire
from agentctl.fleet.ssh import failures
from agentctl.fleet.ssh.keys import ALGORITHMS, PublicKey, known_hosts_path, pinned
from agentctl.fleet.ssh.login import (
    PROBES,
    SECONDS_BETWEEN_PROBES,
    Login,
    as_operator,
    operator,
    seconds_to_connect,
)
from agentctl.store.ledger.entries import Host

_SSH_FAILED = 255
_SECONDS_BETWEEN_LOOKS = 0.1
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


class _Session:
    """An `ssh` that is our child. It needs no control socket, which agentd could not write."""

    def __init__(
        self, host: Host, login: Login, is_pinned: bool, child: "subprocess.Popen[bytes]"
    ) -> None:
        assert child.stdin and child.stdout and child.stderr
        self._host, self._login, self._is_pinned, self._child = host, login, is_pinned, child
        self._sink, self._output, self._complaints = child.stdin, child.stdout, child.stderr
        os.set_blocking(self._sink.fileno(), False)
        self.status: int | None = None
        self.stderr = bytearray()

    def talk(self, stdin: bytes, deadline: float, is_last: bool) -> Generator[bytes, None, None]:
        unsent = memoryview(stdin)
        with selectors.DefaultSelector() as selector:
            selector.register(self._sink, selectors.EVENT_WRITE)
            selector.register(self._output, selectors.EVENT_READ)
            selector.register(self._complaints, selectors.EVENT_READ)
            while selector.get_map() or not has_ended(self._child):
                if time.monotonic() >= deadline:
                    raise failures.too_slow(self._host)
                output = b""
                for key, _ in selector.select(
                    _SECONDS_BETWEEN_LOOKS if selector.get_map() else 0.001
                ):
                    if key.fileobj is self._sink:
                        if not (unsent := self._send(unsent)):
                            selector.unregister(self._sink)
                            if is_last:
                                self._sink.close()
                    elif not (chunk := os.read(key.fd, 1 << 16)):
                        selector.unregister(key.fileobj)
                    elif key.fileobj is self._output:
                        output = chunk
                    else:
                        self.stderr[:] = (self.stderr + chunk)[-MAX_STDERR:]
                yield output
        self.close()
        if self._child.returncode == _SSH_FAILED:
            raise self._failure()
        self.status = self._child.returncode

    def is_idle(self) -> bool:
        with selectors.DefaultSelector() as selector:
            selector.register(self._output, selectors.EVENT_READ)
            return not selector.select(0)

    def close(self) -> None:
        """It takes a jump host's `ssh` with it."""
        if self._child.returncode is None:
            # macOS refuses to signal a group that holds only zombies.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._child.pid, signal.SIGKILL)
        for pipe in (self._sink, self._output, self._complaints):
            pipe.close()
        self._child.wait()

    def _send(self, unsent: memoryview) -> memoryview:
        try:
            return unsent[os.write(self._sink.fileno(), unsent) :]
        except BrokenPipeError:
            return unsent[:0]

    def _failure(self) -> AgentctlError:
        host, done = self._host, Finished.of(_SSH_FAILED, b"", self.stderr)
        # A jump host's refusal is followed by a line of its own, so only the last is this host's.
        cause = failures.last_line(done)
        if cause == "Host key verification failed.":
            return failures.changed_key(host) if self._is_pinned else failures.unknown_key(host)
        if "Permission denied (" in cause:
            return failures.login_refused(host, self._login)
        return _unreachable(host, done)


def start(host: Host, login: Login, command: str, deadline: float, folder: Path) -> _Session:
    options = [*_trusting(known_hosts_path(folder)), "StrictHostKeyChecking=yes", "LogLevel=ERROR"]
    # Without a pin, a certificate must name the host as ssh_config does.
    if is_pinned := bool(pinned(folder, host.name)):
        options.append(f"HostKeyAlias={host.name.lower()}")
    if login.relay_key:
        options += [f"IdentityFile={_quoted(login.relay_key)}", "IdentitiesOnly=yes"]
        options += ["IdentityAgent=none", "PreferredAuthentications=publickey"]
        options += [
            f"ConnectTimeout={seconds_to_connect(deadline - time.monotonic()):.0f}",
            f"ServerAliveInterval={SECONDS_BETWEEN_PROBES}",
            f"ServerAliveCountMax={PROBES}",
        ]
    try:
        child = subprocess.Popen(
            _words(host, options, ["-l", login.user], command),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            bufsize=0,
            cwd="/",
            start_new_session=True,
            **({} if login.relay_key else as_operator()),
        )
    except OSError as error:
        raise _no_ssh(host, error) from error
    return _Session(host, login, is_pinned, child)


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


def _ssh(host: Host, options: Sequence[str], flags: Sequence[str], deadline: float) -> Finished:
    words = _words(host, options, flags, "true")
    try:
        return run_child(words, b"", deadline, wire.MAX_REPLY, cwd="/", **as_operator())
    except TimedOut:
        raise failures.too_slow(host) from None
    except OSError as error:
        raise _no_ssh(host, error) from error


def _words(host: Host, options: Sequence[str], flags: Sequence[str], command: str) -> list[str]:
    words = ["ssh", *flags, *(f"-o{option}" for option in (*_ALWAYS, *options))]
    words += ["-p", str(host.port)] if host.port else []
    return [*words, "--", host.address or host.name, command]


def _no_ssh(host: Host, error: OSError) -> AgentctlError:
    return AgentctlError(
        f"cannot run ssh for host {host.name!r}: {error.strerror}",
        hint="install OpenSSH's client; on Debian, `sudo apt install openssh-client`",
        code="no_ssh",
    )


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
    cause = "; ".join(done.stderr.splitlines()[-3:])[:400]
    return failures.unreachable(host, cause or "it stopped answering")
