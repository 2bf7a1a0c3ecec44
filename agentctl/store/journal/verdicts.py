"""What was decided about each candidate."""

from pathlib import Path
from typing import Literal

from msgspec import Struct

from agentctl.core.problems import Problems
from agentctl.store.journal import Entry, Log, journal
from agentctl.store.journal.trials import Scores

Status = Literal[
    "pending", "composed", "covered", "staged", "needs_review", "rejected", "withdrawn"
]

# The reason of a candidate that `curate retry` has made pending again.
SENT_BACK = "sent back by a person"


class Proposal(Struct, frozen=True, kw_only=True):
    """A skill or memory that is ready to be written. It names no path: code chooses that."""

    action: Literal["create", "update", "merge"]
    kind: Literal["skill", "memory"]
    runtime: str
    name: str
    description: str
    body: str
    # A memory's type, and the folder whose sessions it is for.
    type: str | None = None
    cwd: str | None = None
    # For an update or a merge: the version of each skill or memory that it was written against.
    based_on: dict[str, str] | None = None
    # The sessions that its evidence came from.
    sessions: tuple[str, ...] = ()
    anchor: str = ""
    # For an edit that was put to the gate.
    scores: Scores | None = None


class Verdict(Entry, frozen=True, kw_only=True):
    candidate: str
    status: Status
    reason: str | None = None
    # What waits for a person, when the status is `staged` or `needs_review`.
    proposal: Proposal | None = None


def verdict_log(home: Path) -> Log[Verdict]:
    return journal(home, "verdicts", Verdict)


def latest_verdicts(home: Path, problems: Problems) -> dict[str, Verdict]:
    return {verdict.candidate: verdict for verdict in verdict_log(home).read(problems)}
