"""Takes an operation to the agent that it is for: in this process, or from root to a worker."""

import os
import time

from agentctl.core.errors import BadInput
from agentctl.fleet import wire
from agentctl.fleet.forkserver_client import Workers
from agentctl.operations import worker
from agentctl.operations.base import Operation, Result, Watcher
from agentctl.store.ledger.roster import Member, Roster

_writers = Workers(worker.__name__)
_NOBODY = Watcher()


def operate(agent: str, operation: Operation[Result], watcher: Watcher = _NOBODY) -> Result:
    if agent == "all":
        raise BadInput("this command takes one agent, not `all`", hint="name one, or use `self`")
    if agent == "self":
        return operate_here(None, operation, watcher)
    roster = Roster()
    member = roster.member(agent)
    if not roster.is_local(member):
        raise BadInput(
            f"agent {agent!r} is on the host {member.host!r}, and this command works only there",
            hint=f"run it on {member.host}, with sudo",
            code="remote_agent",
        )
    return operate_here(member, operation, watcher)


def operate_here(
    member: Member | None, operation: Operation[Result], watcher: Watcher = _NOBODY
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
