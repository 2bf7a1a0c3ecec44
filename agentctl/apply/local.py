"""Applying one entry on this host: in this process for the caller, else as the agent's user."""

import os
from pathlib import Path
from typing import Literal, NamedTuple

from agentctl.apply.order import Order, Outcome
from agentctl.apply.ordering import member_of, order_of, own_view
from agentctl.apply.worker import carry_out, carry_out_as_agent
from agentctl.core.errors import AgentctlError, Denied
from agentctl.core.home import Home
from agentctl.fleet.as_user import account_of
from agentctl.store.ledger.entries import AgentEntry
from agentctl.store.ledger.roster import Member

# `retire` is `remove` for a home that the ledger no longer has.
# `forget` takes away a host's copy of the entry, and leaves the home.
Goal = Literal["apply", "remove", "retire", "forget"]


class Task(NamedTuple):
    name: str
    entry: AgentEntry
    goal: Goal

    @property
    def member(self) -> Member:
        return member_of(self.name, self.entry)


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
    caller = own_view(caller)
    return carry_out(_order(task, caller, dry_run), caller)


def _order(task: Task, base: Home, dry_run: bool) -> Order:
    if task.goal != "apply":
        return Order(member=task.member, dry_run=dry_run)
    return order_of(task.name, task.entry, base, dry_run)


def _refuse_root_in_anothers_home(home: Path) -> None:
    if os.geteuid() == 0 and os.path.isdir(home) and home.stat().st_uid != 0:
        raise Denied(
            f"root does not write in {home}, which is another user's",
            hint="run it without sudo, or name the agent",
        )
