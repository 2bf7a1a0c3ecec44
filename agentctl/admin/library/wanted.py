"""What the library has for each agent of an apply."""

from collections.abc import Collection, Sequence

from agentctl.admin.local import Assignment
from agentctl.apply.result import ApplyResult, merged
from agentctl.apply.spec import Wanted
from agentctl.store.ledger.roster import Roster
from agentctl.store.library.records import Library


def with_copies(
    assignments: Sequence[Assignment], library: Library, only: Collection[str] = ()
) -> tuple[list[Assignment], ApplyResult]:
    """Also gives an error for each broken entry.

    Only the control host has a library. Elsewhere an apply has no word on copies, and leaves them.
    """
    takers = [it.name != "self" and it.goal in ("apply", "library") for it in assignments]
    if not any(takers) or not (library.entries or library.broken):
        return list(assignments), ApplyResult()
    # One that was started on an enrolled host must not take out what the control host has sent.
    if not only and Roster().here.peers:
        only = sorted({*library.entries, *library.broken})
    broken = {name: it for name, it in library.broken.items() if not only or name in only}

    def given(each: Assignment) -> Assignment:
        copies = library.copies_for(each.name, each.entry.labels)
        copies = [it for it in copies if not only or it.name in only]
        return each._replace(library=Wanted(tuple(copies), tuple(broken), tuple(only)))

    return (
        [given(it) if takes else it for it, takes in zip(assignments, takers, strict=True)],
        merged(ApplyResult.of_failure("library", error) for error in broken.values()),
    )
