"""Runs agentctl in a fork of a process that has already imported its slow libraries.

The suite runs the command thousands of times, and importing is most of each run. A fork still has
its own arguments, environment, folder and streams, and imports agentctl's own modules afresh.
"""

import importlib
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from functools import cache

LIBRARIES = (
    *("msgspec", "pydantic.main", "pydantic.fields", "pydantic.type_adapter", "regex"),
    *("sqlite3", "tomlkit", "typer", "yaml"),
)
# These are read as Python starts, which is too early for a fork.
_READ_AT_START = ("PYTHON", "LC_", "LD_")
_MAX_MESSAGE = 100_000


def _network():
    return os.readlink("/proc/thread-self/ns/net")


_FIRST_NETWORK = _network()


def can_run(words, env):
    is_plain = env.get("LANG") == "C.UTF-8" and not any(it.startswith(_READ_AT_START) for it in env)
    fits = len(json.dumps([words, env])) < _MAX_MESSAGE // 2
    return is_plain and fits and _network() == _FIRST_NETWORK


def run(words, env, cwd, timeout):
    """As `subprocess.run`, with no input and the output as text."""
    with ExitStack() as stack:
        outputs = [stack.enter_context(tempfile.TemporaryFile("a+", -1, "utf-8")) for _ in "12"]
        ours, theirs = map(stack.enter_context, socket.socketpair(type=socket.SOCK_SEQPACKET))
        order = json.dumps([words, env, str(cwd)]).encode()
        socket.send_fds(_parent()[0], [order], [it.fileno() for it in (theirs, *outputs)])
        ours.settimeout(timeout)
        pid = int(ours.recv(16))
        try:
            status = int(ours.recv(16))
        except TimeoutError:
            os.kill(pid, signal.SIGKILL)
            raise subprocess.TimeoutExpired(words, timeout) from None
        for output in outputs:
            output.seek(0)
        return subprocess.CompletedProcess(words, status, *(it.read() for it in outputs))


@cache
def _parent():
    """It ends when we do."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        command = [sys.executable, "-P", __file__]
        return ours, subprocess.Popen(command, stdin=theirs, env={"LANG": "C.UTF-8"}, cwd="/")


def _fork_for_each_order():
    """Returns only in a fork, with its order."""
    orders = socket.socket(fileno=os.dup(0))
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while True:
        order, descriptors, *_ = socket.recv_fds(orders, _MAX_MESSAGE, 3)
        if not order:
            os._exit(0)
        if os.fork() == 0:
            orders.close()
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            return json.loads(order), descriptors
        for descriptor in descriptors:
            os.close(descriptor)


def _become_the_command(words, env, cwd, leash, outputs):
    """Returns in a child, whose pid and then status go down the leash."""
    if pid := os.fork():
        with suppress(OSError):
            os.write(leash, b"%d" % pid)
            os.write(leash, b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
        os._exit(0)
    for number, descriptor in enumerate([os.open(os.devnull, os.O_RDONLY), *outputs]):
        os.dup2(descriptor, number)
        os.close(descriptor)
    os.close(leash)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    time.tzset()
    sys.argv = words


if __name__ == "__main__":
    for library in LIBRARIES:
        importlib.import_module(library)
    order, (leash, *outputs) = _fork_for_each_order()
    _become_the_command(*order, leash, outputs)
    from agentctl.cli.main import main

    main()
