"""Applying one entry on this host: in this process for the caller, else as the agent's user."""

import os
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec.structs import replace

from agentctl.apply.result import ApplyResult
from agentctl.apply.spec import Spec, Wanted, own_view, spec_of
from agentctl.core.errors import AgentctlError
from agentctl.core.home import Home
from agentctl.core.problems import Problem
from agentctl.fleet.forkserver_client import account_of
from agentctl.operations.here import operate_here
from agentctl.operations.table import Apply
from agentctl.store.ledger.entries import AgentEntry
from agentctl.store.ledger.roster import Member
from agentctl.store.pauses import read_record, roots_path
from agentctl.store.places import config_dir

# `retire` is `remove` for a home that the ledger no longer has.
# `forget` takes away a host's copy of the entry, and leaves the home.
# `library` brings just the library's copies in line, and leaves the entry.
Goal = Literal["apply", "remove", "retire", "forget", "library"]


class Assignment(NamedTuple):
    name: str
    entry: AgentEntry
    goal: Goal
    library: Wanted | None = None

    @property
    def member(self) -> Member:
        return Member.of(self.name, self.entry)


def apply_here(assignment: Assignment, dry_run: bool) -> ApplyResult:
    try:
        return _apply_here(assignment, dry_run)
    except AgentctlError as error:
        if assignment.goal not in ("apply", "library") and error.code == "unknown_user":
            return ApplyResult(agents=[assignment.name])
        return ApplyResult.of_failure(assignment.name, error)


def _apply_here(assignment: Assignment, dry_run: bool) -> ApplyResult:
    if assignment.name == "self":
        member, base = None, Home.of_caller()
    else:
        member, home = assignment.member, Path(account_of(assignment.member.login).pw_dir)
        base = Home(agent=assignment.name, path=home, workspace=home, env={})
        base = own_view(Home.of_caller()) if os.geteuid() else base
    # Making the spec may already look into the home.
    Apply.who(member)
    result = operate_here(member, Apply(_spec(assignment, base, dry_run))).about(assignment.name)
    if member and assignment.goal in ("remove", "retire") and _is_paused_by_root(member.login):
        message = (
            f"root's pause of the user {member.login!r} stays, and does not follow the agent; "
            f"once it has another host or user, run `sudo agentctl pause {member.name}`"
        )
        result.warnings.append(Problem(member.name, "pause_left_behind", message))
    return result


def _is_paused_by_root(login: str) -> bool:
    try:
        return bool(read_record(roots_path(config_dir(), login)).current)
    except AgentctlError:
        # A record that cannot be read counts as a pause.
        return True


def _spec(assignment: Assignment, base: Home, dry_run: bool) -> Spec:
    member, library = assignment.member, assignment.library
    if assignment.goal == "library":
        return Spec(member=member, dry_run=dry_run, library=library, is_library_only=True)
    if assignment.goal != "apply":
        return Spec(member=member, dry_run=dry_run, library=Wanted())
    return replace(spec_of(assignment.name, assignment.entry, base, dry_run), library=library)
