"""The process from which workers are forked, since starting Python costs ten times a small read.

It is a fresh interpreter of root's with one thread, and it never sees a query or an answer: those
go through the worker's own pipes. So a worker inherits nothing of another agent, or of the caller.
"""

import gc
import os
import selectors
import signal
import socket
import sys
from contextlib import suppress
from typing import NoReturn

import msgspec

from agentctl.fleet import worker
from agentctl.fleet.confine import become
from agentctl.fleet.forkserver_client import Order
from agentctl.verbs.table import VERBS


class ForkServer:
    """A worker's parent. Only a parent can kill a process without racing for its id."""

    def __init__(self, orders: socket.socket) -> None:
        self._orders = orders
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
        self._selector.register(self._orders, selectors.EVENT_READ)
        try:
            while True:
                for key, _ in self._selector.select():
                    if key.fileobj is woken:
                        woken.recv(4096)
                    elif key.fileobj is not self._orders:
                        self._selector.unregister(key.fileobj)
                        _kill(key.data)
                    elif not self._take_order():
                        return
                self._reap()
        finally:
            for pid in self._leashes:
                _kill(pid)

    def _take_order(self) -> bool:
        message, descriptors, _, _ = socket.recv_fds(self._orders, 1 << 16, 4)
        if not message:
            return False
        order = msgspec.json.decode(message, type=Order)
        VERBS[order.verb].load()
        # Or a collection in the worker would touch, and so copy, every page.
        gc.freeze()
        try:
            # Out of processes or descriptors, this worker fails and the next may not.
            with suppress(OSError, ValueError):
                stdin, stdout, stderr, _ = descriptors
                if not (pid := os.fork()):
                    _be_worker(order, (stdin, stdout, stderr))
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


def _be_worker(order: Order, pipes: tuple[int, int, int]) -> NoReturn:
    try:
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        os.setsid()
        for number, pipe in enumerate(pipes):
            os.dup2(pipe, number)
        # Among them are the way to order a worker, and other workers' leashes.
        os.closerange(3, os.sysconf("SC_OPEN_MAX"))
        become(order.login, order.uid, order.gid)
        os.environ.update(HOME=order.home, USER=order.login, LOGNAME=order.login)
        worker.main()
        os._exit(0)
    except BaseException as error:
        os.write(2, f"{type(error).__name__}: {error}".encode(errors="replace"))
    finally:
        os._exit(1)


if __name__ == "__main__":
    gc.set_threshold(100_000)
    worker.prepare()
    ForkServer(socket.socket(fileno=os.dup(sys.stdin.fileno()))).serve()
    os._exit(0)
