"""Applying one entry on this host: in this process for the caller, else as the agent's user."""

import os
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from agentctl.apply.order import JobOrder, Order, Outcome
from agentctl.apply.variables import variables_of
from agentctl.apply.worker import carry_out, carry_out_as_agent
from agentctl.core.errors import AgentctlError, BadInput, Denied
from agentctl.core.home import Home
from agentctl.fleet.as_user import account_of
from agentctl.fleet.local import home_of
from agentctl.runtimes import RUNTIMES, runtimes_of
from agentctl.runtimes.protocol import ReadOnlyRuntime
from agentctl.store.entries import AgentEntry
from agentctl.store.roster import Member

# `retire` is `remove` for a home that the ledger no longer has.
# `forget` takes away a host's copy of the entry, and leaves the home.
Goal = Literal["apply", "remove", "retire", "forget"]


class Task(NamedTuple):
    name: str
    entry: AgentEntry
    goal: Goal

    @property
    def member(self) -> Member:
        return msgspec.convert({**self.entry.given(), "name": self.name}, Member)


def apply_here(task: Task, dry_run: bool) -> Outcome:
    try:
        return _apply_here(task, dry_run)
    except AgentctlError as error:
        if task.goal != "apply" and error.code == "unknown_user":
            return Outcome(agents=[task.name])
        return Outcome.of_failure(task.name, error)


def _apply_here(task: Task, dry_run: bool) -> Outcome:
    caller = Home.of_caller()
    if task.name == "self":
        _refuse_root_in_anothers_home(caller.path)
        return carry_out(_order(task, caller, dry_run), caller)
    account = account_of(task.member.login)
    if os.geteuid() == 0:
        home = Path(account.pw_dir)
        theirs = Home(agent=task.name, path=home, workspace=home, env={})
        return carry_out_as_agent(_order(task, theirs, dry_run))
    if os.geteuid() != account.pw_uid:
        raise Denied(f"only root or {task.name!r} itself may do this", hint="run it with sudo")
    # The entry alone says where its folders are, as it does when root applies it.
    caller = replace(caller, env={"PATH": caller.env.get("PATH", os.defpath)})
    return carry_out(_order(task, caller, dry_run), caller)


def _order(task: Task, base: Home, dry_run: bool) -> Order:
    name, entry, member = task.name, task.entry, task.member
    if task.goal != "apply":
        return Order(member=member, dry_run=dry_run)
    name_one = f"name one with `agentctl agents set {name} runtime {'|'.join(RUNTIMES)}`"
    home = home_of(member, base)
    # Looking for them opens the home, which is for its own user to do.
    runtimes = runtimes_of(home) if entry.runtime or name == "self" else []
    if not runtimes:
        raise AgentctlError(
            f"found no runtime for {home.path}", hint=name_one, code="unknown_runtime"
        )
    fitted = [runtime for runtime in runtimes if not runtime.is_read_only]
    if not fitted and (entry.crons or entry.model):
        raise BadInput(
            ReadOnlyRuntime(runtimes[0].name).message,
            hint="take `crons` and `model` out of its entry, with `agentctl agents unset`",
            code=ReadOnlyRuntime.code,
        )
    if len(fitted) > 1 and (
        entry.crons or entry.model or entry.runtime_home or entry.runtime_command
    ):
        raise BadInput(
            f"{home.path} has {' and '.join(runtime.name for runtime in fitted)}, and `crons`, "
            "`model`, `runtime_home` and `runtime_command` are for one runtime",
            hint=name_one,
        )
    return Order(
        member=member,
        runtimes=[runtime.name for runtime in runtimes],
        variables=variables_of(entry, fitted, home),
        jobs=[JobOrder(**job.model_dump()) for job in entry.crons],
        dry_run=dry_run,
    )


def _refuse_root_in_anothers_home(home: Path) -> None:
    if os.geteuid() == 0 and os.path.isdir(home) and home.stat().st_uid != 0:
        raise Denied(
            f"root does not write in {home}, which is another user's",
            hint="run it without sudo, or name the agent",
        )
