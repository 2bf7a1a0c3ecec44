"""`pause` and `unpause`, for agents of any host."""

import os
from collections.abc import Iterable, Mapping

from msgspec import Struct

from agentctl.core.errors import AgentctlError, BadInput
from agentctl.core.jsonl import valid_utf8
from agentctl.core.problems import Problem
from agentctl.core.redaction import redact
from agentctl.core.times import now
from agentctl.fleet.access import person
from agentctl.operations.base import Operation
from agentctl.operations.routing import operate_each, selected
from agentctl.operations.table import PauseHome, UnpauseHome
from agentctl.store.ledger.roster import Roster
from agentctl.store.pauses import Pause

SCHEMA = 1
MAX_REASON_CHARS = 500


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
    warnings: list[Problem] = []


def carry_out(pauses: bool, agent: str, labels: Mapping[str, str], reason: str | None) -> Outcome:
    as_root = agent != "self" and not os.geteuid()
    operation: Operation[Pause | None]
    if pauses:
        operation = PauseHome(Pause(by=person(), at=now(), reason=_tidy(reason), as_root=as_root))
    else:
        # `unpause all` does not end what an agent's own user asked for.
        operation = UnpauseHome(keeps_own=agent == "all" and as_root)
    replies = operate_each((name, operation) for name in selected(agent, labels))
    outcome = Outcome(
        items=[_state(it.agent, it.value) for it in replies if not it.error],
        errors=[it.problem for it in replies if it.problem],
        warnings=[
            Problem(agent, "not_logged", f"the pause is not in the audit log: {cause}")
            for it in replies
            for cause in it.unlogged
        ],
    )
    if pauses and agent == "self" and outcome.items and _is_beside_a_fleet():
        message = "this paused only your own home; the ledger's agents go on learning"
        hint = "to pause them, run `sudo agentctl pause all`"
        outcome.warnings.append(Problem(agent, "fleet_not_paused", message, hint))
    return outcome


def _is_beside_a_fleet() -> bool:
    """For an operator, `status` with no name is about the fleet, and `pause` is not."""
    try:
        roster = Roster()
    except AgentctlError:
        # The brake holds whatever state the ledger is in.
        return False
    return bool(roster.members) and roster.own_name() == "self"


def missed(names: Iterable[str], error: AgentctlError) -> Outcome:
    return Outcome(errors=[Problem(name, error.code, error.message, error.hint) for name in names])


def _tidy(reason: str | None) -> str | None:
    text = " ".join(valid_utf8(reason or "").decode().split())
    if len(text) > MAX_REASON_CHARS:
        raise BadInput(
            f"the reason is longer than {MAX_REASON_CHARS} characters, so nothing was paused",
            hint="shorten it",
        )
    return redact(text) or None


def _state(agent: str, left: Pause | None) -> State:
    if not left:
        return State(agent=agent, paused=False)
    by, at, reason = left.by, left.at, left.reason
    return State(agent=agent, paused=True, by=by, at=at, reason=reason, as_root=left.as_root)
