"""The diary: one entry for each run of the dream-cycle."""

from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct

from agentctl.core.problems import Problem
from agentctl.store.journal import Entry, Log, journal


class Outcome(Struct, frozen=True, kw_only=True):
    """One thing that a run did, or chose not to do."""

    phase: Annotated[str, Meta(description="`compose`, `age` or `merge`.")]
    result: Annotated[
        str, Meta(description="A candidate's new status, or `stale`, `archived` or `revived`.")
    ]
    name: Annotated[str, Meta(description="The skill or memory, or the candidate's title.")]
    candidate: Annotated[str | None, Meta(description="The candidate's id.")] = None
    reason: Annotated[str | None, Meta(description="Why.")] = None


class Dream(Entry, frozen=True, kw_only=True):
    started: str
    seconds: float
    status: Literal["ok", "partial", "failed"]
    outcomes: tuple[Outcome, ...]
    calls: int
    tokens: int
    errors: tuple[Problem, ...]
    warnings: tuple[Problem, ...]


def diary(home: Path) -> Log[Dream]:
    return journal(home, "diary", Dream)
