"""Having forks work ahead, for a caller that must take their results in order.

A pipe holds what a fork has made, so memory does not grow with a task or with a slow caller.
"""

import fcntl
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Generic, TypeVar

from msgspec import msgpack

from agentctl.core.files import MIB
from agentctl.core.problems import Problems
from agentctl.search.forks import Fork, Lost, Send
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
        # By the number of its first task.
        self._forks: dict[int, Fork] = {}
        # At the limit of processes, the caller does the rest itself.
        with suppress(OSError):
            for first in range(self._count):
                fork = self._forks[first] = Fork(partial(self._share, first), self._forks.values())
                if hasattr(fcntl, "F_SETPIPE_SZ"):
                    with suppress(OSError):
                        fcntl.fcntl(fork.pipe, fcntl.F_SETPIPE_SZ, MIB)

    def take(self, number: int, use: Callable[[Piece], object]) -> None:
        """Call it for each task in turn. Where a fork fails, its tasks are done here, so `use` may
        get a task's first pieces twice, and an error of `work` is raised here."""
        first = number % (self._count or 1)
        while first in self._forks:
            try:
                value = self._forks[first].receive()
            except Lost:
                self._forks.pop(first).stop()
                break
            if not isinstance(value, bytes):
                for problem in value:
                    self._problems.add(problem)
                return
            use(self._decode(value))
        self._work(self._tasks[number], use)

    def close(self) -> None:
        while self._forks:
            self._forks.popitem()[1].stop()

    def _share(self, first: int, send: Send) -> None:
        self._problems.take()
        for task in self._tasks[first :: self._count]:
            self._work(task, lambda piece: send(msgpack.encode(piece)))
            send(self._problems.take())
