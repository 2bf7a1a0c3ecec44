"""Sharing a scan between the cores, with forks that start in a millisecond.

A process pool would cost more to import and start than most scans take.
"""

import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import NoReturn, TypeVar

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
    import pickle

    queue, drawn = _queue_of(tasks)
    children: dict[int, int] = {}
    try:
        for _ in range(processes - 1):
            reader, writer = os.pipe()
            try:
                pid = os.fork()
            except OSError:
                # At the limit of processes, those that there are do all the work.
                os.close(reader)
                os.close(writer)
                break
            if pid == 0:
                os.close(reader)
                _be_child(lambda: pickle.dumps((work(drawn), problems.all)), writer)
            os.close(writer)
            children[pid] = reader
        results = [work(drawn)]
        for reader in children.values():
            try:
                with open(reader, "rb", closefd=False) as pipe:
                    result, reported = pickle.load(pipe)
            except (EOFError, pickle.UnpicklingError):
                problems.error(_lost_process())
                continue
            results.append(result)
            for problem in reported:
                problems.add(problem)
        return results
    finally:
        os.close(queue)
        for pid, reader in children.items():
            os.close(reader)
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)


def on_the_side(side: Callable[[], Result], main: Callable[[], Task]) -> tuple[Result | None, Task]:
    """Run `side` in a fork while `main` runs here. It gives None if it fails, or cannot fork."""
    if usable_cores() < 2:
        return None, main()
    import pickle

    reader, writer = os.pipe()
    with open(reader, "rb") as pipe:
        try:
            if not (pid := os.fork()):
                _be_child(lambda: pickle.dumps(side()), writer)
        except OSError:
            return None, main()
        finally:
            os.close(writer)
        try:
            done = main()
            try:
                return pickle.load(pipe), done
            except (EOFError, pickle.UnpicklingError):
                return None, done
        finally:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)


def _queue_of(tasks: Sequence[Task]) -> tuple[int, Iterator[Task]]:
    batch = -(-len(tasks) // MAX_BATCHES)
    queue, filler = os.pipe()
    os.write(filler, b"".join(n.to_bytes(2) for n in range(-(-len(tasks) // batch))))
    os.close(filler)

    def draw() -> Iterator[Task]:
        while name := os.read(queue, 2):
            first = int.from_bytes(name) * batch
            yield from tasks[first : first + batch]

    return queue, draw()


def _be_child(produce: Callable[[], bytes], writer: int) -> NoReturn:
    try:
        with open(writer, "wb") as pipe:
            pipe.write(produce())
    finally:
        # Never return into the parent's code, whatever went wrong.
        os._exit(0)


def _lost_process() -> AgentctlError:
    return AgentctlError(
        "a scanning process ended without its answer",
        hint="run the query again; `taskset -c 0 agentctl ...` runs it in one process",
        code="worker_failed",
    )
