"""Running a read or a write as an agent's user. Root itself never opens a path in a home."""

import os
import pwd
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import BinaryIO

import msgspec
from msgspec import Struct

from agentctl.core.errors import AgentctlError
from agentctl.core.process import Finished, exchange, no_answer
from agentctl.fleet import wire
from agentctl.fleet.forkserver import TICK, Envelope, Fork
from agentctl.store.ledger.roster import Member
from agentctl.store.places import config_dir
from agentctl.verbs.answer import to_json

PATH = "/usr/local/bin:/usr/bin:/bin"
_SECONDS_TO_TAKE_A_REQUEST = 10


def account_of(login: str) -> pwd.struct_passwd:
    try:
        account = pwd.getpwnam(login)
    except KeyError:
        raise AgentctlError(
            f"there is no user {login!r} on its host",
            hint="create it with `sudo useradd -m`, or correct `user` in the agent's entry",
            code="unknown_user",
        ) from None
    if account.pw_uid == 0:
        raise AgentctlError(
            f"user {login!r} is root, which cannot be an agent",
            hint="give the agent a user of its own; root reads its own home as `self`",
            code="root_agent",
        )
    return account


class Workers:
    """One kind of worker. Its forkserver starts with the first request, and ends with us."""

    def __init__(self, module: str) -> None:
        """Run as a program, `module` calls `forkserver.serve`."""
        self._module = module
        self._lock = threading.Lock()
        self._running: tuple[subprocess.Popen[bytes], socket.socket] | None = None

    def ask(
        self,
        member: Member,
        request: Struct,
        deadline: float,
        on_tick: Callable[[], object] = lambda: None,
    ) -> bytes:
        """The reply, which the user could have tampered with. The worker does not outlive this."""
        account, name = account_of(member.login), str(request.__struct_config__.tag)
        fork = Fork(
            account.pw_name, account.pw_uid, account.pw_gid, account.pw_dir, name, member.runtime
        )
        envelope = to_json(Envelope(member, msgspec.Raw(to_json(request))))

        def count_ticks(output: bytes) -> None:
            for _ in range(output.count(TICK)):
                on_tick()

        started = time.monotonic()
        try:
            with ExitStack() as ours:
                pipes, leash = self._fork(fork, ours)
                reply, complaint = exchange(pipes, envelope, deadline, wire.MAX_REPLY, count_ticks)
                leash.settimeout(max(0.001, deadline - time.monotonic()))
                status = leash.recv(16)
        except TimeoutError:
            raise no_answer(started) from None
        except OSError as error:
            raise _failed(account, f"could not start: {error.strerror}") from error
        if not status:
            raise _failed(account, "could not start, or lost its parent")
        return _output_of(account, Finished(int(status), reply, complaint))

    def _fork(self, fork: Fork, ours: ExitStack) -> tuple[list[BinaryIO], socket.socket]:
        """Our ends of the worker's three streams, and its leash."""
        with ExitStack() as theirs:
            its_stdin, stdin = _pipe(theirs, ours)
            stdout, its_stdout = _pipe(ours, theirs)
            stderr, its_stderr = _pipe(ours, theirs)
            leash, its_leash = socket.socketpair()
            ours.enter_context(leash)
            ends = (its_stdin, its_stdout, its_stderr, theirs.enter_context(its_leash))
            with self._lock:
                message = [msgspec.json.encode(fork)]
                socket.send_fds(self._server(), message, [end.fileno() for end in ends])
        return [stdin, stdout, stderr], leash

    def _server(self) -> socket.socket:
        if self._running and self._running[0].poll() is not None:
            self._running[1].close()
            self._running = None
        if not self._running:
            ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
            ours.settimeout(_SECONDS_TO_TAKE_A_REQUEST)
            with theirs:
                process = subprocess.Popen(
                    [sys.executable, "-I", "-B", "-m", self._module],
                    stdin=theirs.fileno(),
                    stdout=subprocess.DEVNULL,
                    env={"PATH": PATH, "LANG": "C.UTF-8", "AGENTCTL_CONFIG_DIR": str(config_dir())},
                    cwd="/",
                    umask=0o077,
                    start_new_session=True,
                )
            self._running = process, ours
        return self._running[1]


def _pipe(reader: ExitStack, writer: ExitStack) -> tuple[BinaryIO, BinaryIO]:
    source, sink = os.pipe()
    return reader.enter_context(open(source, "rb", 0)), writer.enter_context(open(sink, "wb", 0))


def _output_of(account: pwd.struct_passwd, done: Finished) -> bytes:
    if done.status == 0:
        return done.stdout
    if done.status < 0:
        raise _failed(account, f"was killed by signal {-done.status}")
    last_line = done.stderr.rpartition("\n")[2][:300]
    if "No module named" in done.stderr or "Fatal Python error" in done.stderr:
        raise _out_of_reach(account, last_line)
    raise _failed(account, f"exited with status {done.status}: {last_line}")


def _failed(account: pwd.struct_passwd, cause: str) -> AgentctlError:
    return AgentctlError(
        f"the worker for user {account.pw_name!r} {cause}",
        hint="try again; if it keeps failing, run the same command as that user, on `self`",
        code="worker_failed",
    )


def _out_of_reach(account: pwd.struct_passwd, cause: str | None) -> AgentctlError:
    return AgentctlError(
        f"user {account.pw_name!r} cannot run agentctl with {os.path.realpath(sys.executable)}: "
        f"{cause}",
        hint="an interpreter or a package under root's home is out of other users' reach: install "
        "agentctl with the system's Python, in a folder such as /opt/agentctl",
        code="interpreter_unreachable",
    )
