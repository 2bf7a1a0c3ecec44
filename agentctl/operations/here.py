"""Performing operations on this host: in this process, or from root through a worker."""

import os
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from threading import Thread
from typing import Any, Generic, cast

from agentctl.core.errors import AgentctlError
from agentctl.core.problems import Problem
from agentctl.fleet import wire
from agentctl.fleet.forkserver_client import Workers
from agentctl.operations import worker
from agentctl.operations.base import NOBODY, Operation, Result, Watcher
from agentctl.store.ledger.roster import Member

AGENTS_AT_ONCE = 8

_writers = Workers(worker.__name__)


@dataclass
class Reply(Generic[Result]):
    """One operation for one agent, and then what came of it."""

    agent: str
    operation: Operation[Result]
    # None is `self`.
    member: Member | None = None
    value: Result | None = None
    error: AgentctlError | None = None
    # Why a host's audit log lacks it. Of those that would have shared the line, the first says so.
    unlogged: list[str] = field(default_factory=list)

    def result(self) -> Result:
        if self.error:
            raise self.error
        return cast(Result, self.value)

    @property
    def problem(self) -> Problem | None:
        error = self.error
        return Problem(self.agent, error.code, error.message, error.hint) if error else None


def operate_here(
    member: Member | None, operation: Operation[Result], watcher: Watcher = NOBODY
) -> Result:
    """For an agent of this host, whose entry need not be in the ledger yet. None is `self`."""
    type(operation).who(member)
    if member is None or os.geteuid():
        return operation.run(member, watcher)
    deadline = time.monotonic() + operation.seconds
    reply = _writers.ask(member, operation, deadline, watcher.on_model_call)
    result: Result = wire.read_reply(
        reply, operation.result_type(), f"the worker of {member.name!r}"
    )
    return result


def log_changes(
    replies: Iterable[Reply[Any]], peer: str | None = None, claimed: str | None = None
) -> None:
    """A line for each distinct change by root. One that needs its line fails without it."""
    alike: dict[str, list[Reply[Any]]] = defaultdict(list)
    for it in replies:
        if it.member and not (it.error or os.geteuid()) and it.operation.is_change():
            alike[repr((it.operation.tag(), it.operation.for_the_log()))].append(it)
    for group in alike.values():
        from agentctl.fleet.audit import record_change

        operation, agents = group[0].operation, [it.agent for it in group]
        try:
            options = operation.for_the_log()
            record_change(operation.tag(), agents, options, peer=peer, claimed=claimed)
        except AgentctlError as error:
            if not operation.needs_log:
                group[0].unlogged.append(error.message)
                continue
            for it in group:
                it.error = error


def perform_all(replies: Iterable[Reply[Any]], watcher: Watcher = NOBODY) -> None:
    """Root's own parts all come first, so that no home that hangs holds up another's."""
    by_agent: dict[str, list[Reply[Any]]] = defaultdict(list)
    for it in (it for it in replies if not it.error):
        try:
            if it.member and not os.geteuid():
                it.operation.prepare_as_root(it.member)
            by_agent[it.agent].append(it)
        except AgentctlError as error:
            it.error = error
    # Without root, each runs in this process, where an operation expects to be alone.
    at_once = 1 if os.geteuid() else AGENTS_AT_ONCE
    together([partial(_in_turn, each, watcher) for each in by_agent.values()], at_once)


def _in_turn(replies: Sequence[Reply[Any]], watcher: Watcher) -> None:
    for it in replies:
        try:
            it.value = operate_here(it.member, it.operation, watcher)
        except AgentctlError as error:
            if it.member and not os.geteuid() and it.operation.half_done:
                error.message = f"{it.operation.half_done}: {error.message}"
            it.error = error


def together(jobs: Sequence[Callable[[], None]], at_once: int) -> None:
    """An executor would make Ctrl-C wait for the jobs under way, which can take hours."""
    if min(len(jobs), at_once) <= 1:
        for job in jobs:
            job()
        return
    waiting = deque(jobs)
    raised: list[Exception] = []

    def work() -> None:
        with suppress(IndexError):
            while True:
                job = waiting.popleft()
                try:
                    job()
                except Exception as error:
                    raised.append(error)

    threads = [Thread(target=work, daemon=True) for _ in jobs[:at_once]]
    try:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    finally:
        waiting.clear()
    if raised:
        raise raised[0]
