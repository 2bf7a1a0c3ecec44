"""A copy of this process, which does some work and writes what it makes to a pipe."""

import os
import pickle
import signal
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

Send = Callable[[object], None]


class Lost(Exception):
    """The fork failed, or was killed, before it had sent the value."""


class Fork:
    def __init__(self, work: Callable[[Send], object], others: Iterable["Fork"] = ()) -> None:
        """Raises OSError at the limit of processes or of open files."""
        reader, writer = os.pipe()
        self.pipe = open(reader, "rb")  # noqa: SIM115
        # A Ctrl-C before the fork is in its `try` would unwind the caller's code in both processes.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            self._pid = os.fork()
            if not self._pid:
                try:
                    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
                    # With no other reader, a fork whose caller was killed fails at its next write.
                    for fork in (self, *others):
                        fork.pipe.close()
                    work(_sender(writer))
                finally:
                    # Never return into the caller's code, whatever went wrong.
                    os._exit(0)
        except OSError:
            self.pipe.close()
            raise
        finally:
            os.close(writer)
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def receive(self) -> Any:
        try:
            return pickle.load(self.pipe)
        except (EOFError, pickle.UnpicklingError):
            raise Lost from None

    def stop(self) -> None:
        self.pipe.close()
        # Where SIGCHLD is ignored, as a caller may leave it, a fork that has ended is already gone.
        with suppress(ChildProcessError, ProcessLookupError):
            if not os.waitpid(self._pid, os.WNOHANG)[0]:
                os.kill(self._pid, signal.SIGKILL)
                os.waitpid(self._pid, 0)


def _sender(writer: int) -> Send:
    pipe = open(writer, "wb")  # noqa: SIM115

    def send(value: object) -> None:
        pipe.write(pickle.dumps(value))
        pipe.flush()

    return send
