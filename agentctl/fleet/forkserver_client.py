"""Having the forkserver fork a worker, and talking to that worker."""

import os
import pwd
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack
from typing import BinaryIO

import msgspec
from msgspec import Struct

from agentctl.core.process import Finished, exchange, no_answer
from agentctl.fleet import wire
from agentctl.fleet.as_user import PATH, output_of, worker_failed
from agentctl.store.places import config_dir

_SECONDS_TO_TAKE_AN_ORDER = 10


class Order(Struct):
    login: str
    uid: int
    gid: int
    home: str
    verb: str


class _Link:
    """To this process's forkserver, which starts with the first order and ends with us."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._running: tuple[subprocess.Popen[bytes], socket.socket] | None = None

    def send(self, order: Order, descriptors: list[int]) -> None:
        with self._lock:
            if self._running and self._running[0].poll() is not None:
                self._running[1].close()
                self._running = None
            self._running = self._running or self._start()
            socket.send_fds(self._running[1], [msgspec.json.encode(order)], descriptors)

    def _start(self) -> "tuple[subprocess.Popen[bytes], socket.socket]":
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        ours.settimeout(_SECONDS_TO_TAKE_AN_ORDER)
        with theirs:
            process = subprocess.Popen(
                [sys.executable, "-I", "-B", "-m", "agentctl.fleet.forkserver"],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                env={"PATH": PATH, "LANG": "C.UTF-8", "AGENTCTL_CONFIG_DIR": str(config_dir())},
                cwd="/",
                umask=0o077,
                start_new_session=True,
            )
        return process, ours


_link = _Link()


def read_as(account: pwd.struct_passwd, verb: str, call: bytes, deadline: float) -> bytes:
    """The worker's reply, which its user could have tampered with. Nothing of it outlives this."""
    order = Order(account.pw_name, account.pw_uid, account.pw_gid, account.pw_dir, verb)
    started = time.monotonic()
    try:
        with ExitStack() as ours:
            with ExitStack() as theirs:
                its_stdin, stdin = _pipe(theirs, ours)
                stdout, its_stdout = _pipe(ours, theirs)
                stderr, its_stderr = _pipe(ours, theirs)
                leash, its_leash = socket.socketpair()
                ours.enter_context(leash)
                ends = (its_stdin, its_stdout, its_stderr, theirs.enter_context(its_leash))
                _link.send(order, [end.fileno() for end in ends])
            reply, complaint = exchange((stdin, stdout, stderr), call, deadline, wire.MAX_REPLY)
            leash.settimeout(max(0.001, deadline - time.monotonic()))
            status = leash.recv(16)
    except TimeoutError:
        raise no_answer(started) from None
    except OSError as error:
        raise worker_failed(account, f"could not start: {error.strerror}") from error
    if not status:
        raise worker_failed(account, "could not start, or lost its parent")
    return output_of(account, Finished(int(status), reply, complaint))


def _pipe(reader: ExitStack, writer: ExitStack) -> tuple[BinaryIO, BinaryIO]:
    source, sink = os.pipe()
    return reader.enter_context(open(source, "rb", 0)), writer.enter_context(open(sink, "wb", 0))
