"""Reads and writes in the background. Each host has its own, so a slow one holds up no other."""

import asyncio
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import TypeVar

from agentctl.cli.review.queue import Lesson, Queue
from agentctl.core.errors import AgentctlError
from agentctl.core.problems import Problem
from agentctl.fleet.routing import ask
from agentctl.learn.results import Done
from agentctl.operations.base import Operation
from agentctl.operations.routing import operate_each
from agentctl.operations.table import Adopt, Reject
from agentctl.verbs.curate_rows import ShownRow
from agentctl.verbs.queries import ShowCandidate

_READS_A_HOST = 3
_READS_AT_ONCE = 12

Result = TypeVar("Result")


class Errands:
    """Only the screen's thread touches the queue."""

    def __init__(self, queue: Queue, timeout: float) -> None:
        self._queue, self._timeout = queue, timeout
        self._reading: set[Lesson] = set()

    def start(self, on_answer: Callable[[], None]) -> None:
        """Whatever is due, and has room."""
        self._start_writes(on_answer)
        self._start_reads(on_answer)

    def _start_reads(self, on_answer: Callable[[], None]) -> None:
        def finish(lesson: Lesson, result: tuple[ShownRow | None, Problem | None]) -> None:
            self._reading.remove(lesson)
            self._queue.was_read(lesson, *result)
            on_answer()

        busy = Counter(it.host for it in self._reading)
        for lesson in self._queue.to_read():
            has_room = busy[lesson.host] < _READS_A_HOST and len(self._reading) < _READS_AT_ONCE
            if lesson not in self._reading and (has_room or lesson is self._queue.idea.lesson):
                self._reading.add(lesson)
                busy[lesson.host] += 1
                _in_background(partial(_read, lesson, self._timeout), partial(finish, lesson))

    def _start_writes(self, on_answer: Callable[[], None]) -> None:
        def finish(lessons: list[Lesson], results: list[Done | Problem]) -> None:
            for lesson, result in zip(lessons, results, strict=True):
                self._queue.was_written(lesson, result)
            on_answer()

        busy = {it.host for it in self._queue.writing if it.state == "sent"}
        batches = defaultdict(list)
        for lesson in self._queue.writing:
            if lesson.host not in busy:
                lesson.state = "sent"
                batches[lesson.host].append(lesson)
        for batch in batches.values():
            _in_background(partial(_write, batch), partial(finish, batch))


def _in_background(work: Callable[[], Result], finish: Callable[[Result], None]) -> None:
    """Not an executor, whose threads would keep the command from ending while a host hangs."""
    loop = asyncio.get_running_loop()

    def run() -> None:
        result = work()
        # The screen may have closed.
        with suppress(RuntimeError):
            loop.call_soon_threadsafe(finish, result)

    threading.Thread(target=run, daemon=True).start()


def _read(lesson: Lesson, timeout: float) -> tuple[ShownRow | None, Problem | None]:
    query = ShowCandidate(id=lesson.row.id, timeout=timeout)
    try:
        answer = ask(lesson.agent, query, {}, is_for_owner=True)
    except Exception as error:
        return None, _problem(lesson, error)
    if answer.items or answer.errors:
        return next(iter(answer.items), None), next(iter(answer.errors), None)
    return None, Problem(lesson.agent, "failed", "its host answered with nothing")


def _write(lessons: Sequence[Lesson]) -> list[Done | Problem]:
    try:
        replies = operate_each((it.agent, _operation(it)) for it in lessons)
        return [it.problem or it.result() for it in replies]
    except Exception as error:
        return [_problem(it, error) for it in lessons]


def _operation(lesson: Lesson) -> Operation[Done]:
    decision, id = lesson.decision, lesson.row.id
    assert decision
    if decision.action == "reject":
        return Reject(id, decision.reason)
    assert decision.shown and decision.shown.proposal
    seen = decision.shown.proposal.digest
    if not (edited := decision.edit and decision.edit.proposal):
        return Adopt(id, seen=seen)
    return Adopt(
        id,
        name=edited.name,
        description=edited.description,
        body=edited.body,
        seen=seen,
        despite_guard=decision.despite_guard,
    )


def _problem(lesson: Lesson, error: Exception) -> Problem:
    known = AgentctlError.unexpected(error)
    return Problem(lesson.agent, known.code, known.message, known.hint)
