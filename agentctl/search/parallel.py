"""Sharing a scan between the cores, with forks that start in a millisecond.

A process pool would cost more to import and start than most scans take.
"""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import TypeVar

from agentctl.core.errors import AgentctlError
from agentctl.core.problems import Problems

Task = TypeVar("Task")
Result = TypeVar("Result")

BYTES_WORTH_A_FORK = 4 << 20
# Two bytes name a batch, and all the names must fit in a pipe at once.
MAX_BATCHES = 2000


def usable_cores() -> int:
    threading = sys.modules.get("threading")
    # A fork copies the locks that other threads hold, but not the threads that would free them.
    if threading is not None and threading.active_count() > 1:
        return 1
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def share_out(
    tasks: Sequence[Task], size: int, work: Callable[[Iterator[Task]], Result], problems: Problems
) -> list[Result]:
    """Run `work` once in each of some processes. Between them they draw each task once, in order.

    `work` may stop drawing early. What it reports to `problems` is brought back.
    The first result is that of this process.
    """
    processes = min(usable_cores(), len(tasks), 1 + size // BYTES_WORTH_A_FORK)
    if processes < 2:
        return [work(iter(tasks))]
    from agentctl.search.forks import Fork, Lost

    queue, drawn = _queue_of(tasks)
    forks: list[Fork] = []
    try:
        # At the limit of processes, those that there are do all the work.
        with suppress(OSError):
            for _ in range(processes - 1):
                forks.append(Fork(lambda send: send((work(drawn), problems.all)), forks))
        results = [work(drawn)]
        for fork in forks:
            try:
                result, reported = fork.receive()
            except Lost:
                problems.error(_lost_process())
                continue
            results.append(result)
            for problem in reported:
                problems.add(problem)
        return results
    finally:
        os.close(queue)
        for fork in forks:
            fork.stop()


def on_the_side(side: Callable[[], Result], main: Callable[[], Task]) -> tuple[Result | None, Task]:
    """Run `side` in a fork while `main` runs here. It gives None if it fails, or cannot fork."""
    if usable_cores() < 2:
        return None, main()
    from agentctl.search.forks import Fork, Lost

    try:
        fork = Fork(lambda send: send(side()))
    except OSError:
        return None, main()
    try:
        done = main()
        with suppress(Lost):
            return fork.receive(), done
        return None, done
    finally:
        fork.stop()


def _queue_of(tasks: Sequence[Task]) -> tuple[int, Iterator[Task]]:
    batch = -(-len(tasks) // MAX_BATCHES)
    queue, filler = os.pipe()
    os.write(filler, b"".join(n.to_bytes(2) for n in range(-(-len(tasks) // batch))))
    os.close(filler)
    caller = os.getpid()

    def draw() -> Iterator[Task]:
        # A fork whose caller was killed would scan on for nobody, and hold its output open.
        while caller in (os.getppid(), os.getpid()) and (name := os.read(queue, 2)):
            first = int.from_bytes(name) * batch
            yield from tasks[first : first + batch]

    return queue, draw()


def _lost_process() -> AgentctlError:
    return AgentctlError(
        "a scanning process ended without its answer",
        hint="run the query again; `taskset -c 0 agentctl ...` runs it in one process",
        code="worker_failed",
    )
