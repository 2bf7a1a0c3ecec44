"""The three ways to ask for an apply: by name, by manifest, and from the control host."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import msgspec

from agentctl.admin.agents import resolved
from agentctl.admin.library.declared import Declared
from agentctl.admin.library.wanted import with_copies
from agentctl.admin.local import Assignment, apply_here
from agentctl.admin.remote import hand_over, received
from agentctl.apply.result import ApplyResult, Change, differences, leaves, merged
from agentctl.apply.variables import backfilled
from agentctl.core.errors import AgentctlError, BadInput
from agentctl.store.ledger.entries import AgentEntry, Host, HostEntry
from agentctl.store.ledger.files import Ledger
from agentctl.store.ledger.manifest import (
    LedgerChange,
    Manifest,
    carry_out,
    check_entries,
    manifest_changes,
)
from agentctl.store.ledger.roster import Roster, has_labels, why_none_match
from agentctl.store.library.records import Library

_AGENTS_AT_ONCE = 8
_HOSTS_AT_ONCE = 32


def apply_agents(agent: str, labels: Mapping[str, str], remove: bool, dry_run: bool) -> ApplyResult:
    if labels and agent != "all":
        raise BadInput(f"-l narrows `all`, not {agent!r}", hint="ask for `all`, or leave out -l")
    ledger, assignments, results = Ledger(), [], []
    known = []
    for name in ledger.agent_names() if agent == "all" else [resolved(agent)]:
        try:
            entry = ledger.agent(name)
            known.append(entry.labels)
            if not has_labels(entry, labels):
                continue
            if not remove:
                results.append(_back_fill(ledger, name, dry_run))
            assignments.append(Assignment(name, backfilled(entry), "remove" if remove else "apply"))
        except AgentctlError as error:
            if agent != "all":
                raise
            results.append(ApplyResult.of_failure(name, error))
    if not (assignments or results):
        raise BadInput(
            why_none_match(labels, known) or "the ledger has no agent",
            hint="run `agentctl agents list` to see the agents, or use `self`",
            code="unknown_agent",
        )
    assignments, broken = with_copies(assignments, Library())
    return merged([*results, broken, _roll_out(assignments, dry_run, {})[0]])


def apply_library(
    agents: Sequence[str], only: Collection[str] = (), dry_run: bool = False
) -> ApplyResult:
    """Just their copies, of the entries in `only` if it names any. No entry goes to a home."""
    ledger, assignments, results = Ledger(), [], []
    for name in agents:
        try:
            assignments.append(Assignment(name, ledger.agent(name), "library"))
        except AgentctlError as error:
            results.append(ApplyResult.of_failure(name, error))
    assignments, broken = with_copies(assignments, Library(), only)
    return merged([*results, broken, _roll_out(assignments, dry_run, {})[0]])


def apply_manifest(manifest: Manifest, prune: bool, dry_run: bool) -> ApplyResult:
    if "self" in manifest.agents and (own := resolved("self")) != "self":
        raise BadInput(
            f"the manifest describes `self`, and you are the ledger's agent {own!r}",
            hint=f"have the operator change it, with `sudo agentctl agents set {own} KEY VALUE`",
        )
    ledger, roster = Ledger(), Roster()
    # Or each apply would take out the model that the one before had filled in.
    agents = {name: backfilled(entry) for name, entry in manifest.agents.items()}
    manifest = manifest._replace(agents=agents)
    planned = manifest_changes(ledger, manifest, prune)
    retiring = _retiring(planned, roster)
    # A remote agent stays in the ledger until its host has heard, so that a prune can be repeated.
    far = {each.name for each in retiring if not roster.is_local(each.member)}
    waiting = [change for change in planned if not change.after and change.name in far]
    declared = Declared(manifest, prune, {})
    with declared.written(dry_run):
        first = _change_ledger(
            ledger,
            lambda: [c for c in manifest_changes(ledger, manifest, prune) if c not in waiting],
            dry_run,
        )
    assignments = [*retiring, *(Assignment(name, entry, "apply") for name, entry in agents.items())]
    assignments, broken = with_copies(assignments, declared.library())
    result, silent = _roll_out(assignments, dry_run, manifest.hosts)
    unheard = {each.name for each in retiring if each.entry.host in silent}
    last = _change_ledger(ledger, lambda: [c for c in waiting if c.name not in unheard], dry_run)
    return merged([first, declared.result(), broken, result, last])


def apply_handover(data: bytes, dry_run: bool) -> ApplyResult:
    ledger, roster = Ledger(), Roster()
    assignments = received(data, roster.here.name)
    wanted: dict[str, AgentEntry | None] = {
        each.name: None for each in assignments if each.goal in ("retire", "forget")
    }
    wanted |= {each.name: each.entry for each in assignments if each.goal == "apply"}

    def plan() -> list[LedgerChange]:
        check_entries(ledger, wanted, ledger.host_names())
        changes = [
            LedgerChange("agent", name, ledger.find_agent(name), entry)
            for name, entry in wanted.items()
        ]
        return [change for change in changes if change.before != change.after]

    first = _change_ledger(ledger, plan, dry_run)
    in_homes = [each for each in assignments if each.goal != "forget"]
    result = merged([first, _roll_out(in_homes, dry_run, {})[0]])
    result.knows_library = True
    return result


def _back_fill(ledger: Ledger, name: str, dry_run: bool) -> ApplyResult:
    def plan() -> list[LedgerChange]:
        before = ledger.find_agent(name)
        if not before or backfilled(before) == before:
            return []
        return [LedgerChange("agent", name, before, backfilled(before))]

    # An agent that applies its own entry cannot write it, and gets the same model all the same.
    can_write = os.access(ledger.agent_path(name).parent, os.W_OK)
    return _change_ledger(ledger, plan, dry_run) if can_write else ApplyResult()


def _change_ledger(
    ledger: Ledger, plan: Callable[[], list[LedgerChange]], dry_run: bool
) -> ApplyResult:
    """Taking the lock writes a file and may need root, so a first plan says whether to."""
    changes = plan()
    if changes and not dry_run:
        is_own = all((change.kind, change.name) == ("agent", "self") for change in changes)
        with ledger.locked("self" if is_own else None):
            carry_out(ledger, changes := plan())
    return ApplyResult(changes=[_described(ledger, change) for change in changes])


def _retiring(changes: Sequence[LedgerChange], roster: Roster) -> list[Assignment]:
    """For each agent that is pruned, or that moves to another user or host."""
    return [
        Assignment(name, before, "retire")
        for _, name, before, after in changes
        if isinstance(before, AgentEntry)
        and not (
            isinstance(after, AgentEntry)
            and _home_of(name, after, roster) == _home_of(name, before, roster)
        )
    ]


def _home_of(name: str, entry: AgentEntry, roster: Roster) -> tuple[str | None, str]:
    return entry.host or roster.here.name, entry.user or name


def _described(ledger: Ledger, change: LedgerChange) -> Change:
    before, after = (list(leaves(e.given())) if e else [] for e in (change.before, change.after))
    path = ledger.host_path if change.kind == "host" else ledger.agent_path
    return Change(
        agent=change.name if change.kind == "agent" else None,
        action="delete" if not change.after else "update" if change.before else "create",
        target=str(path(change.name)),
        diff=differences(before, after),
    )


def _roll_out(
    assignments: Sequence[Assignment], dry_run: bool, hosts: Mapping[str, HostEntry]
) -> tuple[ApplyResult, set[str]]:
    """Also gives the hosts that did not answer. `hosts` may not be in the ledger yet."""
    roster, silent = Roster(), set()
    local = [each for each in assignments if roster.is_local(each.member)]
    remote: dict[str, list[Assignment]] = {}
    for each in assignments:
        if not roster.is_local(each.member):
            remote.setdefault(str(each.entry.host), []).append(each)
    taken = {each.member.login for each in local if each.goal == "apply"}

    def on_this_host(each: Assignment) -> ApplyResult:
        # A home that only passes from one name to another keeps what it has.
        if each.goal == "retire" and each.member.login in taken:
            return ApplyResult(agents=[each.name])
        return apply_here(each, dry_run)

    def on_host(name: str) -> ApplyResult:
        try:
            fields = {**hosts[name].given(), "name": name} if name in hosts else None
            host = msgspec.convert(fields, Host) if fields else roster.host(name)
            return hand_over(host, remote[name], dry_run, roster.folder)
        except AgentctlError as error:
            silent.add(name)
            return merged(ApplyResult.of_failure(each.name, error) for each in remote[name])

    with ThreadPoolExecutor(_HOSTS_AT_ONCE) as far, ThreadPoolExecutor(_AGENTS_AT_ONCE) as near:
        from_hosts = far.map(on_host, remote)
        return merged([*near.map(on_this_host, local), *from_hosts]), silent
