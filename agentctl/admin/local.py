"""Applying one entry on this host: in this process for the caller, else as the agent's user."""

import os
from pathlib import Path
from typing import Literal, NamedTuple

from agentctl.apply.order import Order, Outcome
from agentctl.apply.ordering import order_of, own_view
from agentctl.core.errors import AgentctlError
from agentctl.core.home import Home
from agentctl.fleet.as_user import account_of
from agentctl.operations.routing import operate_here
from agentctl.operations.table import Apply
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
        return Member.of(self.name, self.entry)


def apply_here(task: Task, dry_run: bool) -> Outcome:
    try:
        return _apply_here(task, dry_run)
    except AgentctlError as error:
        if task.goal != "apply" and error.code == "unknown_user":
            return Outcome(agents=[task.name])
        return Outcome.of_failure(task.name, error)


def _apply_here(task: Task, dry_run: bool) -> Outcome:
    if task.name == "self":
        member, base = None, Home.of_caller()
    else:
        member, home = task.member, Path(account_of(task.member.login).pw_dir)
        base = Home(agent=task.name, path=home, workspace=home, env={})
        base = own_view(Home.of_caller()) if os.geteuid() else base
    # Making the order may already look into the home.
    Apply.who(member)
    return operate_here(member, Apply(_order(task, base, dry_run))).about(task.name)


def _order(task: Task, base: Home, dry_run: bool) -> Order:
    if task.goal != "apply":
        return Order(member=task.member, dry_run=dry_run)
    return order_of(task.name, task.entry, base, dry_run)
