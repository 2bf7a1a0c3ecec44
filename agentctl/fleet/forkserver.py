"""The process from which workers are forked, since starting Python costs ten times a small read.

It is a fresh interpreter of root's with one thread, and it never sees a request or a reply: those
go through the worker's own pipes. So a worker inherits nothing of another agent, or of the caller.
"""

import gc
import os
import selectors
import signal
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

import msgspec
from msgspec import Raw, Struct

from agentctl.core.errors import AgentctlError
from agentctl.fleet import wire
from agentctl.fleet.confine import become, check_dropped
from agentctl.store.ledger.roster import Member

# A worker may send these before its reply, to show progress. JSON takes them for white space.
TICK = b"\n"


class Fork(Struct):
    """All that the server learns of a request."""

    login: str
    uid: int
    gid: int
    home: str
    # The verb or the operation.
    name: str
    runtime: str | None


class Envelope(Struct):
    """What a worker reads on its standard input: whom it works for, and a query or an operation."""

    member: Member
    request: Raw


# It runs in the worker, and gives the reply. A failure that it raises is the reply too.
Handler = Callable[[Envelope], bytes]


def serve(load: Callable[[Fork], Handler]) -> NoReturn:
    """`load` runs in the server before each fork, so that what it imports is imported only once."""
    gc.set_threshold(100_000)
    msgspec.json.Decoder(Envelope)
    _Server(socket.socket(fileno=os.dup(sys.stdin.fileno())), load).serve()
    os._exit(0)


class _Server:
    """A worker's parent. Only a parent can kill a process without racing for its id."""

    def __init__(self, forks: socket.socket, load: Callable[[Fork], Handler]) -> None:
        self._load = load
        self._forks = forks
        # By pid. The caller closes a leash to end its worker, and reads the exit status from it.
        self._leashes: dict[int, socket.socket] = {}
        self._selector = selectors.DefaultSelector()

    def serve(self) -> None:
        """Until the process that started it is gone."""
        woken, wake = socket.socketpair()
        wake.setblocking(False)
        signal.set_wakeup_fd(wake.fileno(), warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        self._selector.register(woken, selectors.EVENT_READ)
        self._selector.register(self._forks, selectors.EVENT_READ)
        try:
            while True:
                for key, _ in self._selector.select():
                    if key.fileobj is woken:
                        woken.recv(4096)
                    elif key.fileobj is not self._forks:
                        self._selector.unregister(key.fileobj)
                        _kill(key.data)
                    elif not self._fork_one():
                        return
                self._reap()
        finally:
            for pid in self._leashes:
                _kill(pid)

    def _fork_one(self) -> bool:
        message, descriptors, _, _ = socket.recv_fds(self._forks, 1 << 16, 4)
        if not message:
            return False
        fork = msgspec.json.decode(message, type=Fork)
        handle = self._load(fork)
        # Or a collection in the worker would touch, and so copy, every page.
        gc.freeze()
        try:
            # Out of processes or descriptors, this worker fails and the next may not.
            with suppress(OSError, ValueError):
                stdin, stdout, stderr, _ = descriptors
                if not (pid := os.fork()):
                    _be_worker(fork, handle, (stdin, stdout, stderr))
                self._leashes[pid] = socket.socket(fileno=descriptors.pop())
                self._selector.register(self._leashes[pid], selectors.EVENT_READ, pid)
        finally:
            for descriptor in descriptors:
                os.close(descriptor)
        return True

    def _reap(self) -> None:
        while self._leashes and (
            ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        ):
            _kill(ended.si_pid)
            status = os.waitstatus_to_exitcode(os.waitpid(ended.si_pid, 0)[1])
            with self._leashes.pop(ended.si_pid) as leash, suppress(OSError, KeyError):
                self._selector.unregister(leash)
                leash.send(b"%d" % status)


def _kill(pid: int) -> None:
    # One that is only just forked leads no group yet.
    for kill in (os.kill, os.killpg):
        with suppress(ProcessLookupError):
            kill(pid, signal.SIGKILL)


def _be_worker(fork: Fork, handle: Handler, pipes: tuple[int, int, int]) -> NoReturn:
    try:
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        os.setsid()
        for number, pipe in enumerate(pipes):
            os.dup2(pipe, number)
        # Among them are the way to ask for a worker, and other workers' leashes.
        os.closerange(3, os.sysconf("SC_OPEN_MAX"))
        become(fork.login, fork.uid, fork.gid)
        check_dropped(fork.uid)
        os.environ["HOME"] = fork.home
        os.environ["USER"] = os.environ["LOGNAME"] = fork.login
        _reply(handle)
        os._exit(0)
    except BaseException as error:
        os.write(2, f"{type(error).__name__}: {error}".encode(errors="replace"))
    finally:
        os._exit(1)


def _reply(handle: Handler) -> None:
    # A fork could get by on what is loaded, and then fail only for some requests.
    for path in (__file__, os.__file__):
        if not os.access(path, os.R_OK):
            raise ImportError(f"No module named {path} can be read")
    with open(0, "rb", closefd=False) as source, open(1, "wb", closefd=False) as sink:
        try:
            sink.write(handle(msgspec.json.decode(source.read(), type=Envelope)))
        except AgentctlError as error:
            sink.write(wire.failure(error))
