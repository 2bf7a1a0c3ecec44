"""The items of `curate show` and `curate history`."""

from typing import Annotated

from agentctl.store.journal.verdicts import Proposal
from agentctl.verbs.rows import CandidateRow, EventRow, Row, doc


class ShownRow(Row, kw_only=True):
    """A candidate, with what a person needs to decide on it."""

    candidate: Annotated[CandidateRow, doc("As `candidates` lists it.")]
    events: Annotated[list[EventRow], doc("Those around each anchor that a transcript still has.")]
    proposal: Annotated[Proposal | None, doc("The draft, while it waits for a person.")]
    diff: Annotated[str, doc("What adopting it would change, or what it did change.")] = ""
    obstacle: Annotated[str | None, doc("Why `curate adopt` would refuse.")] = None


class VersionRow(Row, kw_only=True):
    """One change to a learned skill or memory."""

    change: Annotated[str, doc("Give it to `curate rollback --to`.")]
    at: Annotated[str, doc("When it was made.")]
    action: Annotated[str, doc("Such as `create`, `update`, `archive` or `rollback`.")]
    reason: Annotated[str, doc("Why it was made.")]
    sessions: Annotated[tuple[str, ...], doc("Those that its evidence came from.")]
    diff: Annotated[str, doc("From the version before.")]
