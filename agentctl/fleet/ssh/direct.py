"""Reaching a host with paramiko. No ssh_config is read."""

import io
import logging
import pwd
import socket
import sys
import threading
import time
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import paramiko

from agentctl.core.process import MAX_STDERR
from agentctl.fleet.ssh import failures
from agentctl.fleet.ssh.keys import ALGORITHMS, PublicKey, pinned
from agentctl.fleet.ssh.login import (
    PROBES,
    SECONDS_BETWEEN_PROBES,
    Login,
    operator,
    read_own_file,
    seconds_to_connect,
)
from agentctl.store.ledger.entries import Host

_KEY_FILES: dict[str, type[paramiko.PKey]] = {
    "id_ed25519": paramiko.Ed25519Key,
    "id_ecdsa": paramiko.ECDSAKey,
    "id_rsa": paramiko.RSAKey,
}
_BROKEN = (paramiko.SSHException, OSError, EOFError)
_SECONDS_BETWEEN_LOOKS = 0.1
# paramiko's thread would wake ten times a second for each connection that is kept.
_SECONDS_ASLEEP = 10

# It logs a traceback for each failure, which we report ourselves.
logging.getLogger("paramiko").addHandler(logging.NullHandler())


class _NoSuchKey(Exception):
    """The host has no key of the kinds that were asked for."""


class _Session:
    def __init__(
        self, host: Host, link: socket.socket, channel: paramiko.Channel, held: ExitStack
    ) -> None:
        self._host, self._link, self._channel = host, link, channel
        self.close = held.close
        self.status: int | None = None
        self.stderr = bytearray()

    def talk(self, stdin: bytes, deadline: float, is_last: bool) -> Generator[bytes, None, None]:
        with _watched(self._host, self._link, deadline):
            threading.Thread(target=self._send, args=(stdin, is_last), daemon=True).start()
            while (chunk := self._receive()) is not None:
                yield chunk
            while not self._channel.status_event.wait(_SECONDS_BETWEEN_LOOKS):
                self._take_stderr()
                yield b""
            if (status := self._channel.recv_exit_status()) < 0:
                raise EOFError("the command was cut off")
            self._take_stderr()
            self.status = status

    def is_idle(self) -> bool:
        channel = self._channel
        return not (channel.closed or channel.eof_received or channel.recv_ready())

    def _send(self, stdin: bytes, is_last: bool) -> None:
        sent = 0
        with suppress(*_BROKEN):
            while sent < len(stdin) and not self._channel.closed:
                with suppress(TimeoutError):
                    sent += self._channel.send(stdin[sent : sent + (1 << 16)])
            if is_last:
                self._channel.shutdown_write()

    def _receive(self) -> bytes | None:
        """None at the end of the output."""
        # The two streams share one window, so leaving either unread would stall the other.
        self._take_stderr()
        try:
            return self._channel.recv(1 << 20) or None
        except TimeoutError:
            return b""

    def _take_stderr(self) -> None:
        if self._channel.recv_stderr_ready():
            self.stderr[:] = (self.stderr + self._channel.recv_stderr(1 << 22))[-MAX_STDERR:]


def start(host: Host, login: Login, command: str, deadline: float, folder: Path) -> _Session:
    if not (trusted := pinned(folder, host.name)):
        raise failures.unknown_key(host)
    try:
        with ExitStack() as held:
            kinds = [key.kind for key in trusted]
            link, transport = _connect(host, kinds, deadline, held, is_query=bool(login.relay_key))
            with _watched(host, link, deadline):
                if _key_of(transport) not in trusted:
                    raise failures.changed_key(host)
                _log_in(transport, host, login)
                channel = transport.open_session()
                channel.exec_command(command)
                channel.settimeout(_SECONDS_BETWEEN_LOOKS)
                link.settimeout(_SECONDS_ASLEEP)
            return _Session(host, link, channel, held.pop_all())
    except _NoSuchKey:
        raise failures.changed_key(host) from None


def default_user(host: Host, operator: pwd.struct_passwd, deadline: float) -> str:
    return operator.pw_name


def host_key(host: Host, kinds: list[str], deadline: float) -> PublicKey | None:
    with suppress(_NoSuchKey), ExitStack() as held:
        link, transport = _connect(host, kinds, deadline, held)
        with _watched(host, link, deadline):
            return _key_of(transport)
    return None


def known_to_operator(host: Host, deadline: float) -> PublicKey | None:
    address = (host.address or host.name).lower()
    wanted = address if host.port in (None, 22) else f"[{address}]:{host.port}"
    known, revoked = [], []
    # Line by line, since paramiko gives up on a whole file that names a certificate authority.
    for line in read_own_file(operator(), "known_hosts").decode(errors="replace").splitlines():
        names, *words = line.split() or [""]
        if names == "@revoked":
            revoked.append(PublicKey.parse(" ".join(words[1:])))
        elif _is_named(wanted, names) and (key := PublicKey.parse(" ".join(words))):
            known.append(key)
    kinds = [kind for kind in ALGORITHMS if any(key.kind == kind for key in known)]
    offered = host_key(host, kinds, deadline) if kinds else None
    return offered if offered in known and offered not in revoked else None


def _is_named(wanted: str, names: str) -> bool:
    if names.startswith("|1|"):
        with suppress(ValueError, AssertionError):
            return paramiko.HostKeys.hash_host(wanted, names) == names
    return wanted in names.lower().split(",")


def _connect(
    host: Host, kinds: list[str], deadline: float, held: ExitStack, is_query: bool = False
) -> tuple[socket.socket, paramiko.Transport]:
    """The connection lasts until `held` is closed."""
    seconds = max(0.001, deadline - time.monotonic())
    to_begin = min(seconds, seconds_to_connect(seconds)) if is_query else seconds
    try:
        link = socket.create_connection((host.address or host.name, host.port or 22), to_begin)
    except (OSError, UnicodeError) as error:
        raise failures.unreachable(host, _cause(error)) from error
    held.enter_context(link).setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if is_query:
        _probe(link)
    transport = held.enter_context(closing(paramiko.Transport(link)))
    # First, which wakes paramiko's thread.
    held.callback(_hang_up, link)
    transport.banner_timeout = to_begin
    transport.handshake_timeout = transport.auth_timeout = seconds
    algorithms = [name for kind in dict.fromkeys(kinds) for name in ALGORITHMS[kind]]
    transport.get_security_options().key_types = algorithms
    with _watched(host, link, deadline):
        transport.start_client()
    return link, transport


def _probe(link: socket.socket) -> None:
    """Have the kernel end the connection if the host dies without a word."""
    if sys.platform == "linux":
        link.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for option, value in (
            (socket.TCP_KEEPIDLE, SECONDS_BETWEEN_PROBES),
            (socket.TCP_KEEPINTVL, SECONDS_BETWEEN_PROBES),
            (socket.TCP_USER_TIMEOUT, SECONDS_BETWEEN_PROBES * (PROBES + 1) * 1000),
        ):
            link.setsockopt(socket.IPPROTO_TCP, option, value)


@contextmanager
def _watched(host: Host, link: socket.socket, deadline: float) -> Iterator[None]:
    # Several of paramiko's waits have no time-out, but each ends when the connection does.
    alarm = threading.Timer(deadline - time.monotonic(), _hang_up, [link])
    alarm.daemon = True
    alarm.start()
    try:
        yield
    except _BROKEN as error:
        if time.monotonic() >= deadline:
            raise failures.too_slow(host) from error
        if "no acceptable host key" in str(error):
            raise _NoSuchKey from error
        raise failures.unreachable(host, _cause(error)) from error
    finally:
        alarm.cancel()


def _hang_up(link: socket.socket) -> None:
    with suppress(OSError):
        link.shutdown(socket.SHUT_RDWR)


def _cause(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error) or "it closed the connection"


def _key_of(transport: paramiko.Transport) -> PublicKey:
    key = transport.get_remote_server_key()
    return PublicKey(key.get_name(), key.asbytes())


def _log_in(transport: paramiko.Transport, host: Host, login: Login) -> None:
    keys = [_relay_key(login.relay_key)] if login.relay_key else _operator_keys()
    for key in keys:
        with suppress(paramiko.AuthenticationException):
            transport.auth_publickey(login.user, key)
        if transport.is_authenticated():
            return
        if not transport.is_active():
            raise EOFError("it closed the connection during the login")
    raise failures.login_refused(host, login)


def _relay_key(path: Path) -> paramiko.PKey:
    try:
        return paramiko.Ed25519Key.from_private_key_file(str(path))
    except (*_BROKEN, ValueError) as error:
        raise failures.bad_relay_key(path, _cause(error)) from error


def _operator_keys() -> Iterator[paramiko.PKey]:
    with suppress(paramiko.SSHException), closing(paramiko.Agent()) as agent:
        yield from agent.get_keys()
    for name, kind in _KEY_FILES.items():
        if text := read_own_file(operator(), name).decode(errors="replace"):
            # A key with a passphrase is for the agent to offer.
            with suppress(paramiko.SSHException, ValueError):
                yield kind.from_private_key(io.StringIO(text))
