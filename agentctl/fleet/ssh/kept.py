"""The connections that agentd keeps open to other hosts, each with its relay still running.

A connection serves one request at a time, and goes back only after a whole reply. A caller that
finds none free opens another, so nobody waits for anybody, and no reply can reach the wrong one.
"""

import os
import threading
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from agentctl.core.errors import AgentctlError
from agentctl.core.process import Finished
from agentctl.fleet import wire
from agentctl.fleet.ssh import RELAY_COMMAND, relay_login, reply_in
from agentctl.fleet.ssh.keys import known_hosts_path, relay_key_path
from agentctl.fleet.ssh.transport import Session, add_output, transport_of
from agentctl.store.ledger.entries import Host

IDLE_SECONDS = 300
IDLE_FOR_A_HOST = 4
IDLE_IN_ALL = 256
SECONDS_BETWEEN_SWEEPS = 2
# The relay of 0.1.0 waits until its input ends, or it has this much.
_FIRST_REQUEST_BYTES = 256 * 1024 + 1


class _Route(NamedTuple):
    """All that a login depended on here. A connection is used only while that is unchanged."""

    host: Host
    folder: Path
    versions: tuple[tuple[int, int, int] | None, ...]

    @classmethod
    def to(cls, host: Host, folder: Path) -> "_Route":
        entry = folder / "hosts" / f"{host.name}.yaml"
        paths = (entry, relay_key_path(folder), known_hosts_path(folder))
        return cls(host, folder, tuple(map(_version_of, paths)))


class _Kept(NamedTuple):
    route: _Route
    session: Session
    # On the monotonic clock.
    opened: float
    used: float

    @property
    def is_usable(self) -> bool:
        now = time.monotonic()
        is_fresh = now - self.used < IDLE_SECONDS and now - self.opened < wire.RELAY_SECONDS
        return is_fresh and self.session.is_idle()


class _Stale(Exception):
    """A connection that was kept has been lost since."""


class Connections:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        # The last to be used is last.
        self._idle: list[_Kept] = []
        self._sweeper: threading.Thread | None = None

    def relay(self, host: Host, request: bytes, deadline: float, folder: Path) -> bytes:
        """As `ssh.relay`. A query only reads, so it can be sent a second time."""
        login, route = relay_login(host, folder), _Route.to(host, folder)
        if kept := self._take(route):
            with suppress(_Stale):
                return self._ask(kept, request, deadline, is_new=False)
        now = time.monotonic()
        session = transport_of(host).start(host, login, RELAY_COMMAND, deadline, folder)
        padded = request.removesuffix(wire.END).ljust(_FIRST_REQUEST_BYTES - 1) + wire.END
        return self._ask(_Kept(route, session, now, now), padded, deadline, is_new=True)

    def _ask(self, kept: _Kept, request: bytes, deadline: float, is_new: bool) -> bytes:
        session = kept.session
        try:
            reply = _reply_to(session, request, deadline, is_new)
        except BaseException:
            session.close()
            raise
        if session.status is None:
            self._put(kept._replace(used=time.monotonic()))
        else:
            session.close()
        return reply_in(Finished.of(session.status or 0, reply, session.stderr), kept.route.host)

    def _take(self, route: _Route) -> _Kept | None:
        with self._lock:
            for kept in reversed(self._idle):
                if kept.route == route and kept.is_usable:
                    self._idle.remove(kept)
                    return kept
        return None

    def _put(self, kept: _Kept) -> None:
        with self._lock:
            self._idle.append(kept)
            alike = [it for it in self._idle if it.route.host.name == kept.route.host.name]
            spare = alike[:-IDLE_FOR_A_HOST] or self._idle[:-IDLE_IN_ALL]
            for each in spare:
                self._idle.remove(each)
            if not self._sweeper:
                sweeper = threading.Thread(target=self._sweep, daemon=True)
                sweeper.start()
                self._sweeper = sweeper
        for each in spare:
            each.session.close()

    def _sweep(self) -> None:
        """Until none is idle."""
        is_last = False
        while not is_last:
            time.sleep(SECONDS_BETWEEN_SWEEPS)
            with self._lock:
                ended = [
                    it
                    for it in self._idle
                    if not it.is_usable or it.route != _Route.to(it.route.host, it.route.folder)
                ]
                for each in ended:
                    self._idle.remove(each)
                if is_last := not self._idle:
                    self._sweeper = None
            for each in ended:
                each.session.close()


def _version_of(path: Path) -> tuple[int, int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_ctime_ns, status.st_size


def _reply_to(session: Session, request: bytes, deadline: float, is_new: bool) -> bytearray:
    reply, now = bytearray(), time.monotonic()
    heard_by = now + wire.seconds_to_hear(deadline - now)
    try:
        with closing(session.talk(request, deadline, is_last=False)) as output:
            for chunk in output:
                add_output(reply, chunk)
                if reply.endswith(wire.END):
                    return reply
                if not (is_new or reply) and time.monotonic() > heard_by:
                    break
    except AgentctlError as error:
        if is_new or error.code != "unreachable":
            raise
    if not is_new:
        raise _Stale
    return reply
