"""`pause` and `unpause`, for agents of this host and, over the operator's SSH login, of others."""

import os
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from agentctl.core.errors import AgentctlError, BadInput
from agentctl.core.jsonl import valid_utf8
from agentctl.core.problems import Problem
from agentctl.core.redaction import redact
from agentctl.core.times import now
from agentctl.fleet.access import person
from agentctl.fleet.ssh.failures import last_line
from agentctl.learn.brake import SECONDS_TO_WAIT, record_as_root
from agentctl.operations.routing import operate_here
from agentctl.operations.table import PauseHome, UnpauseHome
from agentctl.store.ledger.roster import Member, Roster, has_labels, why_none_match
from agentctl.store.pauses import Pause, roots_path
from agentctl.store.places import config_dir

SCHEMA = 1
MAX_REASON_CHARS = 500
_AGENTS_AT_ONCE = 8
_HOSTS_AT_ONCE = 32
_SECONDS_AN_AGENT = 2


class Order(Struct, frozen=True, kw_only=True):
    pauses: bool
    by: str
    reason: str | None = None
    # `unpause all` does not end what an agent's own user asked for.
    keeps_own: bool = False


class State(Struct, kw_only=True):
    agent: str
    paused: bool
    by: str | None = None
    at: str | None = None
    reason: str | None = None
    as_root: bool = False


class Outcome(Struct, kw_only=True):
    """`errors` names each agent that was missed."""

    schema: int = SCHEMA
    items: list[State] = []
    errors: list[Problem] = []


class _Handover(Struct):
    schema: int
    order: Order
    members: list[Member]


def order_of(pauses: bool, agent: str, reason: str | None) -> Order:
    text = " ".join(valid_utf8(reason or "").decode().split())
    if len(text) > MAX_REASON_CHARS:
        raise BadInput(
            f"the reason is longer than {MAX_REASON_CHARS} characters, so nothing was paused",
            hint="shorten it",
        )
    return Order(pauses=pauses, by=person(), reason=redact(text) or None, keeps_own=agent == "all")


def carry_out(order: Order, agent: str, labels: Mapping[str, str]) -> Outcome:
    if labels and agent != "all":
        raise BadInput(f"-l narrows `all`, not {agent!r}", hint="ask for `all`, or leave out -l")
    if agent == "self":
        return _in_the_home(order, None)
    roster = Roster()
    members = _selected(roster, labels) if agent == "all" else [roster.member(agent)]
    # A broken entry may have had the labels.
    broken = [missed([name], error) for name, error in roster.broken.items() if agent == "all"]
    local: list[Member] = []
    remote: dict[str, list[Member]] = defaultdict(list)
    for member in members:
        (local if roster.is_local(member) else remote[str(member.host)]).append(member)
    with ThreadPoolExecutor(_HOSTS_AT_ONCE) as pool:
        from_hosts = pool.map(lambda host: _on_host(order, roster, host, remote[host]), remote)
        return _merged([_here(order, local), *from_hosts, *broken])


def carry_out_handover(data: bytes) -> Outcome:
    try:
        handover = msgspec.json.decode(data, type=_Handover)
        if handover.schema != SCHEMA:
            raise ValueError(f"its schema is {handover.schema}")
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise BadInput(
            f"cannot understand the handover: {error}",
            hint="install the same version of agentctl on both hosts",
            code="incompatible",
        ) from error
    here = Roster().here.name
    for member in handover.members:
        if member.host != here or not here:
            raise AgentctlError(
                f"agentctl is not enrolled under the name {member.host!r}",
                hint=f"check its address, then run `sudo agentctl hosts enrol {member.host}`",
                code="not_enrolled",
            )
    return _here(handover.order, handover.members)


def missed(names: Iterable[str], error: AgentctlError) -> Outcome:
    return Outcome(errors=[Problem(name, error.code, error.message, error.hint) for name in names])


def _selected(roster: Roster, labels: Mapping[str, str]) -> list[Member]:
    members = [it for it in roster.members.values() if has_labels(it, labels)]
    if not (members or roster.broken):
        known = [it.labels for it in roster.members.values()]
        raise BadInput(
            why_none_match(labels, known) or "the ledger has no agent",
            hint="run `agentctl agents list` to see the agents, or use `self`",
            code="unknown_agent",
        )
    return members


def _here(order: Order, members: Sequence[Member]) -> Outcome:
    """Root's records all come first, so that no home that hangs holds up another's pause."""
    failures, recorded = [], []
    for member in members:
        try:
            if not os.geteuid():
                pause = _pause_of(order, as_root=True) if order.pauses else None
                record_as_root(roots_path(config_dir(), member.login), pause)
            recorded.append(member)
        except AgentctlError as error:
            failures.append(missed([member.name], error))
    with ThreadPoolExecutor(_AGENTS_AT_ONCE) as pool:
        return _merged([*pool.map(lambda it: _in_the_home(order, it), recorded), *failures])


def _in_the_home(order: Order, member: Member | None) -> Outcome:
    name, as_root = member.name if member else "self", bool(member) and not os.geteuid()
    try:
        if order.pauses:
            left = operate_here(member, PauseHome(_pause_of(order, as_root)))
        else:
            left = operate_here(member, UnpauseHome(order.keeps_own and as_root))
    except AgentctlError as error:
        if as_root and order.pauses:
            error.message = f"its pause is recorded, but not confirmed: {error.message}"
        return missed([name], error)
    if not left:
        return Outcome(items=[State(agent=name, paused=False)])
    by, at, reason = left.by, left.at, left.reason
    state = State(agent=name, paused=True, by=by, at=at, reason=reason, as_root=left.as_root)
    return Outcome(items=[state])


def _pause_of(order: Order, as_root: bool) -> Pause:
    return Pause(by=order.by, at=now(), reason=order.reason, as_root=as_root)


def _on_host(order: Order, roster: Roster, host: str, members: Sequence[Member]) -> Outcome:
    names = [member.name for member in members]
    try:
        answer = _answer_of(order, roster, host, members)
    except AgentctlError as error:
        return missed(names, error)
    # A host speaks for its own agents alone, and must account for each.
    items = [it for it in answer.items if it.agent in names]
    errors = [it for it in answer.errors if it.agent in names]
    silent = Problem("", "incompatible", "there was no word of it", "run it again")
    cause = next((it for it in answer.errors if it.agent not in names), silent)
    told = {it.agent for it in items} | {it.agent for it in errors}
    errors += [replace(cause, agent=name) for name in names if name not in told]
    errors = [replace(it, message=f"on host {host!r}, {it.message}") for it in errors]
    return Outcome(items=items, errors=errors)


def _answer_of(order: Order, roster: Roster, host: str, members: Sequence[Member]) -> Outcome:
    from agentctl.fleet.ssh import run_as_operator

    command = "pause" if order.pauses else "unpause"
    handover = msgspec.json.encode(_Handover(SCHEMA, order, list(members)))
    deadline = time.monotonic() + 3 * SECONDS_TO_WAIT + _SECONDS_AN_AGENT * len(members)
    arguments = [command, "all", "--handover", "-o", "json"]
    done = run_as_operator(roster.host(host), arguments, handover, deadline, roster.folder)
    try:
        # A shell's start-up file may have printed something first.
        answer = msgspec.json.decode(done.stdout.rstrip().rpartition(b"\n")[2], type=Outcome)
        cause = next((it.message for it in answer.errors if it.code == "bad_usage"), None)
        if not cause:
            return answer
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        cause = last_line(done)
    raise AgentctlError(
        f"the agentctl on host {host!r} cannot {command}: {cause}",
        hint="upgrade agentctl there, and run this again",
        code="incompatible",
    )


def _merged(outcomes: Sequence[Outcome]) -> Outcome:
    return Outcome(
        items=sorted((it for each in outcomes for it in each.items), key=lambda it: it.agent),
        errors=[it for each in outcomes for it in each.errors],
    )
