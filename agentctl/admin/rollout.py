"""Carrying out many tasks side by side. One that fails does not stop the rest."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import msgspec

from agentctl.admin.remote import hand_over
from agentctl.apply.local import Task, apply_here
from agentctl.apply.order import Outcome
from agentctl.core.errors import AgentctlError
from agentctl.store.ledger.entries import HostEntry
from agentctl.store.ledger.roster import Host, Roster

_AGENTS_AT_ONCE = 8
_HOSTS_AT_ONCE = 32


def roll_out(
    tasks: Sequence[Task], dry_run: bool, hosts: Mapping[str, HostEntry]
) -> tuple[Outcome, set[str]]:
    """Also gives the hosts that did not answer. `hosts` may not be in the ledger yet."""
    roster, silent = Roster(), set()
    local = [task for task in tasks if roster.is_local(task.member)]
    remote: dict[str, list[Task]] = {}
    for task in tasks:
        if not roster.is_local(task.member):
            remote.setdefault(str(task.entry.host), []).append(task)
    taken = {task.member.login for task in local if task.goal == "apply"}

    def on_this_host(task: Task) -> Outcome:
        # A home that only passes from one name to another keeps what it has.
        if task.goal == "retire" and task.member.login in taken:
            return Outcome(agents=[task.name])
        return apply_here(task, dry_run)

    def on_host(name: str) -> Outcome:
        try:
            fields = {**hosts[name].given(), "name": name} if name in hosts else None
            host = msgspec.convert(fields, Host) if fields else roster.host(name)
            return hand_over(host, remote[name], dry_run, roster.folder)
        except AgentctlError as error:
            silent.add(name)
            return merged(Outcome.of_failure(task.name, error) for task in remote[name])

    with ThreadPoolExecutor(_HOSTS_AT_ONCE) as far, ThreadPoolExecutor(_AGENTS_AT_ONCE) as near:
        from_hosts = far.map(on_host, remote)
        return merged([*near.map(on_this_host, local), *from_hosts]), silent


def merged(outcomes: Iterable[Outcome]) -> Outcome:
    whole = Outcome()
    for each in outcomes:
        whole.agents += [name for name in each.agents if name not in whole.agents]
        whole.changes += each.changes
        whole.warnings += each.warnings
        whole.errors += each.errors
    return whole
