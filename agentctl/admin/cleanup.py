"""Cleaning the places that agents have left, and keeping track of those that are still to do."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from msgspec.structs import replace

from agentctl.admin.editor import Editor, left_behind, left_by
from agentctl.admin.local import Assignment
from agentctl.admin.rollout import Rollout
from agentctl.apply.result import ApplyResult, merged
from agentctl.core.errors import AgentctlError
from agentctl.core.problems import Problem
from agentctl.store.ledger.entries import AgentEntry
from agentctl.store.ledger.files import file_of
from agentctl.store.ledger.history import Edit
from agentctl.store.ledger.leftovers import (
    Due,
    Leftover,
    Place,
    due,
    place_of,
    read_leftovers,
    write_leftovers,
)
from agentctl.store.ledger.roster import Member, Roster


def to_clean(
    ledger: Editor, roster: Roster, planned: Mapping[str, AgentEntry | None] | None = None
) -> list[Due]:
    """With what an edit by hand has left, and what the `planned` entries will."""
    after = {name: Member.of(name, it) if it else None for name, it in (planned or {}).items()}
    leftovers = read_leftovers(ledger.folder)
    if ledger.history().is_readable:
        leftovers += left_by(ledger.unrecorded(), roster)
    for name in after.keys() & roster.members.keys():
        if left := left_behind(roster.members[name], after[name], roster):
            leftovers.append(left)
    # If the new entry has the same place after all, that is not due.
    broken = [file_of("agent", name) for name in after.keys() & roster.broken.keys()]
    leftovers += left_by(
        (Edit(file=it, before=ledger.text(it), after=None) for it in broken), roster
    )
    return due(leftovers, roster, after)


def clean(dues: Sequence[Due], rollout: Rollout) -> tuple[ApplyResult, list[Leftover]]:
    """Also gives those that are now clean."""
    result, done = rollout.run([_assignment(each) for each in dues], _explained)
    return result, [each.leftover for each in dues if _key(each.leftover) in done]


def cross_off(ledger: Editor, cleaned: Iterable[Leftover], places: Collection[Place] = ()) -> None:
    """`places` are homes that an apply has just made whole, whoever had them before."""
    keys = {each.key for each in cleaned}
    _keep(ledger, lambda each: None if each.key in keys or each.place in places else each)


def clean_and_apply(
    dues: Sequence[Due], assignments: Sequence[Assignment], rollout: Rollout
) -> tuple[ApplyResult, Callable[[Editor], None]]:
    """The old places first, so that no job runs in two. Also gives what records the progress."""
    first, cleaned = clean(dues, rollout)
    second, done = rollout.run(assignments)
    names = {each.name for each in assignments}
    first.agents = [name for name in first.agents if name not in names]
    applied = {(each.name, place_of(each.member, rollout.roster)) for each in assignments}
    places = {place for name, place in applied if name != "self" and (place[0], name) in done}

    def record(ledger: Editor) -> None:
        if (cleaned or places) and not rollout.dry_run:
            cross_off(ledger, cleaned, places)

    return merged([first, second]), record


def forget_copies(ledger: Editor, names: Collection[str]) -> list[Problem]:
    """A copy of an entry grants rights, so it goes at once from the host that the agent has left.

    Gives an error for each host that may still have one.
    """
    roster = Roster()
    copies = [
        Due(each.leftover, "forget")
        for each in due(read_leftovers(ledger.folder), roster)
        if each.leftover.agent in names and each.leftover.has_copy and each.goal != "remove"
    ]
    if not copies:
        return []
    result, forgotten = clean(copies, Rollout(roster, dry_run=False))
    keys = {each.key for each in forgotten}
    _keep(ledger, lambda each: replace(each, has_copy=False) if each.key in keys else each)
    return [replace(error, code="copy_remains") for error in result.errors]


def still_left(ledger: Editor, names: Collection[str], look: bool) -> list[Due]:
    """With `look`, a home that turns out to have nothing of ours is crossed off."""
    roster = Roster()
    dues = [it for it in due(read_leftovers(ledger.folder), roster) if it.leftover.agent in names]
    if not (look and dues):
        return dues
    result, looked_at = clean(dues, Rollout(roster, dry_run=True))
    untidy = {(change.host, change.agent) for change in result.changes}
    cross_off(ledger, tidy := [each for each in looked_at if _key(each) not in untidy])
    return [each for each in dues if each.leftover not in tidy]


def abandon(ledger: Editor, is_meant: Callable[[Leftover], bool]) -> list[Problem]:
    """Gives up on them, and says what that leaves."""
    with ledger.locked():
        ledger.notice()
        meant = list(filter(is_meant, read_leftovers(ledger.folder)))
        if meant:
            ledger.audit(sorted({each.agent for each in meant}))
            cross_off(ledger, meant)
    return [
        Problem(each.leftover.agent, "abandoned", f"gave up on cleaning, so {each.said}")
        for each in due(meant, Roster())
    ]


def clean_host(host: str, ledger: Editor) -> list[str]:
    """Before the host goes from the ledger, after which nothing could reach it."""
    roster = Roster()
    dues = [each for each in to_clean(ledger, roster) if each.leftover.host == host]
    result, cleaned = clean(dues, Rollout(roster, dry_run=False))
    with ledger.locked():
        ledger.notice()
        cross_off(ledger, cleaned)
    for error in result.errors:
        raise AgentctlError(
            f"{error.agent}: {error.message}", hint=str(error.hint), code=error.code
        )
    return [f"on {host}: cleaned up after {each.agent!r}" for each in cleaned]


def _keep(ledger: Editor, kept: Callable[[Leftover], Leftover | None]) -> None:
    def plan() -> tuple[list[Leftover], list[Leftover]]:
        before = read_leftovers(ledger.folder)
        return before, [each for each in map(kept, before) if each]

    before, after = plan()
    if before != after and ledger.is_mine:
        with ledger.locked():
            write_leftovers(ledger.folder, plan()[1])


def _key(leftover: Leftover) -> tuple[str | None, str]:
    return leftover.host, leftover.agent


def _assignment(each: Due) -> Assignment:
    """Only keys that a host of every version knows."""
    left = each.leftover
    entry = AgentEntry(
        runtime=left.runtime, user=left.user, host=left.host, runtime_home=left.runtime_home
    )
    return Assignment(left.agent, entry, each.goal)


def _explained(assignment: Assignment, error: Problem) -> Problem:
    name, host = assignment.name, assignment.entry.host
    where = f"host {host!r}" if host else "this host"
    if assignment.goal == "forget":
        left = f"{where} may still have its copy of the entry, and the rights that it gives"
        first = f"on that host, run `sudo agentctl agents remove {name}`, or reach it"
    else:
        left = f"its hooks and jobs may still run as {assignment.member.login!r} on {where}"
        first = str(error.hint)
    hint = f"{first}; then `sudo agentctl apply {name}` tries again, and --abandon gives up"
    return Problem(name, error.code, f"{left}: {error.message}", hint)
