"""Having forks work ahead, for a caller that must take their results in order.

A pipe holds what a fork has made, so memory does not grow with a task or with a slow caller.
"""

import fcntl
import os
import pickle
import signal
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import BinaryIO, Generic, NoReturn, TypeVar

from msgspec import msgpack

from agentctl.core.files import MIB
from agentctl.core.problems import Problem, Problems
from agentctl.search.parallel import BYTES_WORTH_A_FORK, usable_cores

Task = TypeVar("Task")
Piece = TypeVar("Piece")

# More would only wait for the caller.
_MOST_FORKS = 4


class Ahead(Generic[Task, Piece]):
    def __init__(
        self,
        tasks: Sequence[Task],
        size: int,
        work: Callable[[Task, Callable[[Piece], object]], object],
        piece: type[Piece],
        problems: Problems,
    ) -> None:
        """`work` gives its result in pieces. What it reports to `problems` is brought back."""
        self._tasks, self._work, self._problems = tasks, work, problems
        # Pickle would call Python for each named tuple in a piece.
        self._decode = msgpack.Decoder(piece).decode
        cores = usable_cores()
        worth = min(cores, len(tasks), size // BYTES_WORTH_A_FORK, _MOST_FORKS)
        self._count = worth if cores > 1 else 0
        # Each fork's id and pipe, by the number of its first task.
        self._forks: dict[int, tuple[int, BinaryIO]] = {}
        # At the limit of processes, the caller does the rest itself.
        with suppress(OSError):
            for first in range(self._count):
                self._start(first)

    def take(self, number: int, use: Callable[[Piece], object]) -> None:
        """Call it for each task in turn. Where a fork fails, its tasks are done here, so `use` may
        get a task's first pieces twice, and an error of `work` is raised here."""
        first = number % (self._count or 1)
        while first in self._forks:
            try:
                value = pickle.load(self._forks[first][1])
            except (EOFError, pickle.UnpicklingError):
                self._stop(first)
                break
            if not isinstance(value, bytes):
                for problem in value:
                    self._problems.add(problem)
                return
            use(self._decode(value))
        self._work(self._tasks[number], use)

    def close(self) -> None:
        for first in list(self._forks):
            self._stop(first)

    def _start(self, first: int) -> None:
        reader, writer = os.pipe()
        with open(writer, "wb") as pipe:
            if hasattr(fcntl, "F_SETPIPE_SZ"):
                with suppress(OSError):
                    fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, MIB)
            try:
                pid = os.fork()
            except OSError:
                os.close(reader)
                raise
            if not pid:
                self._be_fork(first, reader, pipe)
        self._forks[first] = (pid, os.fdopen(reader, "rb"))

    def _be_fork(self, first: int, reader: int, pipe: BinaryIO) -> NoReturn:
        def send(value: bytes | list[Problem]) -> None:
            pipe.write(pickle.dumps(value))
            pipe.flush()

        try:
            # With no other reader, a fork whose caller was killed fails at its next write.
            os.close(reader)
            for _, other in self._forks.values():
                other.close()
            self._problems.take()
            for task in self._tasks[first :: self._count]:
                self._work(task, lambda piece: send(msgpack.encode(piece)))
                send(self._problems.take())
        finally:
            # Never return into the caller's code, whatever went wrong.
            os._exit(0)

    def _stop(self, first: int) -> None:
        pid, pipe = self._forks.pop(first)
        pipe.close()
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
