"""Running one of the loop's operations as the agent that it is for. None goes through agentd."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from threading import Thread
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
from agentctl.store.ledger.roster import Member, Roster
from agentctl.store.settings import MAX_TUNE_MINUTES

Result = TypeVar("Result")

# The worker keeps to its own limits. This is for one that is stuck.
_MOST_SECONDS = RUN_SECONDS + MAX_TUNE_MINUTES * 60 + 120


class _Task(Struct):
    uid: int
    member: Member
    operation: str
    arguments: dict[str, Any]
    # A pipe that takes one byte for each model call.
    ticks: int


class _Call(Struct):
    parameters: _Task


def operate(
    agent: str,
    operation: str,
    result_type: type[Result],
    on_call: Callable[[], object] = lambda: None,
    /,
    **arguments: Any,
) -> Result:
    """`operation` is `module:function`, which takes a Learner. `dry_run` goes to the Learner."""
    if agent == "all":
        raise BadInput("this command takes one agent, not `all`", hint="name one, or use `self`")
    result: Result
    if agent == "self":
        result = _perform(own_home(), operation, arguments, on_call)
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
        return operate("self", operation, result_type, on_call, **arguments)
    account = account_of(member.login)
    with _ticking(on_call) as ticks:
        call = wire.call(
            "io.agentctl.Operate",
            uid=account.pw_uid,
            member=member,
            operation=operation,
            arguments=arguments,
            ticks=ticks,
        )
        deadline = time.monotonic() + _MOST_SECONDS
        reply = run_as(account, __name__, call, deadline, wire.MAX_REPLY, pass_fds=(ticks,))
    result = wire.read_reply(reply, result_type, f"the worker of {agent!r}")
    return result


@contextmanager
def _ticking(on_tick: Callable[[], object]) -> Iterator[int]:
    source, sink = os.pipe()

    def listen() -> None:
        with open(source, "rb", buffering=0) as pipe:
            while pipe.read(1):
                on_tick()

    Thread(target=listen, daemon=True).start()
    try:
        yield sink
    finally:
        os.close(sink)


def _perform(
    home: Home, operation: str, arguments: dict[str, Any], on_call: Callable[[], object]
) -> Any:
    module, _, name = operation.partition(":")
    learner = Learner(home, dry_run=arguments.pop("dry_run", False))
    learner.on_call = on_call
    return getattr(import_module(module), name)(learner, **arguments)


def _serve(message: bytes) -> bytes:
    task = msgspec.json.decode(message.removesuffix(wire.END), type=_Call).parameters
    check_dropped(task.uid)
    try:
        home = with_settings(home_of(task.member, Home.of_caller()))
        tick = partial(os.write, task.ticks, b".")
        return wire.reply(_perform(home, task.operation, task.arguments, tick))
    except AgentctlError as error:
        return wire.failure(error)


if __name__ == "__main__":
    sys.stdout.buffer.write(_serve(sys.stdin.buffer.read()))
