"""Running a child process to a deadline, with a limit on what it may send back."""

import os
import selectors
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import IO, Any, NamedTuple

from agentctl.core.errors import AgentctlError, TimedOut
from agentctl.core.files import MIB

MAX_STDERR = 4096
_SECONDS_BETWEEN_CHECKS = 0.1


class Finished(NamedTuple):
    # Negative for a signal.
    status: int
    stdout: bytes
    # Only its end.
    stderr: str

    @classmethod
    def of(cls, status: int, stdout: bytes | bytearray, stderr: bytearray) -> "Finished":
        return cls(status, bytes(stdout), stderr.decode(errors="replace").strip())


def too_much_output(max_bytes: int) -> AgentctlError:
    return AgentctlError(
        f"the answer is larger than the limit of {max_bytes / MIB:g} MiB",
        hint="narrow the query with --since or --limit",
        code="too_large",
    )


def no_answer(started: float) -> TimedOut:
    return TimedOut(
        f"no answer after {time.monotonic() - started:.1f} seconds",
        hint="try again, or allow it more time with --timeout",
    )


def run_child(
    command: Sequence[str],
    stdin: bytes,
    deadline: float,
    max_bytes: int,
    check: Callable[[], object] = lambda: None,
    **popen: Any,
) -> Finished:
    """`deadline` is on the monotonic clock. Nothing in the child's process group outlives this.

    `check` is called while it runs, and ends it by raising.
    """
    started = time.monotonic()
    pipe = subprocess.PIPE
    with subprocess.Popen(
        command, stdin=pipe, stdout=pipe, stderr=pipe, bufsize=0, start_new_session=True, **popen
    ) as child:
        try:
            assert child.stdin and child.stdout and child.stderr
            pipes = (child.stdin, child.stdout, child.stderr)
            stdout, stderr = exchange(pipes, stdin, deadline, max_bytes, check=check)
            while not has_ended(child):
                if time.monotonic() > deadline:
                    raise TimeoutError
                check()
                time.sleep(0.001)
        except TimeoutError:
            raise no_answer(started) from None
        finally:
            # macOS refuses to signal a group that holds only zombies.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(child.pid, signal.SIGKILL)
    return Finished(child.returncode, stdout, stderr)


def has_ended(child: "subprocess.Popen[bytes]") -> bool:
    if hasattr(os, "waitid"):
        # Not reaped yet, so that the group's number cannot pass to others before the kill.
        return bool(os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT))
    # macOS before Python 3.13. The number stays taken while the group has anyone left to kill.
    return child.poll() is not None


def exchange(
    pipes: Sequence[IO[bytes]],
    stdin: bytes,
    deadline: float,
    max_bytes: int,
    on_output: Callable[[bytes], object] = lambda _: None,
    check: Callable[[], object] = lambda: None,
) -> tuple[bytes, str]:
    """Feed the first pipe, and drain the other two. Raises TimeoutError."""
    sink, output, complaints = pipes
    unsent, stdout, stderr = memoryview(stdin), bytearray(), bytearray()
    next_check = 0.0
    os.set_blocking(sink.fileno(), False)
    with selectors.DefaultSelector() as selector:
        selector.register(sink, selectors.EVENT_WRITE)
        selector.register(output, selectors.EVENT_READ, stdout)
        selector.register(complaints, selectors.EVENT_READ, stderr)
        while selector.get_map():
            if (seconds := deadline - time.monotonic()) <= 0:
                raise TimeoutError
            if time.monotonic() >= next_check:
                check()
                next_check = time.monotonic() + _SECONDS_BETWEEN_CHECKS
            for key, _ in selector.select(min(seconds, _SECONDS_BETWEEN_CHECKS)):
                if key.data is None:
                    try:
                        unsent = unsent[os.write(key.fd, unsent) :]
                    except BrokenPipeError:
                        unsent = unsent[:0]
                    if not unsent:
                        selector.unregister(key.fileobj)
                        sink.close()
                elif chunk := os.read(key.fd, 1 << 16):
                    key.data.extend(chunk)
                    if key.data is stdout:
                        on_output(chunk)
                else:
                    selector.unregister(key.fileobj)
            del stderr[:-MAX_STDERR]
            if len(stdout) > max_bytes:
                raise too_much_output(max_bytes)
    return bytes(stdout), stderr.decode(errors="replace").strip()
