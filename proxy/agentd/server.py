"""The daemon: accept, learn from the kernel who is calling, and answer in a thread."""

import logging
import os
import resource
import socket
import struct
import threading
import time
from contextlib import suppress

from agentctl.core.errors import AgentctlError, Denied
from agentctl.fleet import audit, wire
from agentctl.fleet.access import Caller, identify, is_relay
from agentctl.store.ledger.roster import Roster
from agentd.admission import Admission, Busy
from agentd.lending import lend
from agentd.requests import respond

SECONDS_TO_SEND_A_REQUEST = 5
SECONDS_TO_TAKE_A_REPLY = 10
SECONDS_TO_FINISH_ON_STOP = 5

_CREDENTIALS = struct.Struct("iII")

log = logging.getLogger("agentd")


def check_can_serve() -> None:
    if os.geteuid() != 0:
        raise Denied(
            "agentd must run as root, to read each home as its owner",
            hint="run `sudo agentd serve`",
        )
    if not hasattr(socket, "SO_PEERCRED"):
        raise AgentctlError("agentd runs only on Linux", hint="use `self`, which needs no daemon")


def serve(listener: socket.socket) -> None:
    """Runs until an exception, such as a signal's, ends it."""
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    admission = Admission()
    try:
        while True:
            try:
                connection, _ = listener.accept()
            except OSError as error:
                log.error("cannot accept a connection: %s", error)
                time.sleep(0.1)
            else:
                _admit(connection, admission)
    finally:
        listener.close()
        deadline = time.monotonic() + SECONDS_TO_FINISH_ON_STOP
        for thread in threading.enumerate():
            if thread.name == "request" and thread.is_alive():
                thread.join(max(0, deadline - time.monotonic()))


def _admit(connection: socket.socket, admission: Admission) -> None:
    credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
    _, uid, _ = _CREDENTIALS.unpack(credentials)
    try:
        if admission.needs_look_up(uid):
            _look_up(uid, admission)
        admission.enter(uid)
        try:
            arguments = (connection, uid, admission)
            threading.Thread(target=_converse, args=arguments, name="request", daemon=True).start()
        except RuntimeError:
            admission.leave(uid)
            raise Busy("agentd cannot start another thread", is_news=True) from None
    except AgentctlError as error:
        if isinstance(error, Busy) and error.is_news:
            with suppress(AgentctlError):
                _reject(*_look_up(uid, admission), error)
        with connection, suppress(OSError):
            connection.send(wire.failure(error), socket.MSG_DONTWAIT)


def _converse(connection: socket.socket, uid: int, admission: Admission) -> None:
    try:
        with connection, suppress(OSError):
            reply = _reply_to(connection, uid, admission)
            connection.settimeout(SECONDS_TO_TAKE_A_REPLY)
            connection.sendall(reply)
    finally:
        admission.leave(uid)


def _reply_to(connection: socket.socket, uid: int, admission: Admission) -> bytes:
    try:
        try:
            message = _receive(connection)
        except AgentctlError as error:
            _reject(*_look_up(uid, admission), error)
            raise
        if (lent := lend(message, uid, connection.sendall)) is not None:
            return lent
        # Only now, so that a connection that was opened before a demotion gains nothing by it.
        return respond(message, *_look_up(uid, admission)) if message else b""
    except AgentctlError as error:
        return wire.failure(error)
    except Exception as error:
        log.exception("a request of uid %d failed", uid)
        cause = f"agentd failed with {type(error).__name__}"
        return wire.failure(AgentctlError(cause, hint="see agentd's log", code="internal"))


def _receive(connection: socket.socket) -> bytes:
    """Nothing, if the caller only wanted to see that we are here."""
    deadline = time.monotonic() + SECONDS_TO_SEND_A_REQUEST
    data = b""
    while wire.END not in data and len(data) <= wire.MAX_REQUEST:
        try:
            connection.settimeout(max(0.001, deadline - time.monotonic()))
            chunk = connection.recv(1 << 16)
        except TimeoutError:
            raise _bad_request(f"it took over {SECONDS_TO_SEND_A_REQUEST} seconds") from None
        except ConnectionError:
            chunk = b""
        if not chunk and data:
            raise _bad_request("it does not end in a NUL byte")
        if not chunk:
            return b""
        data += chunk
    message = data.partition(wire.END)[0]
    if len(message) > wire.MAX_REQUEST:
        raise _bad_request(f"it is larger than the limit of {wire.MAX_REQUEST >> 10} KiB")
    return message or b" "


def _look_up(uid: int, admission: Admission) -> tuple[Caller, Roster]:
    roster = Roster()
    caller = identify(uid, roster)
    admission.set_trust(uid, caller.reads_others or is_relay(uid, roster))
    return caller, roster


def _reject(caller: Caller, roster: Roster, error: AgentctlError) -> None:
    audit.record("rejected", caller, roster.here.operator_group, reason=error.message)


def _bad_request(cause: str) -> AgentctlError:
    return AgentctlError(
        f"agentd cannot take this request: {cause}",
        hint="send one JSON object and a NUL, as docs/trust.md describes",
        code="bad_request",
    )
