"""Running one of the loop's operations as the agent that it is for. None goes through agentd."""

import os
import sys
import time
from importlib import import_module
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from agentctl.core.errors import AgentctlError, BadInput, Denied
from agentctl.core.home import Home
from agentctl.fleet import wire
from agentctl.fleet.as_user import account_of, run_as
from agentctl.fleet.confine import check_dropped
from agentctl.fleet.local import home_of
from agentctl.learn.learner import RUN_SECONDS, Learner, own_home, with_settings
from agentctl.store.roster import Member, Roster

Result = TypeVar("Result")

_SECONDS_TO_WIND_UP = 30


class _Task(Struct):
    uid: int
    member: Member
    operation: str
    arguments: dict[str, Any]


class _Call(Struct):
    parameters: _Task


def operate(agent: str, operation: str, result_type: type[Result], /, **arguments: Any) -> Result:
    """`operation` is `module:function`, which takes a Learner. `dry_run` goes to the Learner."""
    if agent == "all":
        raise BadInput("this command takes one agent, not `all`", hint="name one, or use `self`")
    result: Result
    if agent == "self":
        result = _perform(own_home(), operation, arguments)
        return result
    roster = Roster()
    member = roster.member(agent)
    if not roster.is_local(member):
        raise BadInput(
            f"agent {agent!r} is on the host {member.host!r}, and this command works only there",
            hint=f"run it on {member.host}, with sudo",
            code="remote_agent",
        )
    if os.geteuid() != 0:
        if member not in roster.members_of(os.geteuid()):
            raise Denied(f"only root or {agent!r} itself may do this", hint="run it with sudo")
        return operate("self", operation, result_type, **arguments)
    account = account_of(member.login)
    call = wire.call(
        "io.agentctl.Operate",
        uid=account.pw_uid,
        member=member,
        operation=operation,
        arguments=arguments,
    )
    deadline = time.monotonic() + RUN_SECONDS + _SECONDS_TO_WIND_UP
    reply = run_as(account, "agentctl.learn.entry", call, deadline, wire.MAX_REPLY)
    result = wire.read_reply(reply, result_type, f"the worker of {agent!r}")
    return result


def _perform(home: Home, operation: str, arguments: dict[str, Any]) -> Any:
    module, _, name = operation.partition(":")
    learner = Learner(home, dry_run=arguments.pop("dry_run", False))
    return getattr(import_module(module), name)(learner, **arguments)


def _serve(message: bytes) -> bytes:
    task = msgspec.json.decode(message.removesuffix(wire.END), type=_Call).parameters
    check_dropped(task.uid)
    try:
        home = with_settings(home_of(task.member, Home.of_caller()))
        return wire.reply(_perform(home, task.operation, task.arguments))
    except AgentctlError as error:
        return wire.failure(error)


if __name__ == "__main__":
    sys.stdout.buffer.write(_serve(sys.stdin.buffer.read()))
