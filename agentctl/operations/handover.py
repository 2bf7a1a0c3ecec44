"""Handing a host its agents' operations, over the operator's SSH login and sudo. Both ends."""

import os
import time
from collections import defaultdict
from collections.abc import Sequence
from math import ceil
from typing import Any

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from agentctl.core.errors import AgentctlError, BadInput, Denied, TimedOut
from agentctl.core.files import MIB
from agentctl.core.problems import Problem
from agentctl.core.process import Finished
from agentctl.fleet import wire
from agentctl.fleet.access import person
from agentctl.fleet.hints import from_host, on_host
from agentctl.operations.base import Operation, Watcher
from agentctl.operations.here import AGENTS_AT_ONCE, Reply, log_changes, perform_all
from agentctl.operations.table import OPERATIONS
from agentctl.store.ledger.roster import Member, Roster, check_enrolled_as, valid_name
from agentctl.verbs.answer import to_json

SCHEMA = 1
MAX_BYTES = 64 * MIB
# Before its answer, a host sends white space: that it is still there, and that it called a model.
PULSE, MODEL_CALL = b"\r", b"\t"
# A host that is silent for this long has gone, however long its work may take.
_QUIET_SECONDS = 60
_INCOMPATIBLE = "incompatible"
_LOOK_FIRST = "it may have done some or all of it, so look before you run this again"


class _Versioned(Struct):
    schema: int


class _Task(Struct):
    member: Member
    name: str
    request: Raw


class _Handover(_Versioned):
    # Who sends it, by its own word. They are for the audit log, and grant nothing.
    peer: str | None
    person: str
    tasks: list[_Task]


class _Result(Struct):
    agent: str
    # A message of `wire`, without its end.
    reply: Raw
    unlogged: list[str] = []


class _Answer(_Versioned):
    """Any release's failure to run a command fits this too."""

    results: list[_Result] = []
    errors: list[Problem] = []


def hand_over(roster: Roster, host: str, replies: Sequence[Reply[Any]], watcher: Watcher) -> None:
    """Gives each reply its value or its error."""
    try:
        results = _results_of(roster, host, replies, watcher)
    except AgentctlError as error:
        for it in replies:
            it.error = error
        return
    for it, result in zip(replies, results, strict=True):
        try:
            message = bytes(result.reply) + wire.END
            it.value = wire.read_reply(message, it.operation.result_type(), "agentctl")
        except AgentctlError as error:
            error.message = f"on host {host!r}, {error.message}"
            error.hint = on_host(error.hint, host)
            it.error = error
        it.value = _with_hints_placed(it.value, host)
        it.unlogged += [f"on host {host!r}, {cause}" for cause in result.unlogged]


def _with_hints_placed(result: Any, host: str) -> Any:
    for field in ("errors", "warnings"):
        if problems := getattr(result, field, None):
            result = replace(result, **{field: [from_host(it, host) for it in problems]})
    return result


def _results_of(
    roster: Roster, host: str, replies: Sequence[Reply[Any]], watcher: Watcher
) -> list[_Result]:
    from agentctl.fleet.ssh.failures import last_line, last_printed

    tasks = [
        _Task(it.member, it.operation.tag(), Raw(to_json(it.operation)))
        for it in replies
        if it.member
    ]
    handover = to_json(_Handover(SCHEMA, roster.here.name, person(), tasks))
    done = _run_there(roster, host, handover, _most_seconds(replies), watcher)
    try:
        answer = msgspec.json.decode(last_printed(done), type=_Answer)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        raise AgentctlError(
            f"agentctl on host {host!r} ended with no answer: {last_line(done)}",
            hint=_LOOK_FIRST,
            code="no_answer",
        ) from None
    for problem in answer.errors:
        if problem.code == "bad_usage":
            raise _too_old(host, replies[0].operation.tag())
        hint = on_host(problem.hint or "try again", host)
        raise AgentctlError(f"on host {host!r}, {problem.message}", hint=hint, code=problem.code)
    # A host speaks for its own agents alone, and must account for each.
    if answer.schema != SCHEMA or [it.agent for it in answer.results] != [
        it.agent for it in replies
    ]:
        raise AgentctlError(
            f"host {host!r} did not answer for the agents that it was asked about",
            hint="install the same version of agentctl on both hosts",
            code=_INCOMPATIBLE,
        )
    return answer.results


def _run_there(
    roster: Roster, host: str, handover: bytes, seconds: float, watcher: Watcher
) -> Finished:
    from agentctl.fleet.ssh import run_as_operator

    has_begun = False

    def follow(output: bytes) -> None:
        nonlocal has_begun
        has_begun = has_begun or PULSE in output
        for _ in range(output.count(MODEL_CALL)):
            watcher.on_model_call()

    try:
        return run_as_operator(
            roster.host(host),
            ["handover", "-o", "json"],
            handover,
            time.monotonic() + _QUIET_SECONDS + seconds,
            roster.folder,
            quiet=_QUIET_SECONDS,
            on_output=follow,
        )
    except AgentctlError as error:
        if has_begun:
            error.hint = _LOOK_FIRST
        elif isinstance(error, TimedOut):
            # These commands have no --timeout.
            error.hint = "check that it is up, and run this again"
        raise


def _most_seconds(replies: Sequence[Reply[Any]]) -> float:
    by_agent: dict[str, float] = defaultdict(float)
    for it in replies:
        by_agent[it.agent] += it.operation.seconds
    return max(by_agent.values()) * ceil(len(by_agent) / AGENTS_AT_ONCE)


def _too_old(host: str, name: str) -> AgentctlError:
    return AgentctlError(
        f"the agentctl on host {host!r} is too old to take `{name}` from another host",
        hint=f"upgrade agentctl on {host}, and run this again",
        code=_INCOMPATIBLE,
    )


def take_over(data: bytes, watcher: Watcher) -> bytes:
    """The answer to a handover. Its tasks are all for this host: nothing is passed on."""
    if os.geteuid():
        raise Denied("only root may take a handover", hint="the control host runs this, with sudo")
    roster = Roster()
    handover, here = _decoded(data, roster), roster.here.name
    for task in handover.tasks:
        check_enrolled_as(task.member.host, here)
    replies = [_accepted(task, roster) for task in handover.tasks]
    log_changes(replies, handover.peer, handover.person)
    perform_all(replies, watcher)
    messages = (wire.failure(it.error) if it.error else wire.reply(it.value) for it in replies)
    results = [
        _Result(it.agent, Raw(message.removesuffix(wire.END)), it.unlogged)
        for it, message in zip(replies, messages, strict=True)
    ]
    return to_json(_Answer(SCHEMA, results))


def _decoded(data: bytes, roster: Roster) -> _Handover:
    if len(data) > MAX_BYTES:
        raise BadInput(
            f"the handover is larger than {MAX_BYTES // MIB} MiB",
            hint="ask for less at once",
            code="too_large",
        )
    try:
        if (schema := msgspec.json.decode(data, type=_Versioned).schema) != SCHEMA:
            raise ValueError(f"its schema is {schema}")
        return msgspec.json.decode(data, type=_Handover)
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise _not_understood("the handover", error, roster) from error


def _accepted(task: _Task, roster: Roster) -> Reply[Any]:
    name = task.member.name
    try:
        operation = _operation_of(task, roster)
        member = _own_copy(task.member, roster) if operation.needs_entry else task.member
        return Reply(valid_name(name), operation, member)
    except AgentctlError as error:
        return Reply(name, Operation(), error=error)


def _operation_of(task: _Task, roster: Roster) -> Operation[Any]:
    try:
        if task.name not in OPERATIONS:
            raise ValueError("there is no such operation")
        operation: Operation[Any] = msgspec.json.decode(task.request, type=OPERATIONS[task.name])
        return operation
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise _not_understood(repr(task.name[:80]), error, roster) from error


def _own_copy(sent: Member, roster: Roster) -> Member:
    """A worker reads this host's copy of the entry, for such things as its excluded projects."""
    if sent.name in roster.broken:
        raise roster.broken[sent.name]
    member = roster.members.get(sent.name)
    if not (member and roster.is_local(member) and member.login == sent.login):
        raise AgentctlError(
            f"the ledger has no agent {sent.name!r} with the user {sent.login!r}",
            hint=f"send it the entry with `sudo agentctl apply {sent.name}`",
            code="unknown_agent",
        )
    return member


def _not_understood(what: str, cause: Exception, roster: Roster) -> BadInput:
    return BadInput(
        f"cannot understand {what}: {cause}",
        hint=f"upgrade agentctl on {roster.here.name or 'that host'} to the control host's version",
        code=_INCOMPATIBLE,
    )
