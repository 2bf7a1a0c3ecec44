"""The three ways to ask for an apply: by name, by manifest, and from the control host."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence

from agentctl.admin import cleanup
from agentctl.admin.agents import resolved
from agentctl.admin.editor import Editor
from agentctl.admin.library.declared import Declared
from agentctl.admin.library.wanted import with_copies
from agentctl.admin.local import Assignment, Goal, apply_here
from agentctl.admin.remote import received
from agentctl.admin.rollout import Rollout
from agentctl.apply.result import ApplyResult, Change, differences, leaves, merged
from agentctl.apply.variables import backfilled
from agentctl.core.errors import AgentctlError, BadInput
from agentctl.core.problems import Problem
from agentctl.store.ledger.entries import AgentEntry
from agentctl.store.ledger.files import Ledger, file_of
from agentctl.store.ledger.history import Cause
from agentctl.store.ledger.leftovers import Due, chosen, place_of
from agentctl.store.ledger.manifest import (
    LedgerChange,
    Manifest,
    check_entries,
    manifest_changes,
    narrowed,
)
from agentctl.store.ledger.roster import (
    Roster,
    check_narrowing,
    has_labels,
    unknown_agent,
    why_none_match,
)
from agentctl.store.library.records import Library


def apply_agents(agent: str, labels: Mapping[str, str], remove: bool, dry_run: bool) -> ApplyResult:
    check_narrowing(agent, labels)
    ledger, name = Editor("apply", {"labels": labels, "remove": remove}), resolved(agent)
    if name == "self":
        return _apply_self(ledger, remove, dry_run)
    results, roster = [_recovered(ledger, dry_run)], Roster()
    names = ledger.agent_names() if name == "all" else [name]
    if name in roster.broken:
        raise roster.broken[name]
    results += [ApplyResult.of_failure(n, roster.broken[n]) for n in names if n in roster.broken]
    entries = {n: it for n in names if (it := roster.entries.get(n)) and has_labels(it, labels)}
    goal: Goal = "remove" if remove else "apply"
    assignments = [Assignment(n, backfilled(entry), goal) for n, entry in entries.items()]
    # An agent that applies its own entry has no say over its earlier places.
    dues = cleanup.to_clean(ledger, roster) if ledger.is_mine or name != roster.own_name() else []
    named = chosen(dues, roster, labels) if name == "all" else []
    dues = _for(dues, {name, *(each.leftover.agent for each in named)}, assignments, roster)
    if not (assignments or dues or results[1:]):
        if name != "all":
            raise unknown_agent(name, ledger.agent_names())
        raise BadInput(
            why_none_match(labels, [it.labels for it in roster.members.values()])
            or "the ledger has no agent",
            hint="run `agentctl agents list` to see the agents, or use `self`",
            code="unknown_agent",
        )
    _begin(ledger, [*entries, *(each.leftover.agent for each in dues)], dry_run)
    if not remove:
        results.append(_back_fill(ledger, entries, dry_run))
    assignments, broken = with_copies(assignments, Library())
    result, cross_off = cleanup.clean_and_apply(dues, assignments, Rollout(roster, dry_run))
    cross_off(ledger)
    return merged([*results, broken, result])


def abandon(agent: str) -> ApplyResult:
    """Gives up on cleaning the places that an agent has left."""
    ledger = Editor("apply", {"abandon": True})
    dues = cleanup.to_clean(ledger, Roster())
    keys = {each.leftover.key for each in dues if agent in ("all", each.leftover.agent)}
    if not keys:
        raise BadInput(
            f"no old place of {agent!r} is waiting to be cleaned",
            hint="`agentctl agents list` names those that are",
        )
    given_up = cleanup.abandon(ledger, lambda leftover: leftover.key in keys)
    return ApplyResult(warnings=given_up)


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
    return merged([*results, broken, Rollout(Roster(), dry_run).run(assignments)[0]])


def apply_manifest(
    whole: Manifest, labels: Mapping[str, str], prune: bool, dry_run: bool
) -> ApplyResult:
    if "self" in whole.agents and (own := resolved("self")) != "self":
        raise BadInput(
            f"the manifest describes `self`, and you are the ledger's agent {own!r}",
            hint=f"have the operator change it, with `sudo agentctl agents set {own} KEY VALUE`",
        )
    ledger, manifest = (
        Editor("apply.manifest", {"labels": labels, "prune": prune}),
        narrowed(whole, labels),
    )
    recovered, roster = _recovered(ledger, dry_run), Roster()
    # Or each apply would take out the model that the one before had filled in.
    agents = {name: backfilled(entry) for name, entry in manifest.agents.items()}
    manifest = manifest._replace(agents=agents)

    def plan() -> list[LedgerChange]:
        if not labels:
            return manifest_changes(ledger, manifest, prune)
        selected = [n for n, entry in Roster().entries.items() if has_labels(entry, labels)]
        return manifest_changes(ledger, manifest, prune, set(selected) - whole.agents.keys())

    planned = {it.name: it.after for it in plan() if it.kind == "agent" and it.name != "self"}
    pruned = {name for name, entry in planned.items() if not entry}
    assignments = [Assignment(name, entry, "apply") for name, entry in agents.items()]
    declared = Declared(whole, prune, labels)
    dues: list[Due] = []
    if names := {*agents, *pruned} - {"self"}:
        dues = cleanup.to_clean(ledger, roster, {name: agents.get(name) for name in planned})
        gone = {it.leftover.agent for it in chosen(dues, roster, labels)} - roster.members.keys()
        dues = _for(dues, names | gone if prune else names, assignments, roster)
        _begin(ledger, [*names, *(each.leftover.agent for each in dues)], dry_run)
    # A remote agent stays in the ledger until its host has heard, so that a prune can be repeated.
    far = {
        name: str(member.host)
        for name, member in roster.members.items()
        if name in pruned and not roster.is_local(member)
    }
    with declared.written(dry_run):
        first = _change_ledger(
            ledger, lambda: [c for c in plan() if c.after or c.name not in far], dry_run
        )
    assignments, broken = with_copies(assignments, declared.library())
    rollout = Rollout(roster, dry_run, manifest.hosts)
    result, cross_off = cleanup.clean_and_apply(dues, assignments, rollout)
    heard = [name for name, host in far.items() if host not in rollout.silent]
    last = _change_ledger(
        ledger, lambda: [LedgerChange("agent", n, roster.entries[n], None) for n in heard], dry_run
    )
    cross_off(ledger)
    if labels and prune:
        cause = "it was not pruned, whatever its labels are: its entry is broken"
        unsure = roster.broken.keys() - whole.agents.keys()
        last.warnings += [Problem(name, "bad_ledger", cause) for name in sorted(unsure)]
    return merged([recovered, first, declared.result(), broken, result, last])


def apply_handover(data: bytes, dry_run: bool) -> ApplyResult:
    assignments, peer, claimed = received(data, Roster().here.name)
    ledger = Editor("apply.handover", {"goals": " ".join(sorted({it.goal for it in assignments}))})
    ledger.is_handover, ledger.peer, ledger.claimed = True, peer, claimed
    recovered, roster = _recovered(ledger, dry_run), Roster()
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

    if not dry_run:
        ledger.audit([each.name for each in assignments])
    first = _change_ledger(ledger, plan, dry_run)
    staying = [it for it in roster.members.values() if it.name not in wanted]
    holders = {
        member.login: member.name
        for member in (*staying, *(it.member for it in assignments if it.goal == "apply"))
        if roster.is_local(member)
    }
    in_homes = []
    for each in assignments:
        # A home that only passes from one name to another keeps what it has.
        if each.goal in ("retire", "remove") and holders.get(each.member.login) not in (
            None,
            each.name,
        ):
            first.agents.append(each.name)
        elif each.goal != "forget":
            in_homes.append(each)
    result = merged([recovered, first, Rollout(roster, dry_run).run(in_homes)[0]])
    result.knows_library = True
    return result


def _apply_self(ledger: Editor, remove: bool, dry_run: bool) -> ApplyResult:
    entry = ledger.agent("self")
    first = ApplyResult() if remove else _back_fill(ledger, {"self": entry}, dry_run)
    assignment = Assignment("self", backfilled(entry), "remove" if remove else "apply")
    return merged([first, apply_here(assignment, dry_run)])


def _recovered(ledger: Editor, dry_run: bool) -> ApplyResult:
    """Half of a change must not reach the homes. Taking the lock undoes it."""
    if ledger.unfinished() and ledger.is_mine and not dry_run:
        with ledger.locked():
            pass
    return ApplyResult(warnings=ledger.unfinished())


def _begin(ledger: Editor, names: Collection[str], dry_run: bool) -> None:
    """Whoever may not change the ledger changes only their own home, or is logged by its host."""
    if ledger.is_mine and not dry_run:
        with ledger.locked():
            ledger.notice()
            ledger.audit(sorted(set(names)))


def _for(
    dues: Sequence[Due], names: Collection[str], assignments: Sequence[Assignment], roster: Roster
) -> list[Due]:
    """Those of these agents, and those that are in the way of the assignments."""
    places = {place_of(each.member, roster) for each in assignments}
    return [it for it in dues if it.leftover.agent in names or it.leftover.place in places]


def _back_fill(ledger: Editor, entries: Mapping[str, AgentEntry], dry_run: bool) -> ApplyResult:
    # An agent that applies its own entry cannot write it, and gets the same model all the same.
    names = [
        name
        for name, entry in entries.items()
        if backfilled(entry) != entry and os.access(ledger.agent_path(name).parent, os.W_OK)
    ]

    def plan() -> list[LedgerChange]:
        found = ((name, ledger.find_agent(name)) for name in names)
        changes = (LedgerChange("agent", name, it, backfilled(it)) for name, it in found if it)
        return [change for change in changes if change.before != change.after]

    return _change_ledger(ledger, plan, dry_run, "back-fill")


def _change_ledger(
    ledger: Editor, plan: Callable[[], list[LedgerChange]], dry_run: bool, cause: Cause = "command"
) -> ApplyResult:
    """Taking the lock writes a file and may need root, so a first plan says whether to."""
    changes = plan()
    if changes and not dry_run:
        is_own = all((change.kind, change.name) == ("agent", "self") for change in changes)
        with ledger.locked("self" if is_own else None):
            changes = plan()
            ledger.put({file_of(it.kind, it.name): it.after for it in changes}, cause)
    return ApplyResult(changes=[_described(ledger, change) for change in changes])


def _described(ledger: Ledger, change: LedgerChange) -> Change:
    before, after = (list(leaves(e.given())) if e else [] for e in (change.before, change.after))
    path = ledger.host_path if change.kind == "host" else ledger.agent_path
    return Change(
        agent=change.name if change.kind == "agent" else None,
        action="delete" if not change.after else "update" if change.before else "create",
        target=str(path(change.name)),
        diff=differences(before, after),
    )
