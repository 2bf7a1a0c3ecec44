"""What root does with a query, as agentd or as the command line: check, log, ask, merge."""

import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any, NamedTuple

from msgspec.structs import replace

from agentctl.core.errors import AgentctlError, Denied, TimedOut
from agentctl.core.problems import Problem
from agentctl.fleet import audit, wire, worker
from agentctl.fleet.access import Caller, authorize, left_out, notices, targets
from agentctl.fleet.forkserver_client import Workers
from agentctl.fleet.merge import Merge
from agentctl.runtimes.tools import NAMED_OTHERWISE, hint_at_a_kind
from agentctl.store.ledger.entries import Host
from agentctl.store.ledger.roster import Member, Roster
from agentctl.verbs.answer import Answer
from agentctl.verbs.queries import FollowSession, Grep, Query, Recall

WORKERS_FOR_A_CALLER = 16
WORKERS_FOR_ONE_TARGET = 4
HOSTS_AT_ONCE = 32
# Each hop allows the next a little less time than it has, so that a partial answer gets back.
_SHARE_PASSED_ON = 0.85
_SECONDS_TO_CLEAN_UP = 0.2

Relay = Callable[[Host, bytes, float, Path], bytes]


class Slots:
    """Limits on reads in progress. None is shared between callers, so none starves another."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._taken: Counter[tuple[str, str | None]] = Counter()

    @contextmanager
    def hold(self, caller: str, agent: str, deadline: float) -> Iterator[None]:
        mine = Counter([(caller, None), (caller, agent)])

        def is_free() -> bool:
            return (
                self._taken[caller, None] < WORKERS_FOR_A_CALLER
                and self._taken[caller, agent] < WORKERS_FOR_ONE_TARGET
            )

        with self._changed:
            if not self._changed.wait_for(is_free, deadline - time.monotonic()):
                raise TimedOut(
                    "your earlier queries were still running when the time ran out",
                    hint="try again, or allow it more time with --timeout",
                )
            self._taken += mine
        try:
            yield
        finally:
            with self._changed:
                self._taken -= mine
                self._changed.notify_all()


_slots, _followers = Slots(), Slots()
_readers = Workers(worker.__name__)


class _Errand(NamedTuple):
    sender: str
    names: tuple[str, ...]
    fetch: Callable[[], bytes]
    host: str | None = None


def dispatch(
    caller: Caller,
    roster: Roster,
    agents: Sequence[str],
    labels: Mapping[str, str],
    query: Query,
    relay: Relay | None = None,
) -> Answer[Any]:
    """`relay` is agentd's own way to other hosts."""
    deadline = time.monotonic() + query.timeout
    names = targets(caller, roster, agents, labels)
    log = partial(audit.record, caller=caller, readers=roster.here.operator_group, query=query)
    try:
        authorize(caller, names, query.redact)
        if len(agents) == 1 and agents[0] != "all" and not caller.peer:
            roster.member(agents[0])
    except AgentctlError as error:
        log(
            "denied" if isinstance(error, Denied) else "rejected",
            agents=names,
            reason=error.message,
        )
        raise
    log("allowed", agents=names)

    merge = Merge(query, asked=len(names))
    for warning in notices(caller, roster, agents, labels):
        merge.warn(warning)
    # The host that a query comes from has asked the database already.
    if isinstance(query, Recall) and not caller.peer:
        from agentctl.fleet.shared_recall import ask_postgres

        known = [name for name in names if name in roster.members]
        answered = set(ask_postgres(roster.folder, known, query, merge))
        names = [name for name in names if name not in answered]
    local: list[_Errand] = []
    by_host: dict[str, list[str]] = defaultdict(list)
    for name in names:
        if name not in roster.members or (
            caller.peer and not roster.is_local(roster.members[name])
        ):
            merge.add([name], roster.broken.get(name) or _not_here(name), "the ledger")
        elif roster.is_local(member := roster.members[name]):
            fetch = partial(_from_worker, caller, member, query, deadline)
            local.append(_Errand(f"the worker of {name!r}", (name,), fetch))
        else:
            by_host[str(member.host)].append(name)
            # A host that runs 0.1.0 gives no hint of its own.
            tool = query.tool if isinstance(query, Grep) else None
            if hint := hint_at_a_kind(tool, [(member.runtime or "").lower()]):
                merge.warn(Problem(name, NAMED_OTHERWISE, hint))
    remote = [
        _Errand(
            f"host {host!r}",
            tuple(hosted),
            partial(_from_host, caller, roster, host, hosted, query, deadline, relay),
            host,
        )
        for host, hosted in by_host.items()
    ]
    _run([(local, WORKERS_FOR_A_CALLER), (remote, HOSTS_AT_ONCE)], merge, deadline)
    answer = merge.result()
    answer.errors += left_out(caller, roster, agents, labels)
    return answer


def _run(groups: Sequence[tuple[list[_Errand], int]], merge: Merge, deadline: float) -> None:
    """Not a thread pool: that would wait for a worker that even SIGKILL cannot end."""
    outcomes: SimpleQueue[tuple[_Errand, bytes | AgentctlError]] = SimpleQueue()
    waiting = {errand for errands, _ in groups for errand in errands}
    for errands, at_once in groups:
        todo: SimpleQueue[_Errand] = SimpleQueue()
        for errand in errands:
            todo.put(errand)
        for _ in range(min(at_once, len(errands))):
            Thread(target=_work, args=(todo, outcomes, deadline), daemon=True).start()
    while waiting:
        try:
            seconds = max(0, deadline + _SECONDS_TO_CLEAN_UP - time.monotonic())
            errand, outcome = outcomes.get(timeout=seconds)
        except Empty:
            break
        waiting.remove(errand)
        merge.add(errand.names, outcome, errand.sender, errand.host)
    for errand in waiting:
        late = TimedOut(
            f"{errand.sender} did not answer in time", hint="allow it more time with --timeout"
        )
        merge.add(errand.names, late, errand.sender)


def _work(
    todo: SimpleQueue[_Errand],
    outcomes: SimpleQueue[tuple[_Errand, bytes | AgentctlError]],
    deadline: float,
) -> None:
    while time.monotonic() < deadline:
        try:
            errand = todo.get_nowait()
        except Empty:
            return
        try:
            outcomes.put((errand, errand.fetch()))
        except Exception as error:
            outcomes.put((errand, AgentctlError.unexpected(error)))


def _from_worker(caller: Caller, member: Member, query: Query, deadline: float) -> bytes:
    # A follower holds its place nearly all the time, and all of a peer's callers are one here.
    slots = _followers if isinstance(query, FollowSession) and query.cursor else _slots
    with slots.hold(f"{caller.uid} {caller.peer}", member.name, deadline):
        return _readers.ask(member, _passed_on(query, deadline), deadline)


def _from_host(
    caller: Caller,
    roster: Roster,
    host: str,
    names: list[str],
    query: Query,
    deadline: float,
    relay: Relay | None,
) -> bytes:
    from agentctl.fleet.ssh import borrowed

    query = _passed_on(query, deadline)
    call = wire.call(wire.QUERY_METHOD, agents=names, query=query, caller=caller.name)
    return (relay or borrowed.relay)(roster.host(host), call, deadline, roster.folder)


def _passed_on(query: Query, deadline: float) -> Query:
    seconds = (deadline - time.monotonic()) * _SHARE_PASSED_ON
    return replace(query, timeout=max(0.001, round(seconds, 3)))


def _not_here(name: str) -> AgentctlError:
    return AgentctlError(
        f"its host has no agent {name!r} of its own",
        hint=f"run `sudo agentctl apply {name}` to copy its entry there",
        code="unknown_agent",
    )
