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
from agentctl.fleet import ssh, wire
from agentctl.fleet.ssh.keys import known_hosts_path, relay_key_path
from agentctl.fleet.ssh.login import seconds_to_connect
from agentctl.fleet.ssh.transport import Session, add_output, transport_of
from agentctl.store.ledger.entries import Host

IDLE_SECONDS = 300
IDLE_FOR_A_HOST = 4
IDLE_IN_ALL = 256
SECONDS_BETWEEN_SWEEPS = 2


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
    """The connection was lost, or its relay stays silent."""


class Connections:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        # The last to be used is last.
        self._idle: list[_Kept] = []
        # The relay of 0.1.0 answers only once its input has ended. These hosts' said HEARD instead.
        self._can_keep: set[str] = set()
        self._sweeper: threading.Thread | None = None

    def relay(self, host: Host, request: bytes, deadline: float, folder: Path) -> bytes:
        """As `ssh.relay`. A query only reads, so it can be sent a second time."""
        login, route = ssh.relay_login(host, folder), _Route.to(host, folder)
        with suppress(_Stale):
            if kept := self._take(route):
                return self._ask(kept, request, deadline, is_new=False)
            if host.name in self._can_keep:
                now = time.monotonic()
                session = transport_of(host).start(host, login, ssh.RELAY_COMMAND, deadline, folder)
                return self._ask(_Kept(route, session, now, now), request, deadline, is_new=True)
        reply = ssh.relay(host, request, deadline, folder)
        if reply.startswith(wire.HEARD):
            self._can_keep.add(host.name)
        return reply

    def _ask(self, kept: _Kept, request: bytes, deadline: float, is_new: bool) -> bytes:
        session, host = kept.session, kept.route.host
        try:
            reply = _reply_to(session, request, deadline, is_new)
        except BaseException:
            if is_new:
                # It may have gone back to 0.1.0.
                self._can_keep.discard(host.name)
            session.close()
            raise
        self._put(kept._replace(used=time.monotonic()))
        return ssh.reply_in(Finished.of(0, reply, session.stderr), host)

    def _take(self, route: _Route) -> _Kept | None:
        with self._lock:
            for kept in reversed(self._idle):
                if kept.route == route and kept.is_usable:
                    self._idle.remove(kept)
                    return kept
        return None

    def _put(self, kept: _Kept) -> None:
        with self._lock:
            alike = sum(it.route.host.name == kept.route.host.name for it in self._idle)
            # To make room instead would, in a larger fleet, close each one just before its turn.
            if alike < IDLE_FOR_A_HOST and len(self._idle) < IDLE_IN_ALL:
                self._idle.append(kept)
                if not self._sweeper:
                    sweeper = threading.Thread(target=self._sweep, daemon=True)
                    sweeper.start()
                    self._sweeper = sweeper
                return
        kept.session.close()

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
    left = deadline - now
    heard_by = now + (2 * seconds_to_connect(left) if is_new else wire.seconds_to_hear(left))
    try:
        with closing(session.talk(request, deadline, is_last=False)) as output:
            for chunk in output:
                add_output(reply, chunk)
                if reply.endswith(wire.END):
                    return reply
                if not reply and time.monotonic() > heard_by:
                    break
    except AgentctlError as error:
        if is_new or error.code != "unreachable":
            raise
    raise _Stale
