"""The diary: one entry for each run of the dream-cycle."""

from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct
from msgspec.structs import asdict

from agentctl.core.problems import Problem
from agentctl.store.journal import Entry, Log, journal


class Outcome(Struct, frozen=True, kw_only=True):
    """One thing that a run did, or chose not to do."""

    phase: Annotated[str, Meta(description="Such as `age`, `mine`, `compose` or `tune`.")]
    result: Annotated[
        str, Meta(description="A candidate's new status, or a word such as `stale` or `recurring`.")
    ]
    name: Annotated[str, Meta(description="The skill or memory, or the candidate's title.")]
    candidate: Annotated[str | None, Meta(description="The candidate's id.")] = None
    reason: Annotated[str | None, Meta(description="Why.")] = None


class Counts(Struct, frozen=True, kw_only=True):
    """What a run found and made."""

    wins: Annotated[int, Meta(description="Kinds of request that a person praised.")] = 0
    failures: Annotated[int, Meta(description="Kinds of failure.")] = 0
    gaps: Annotated[int, Meta(description="Corrections, and the other kinds of gap.")] = 0
    discovered: Annotated[int, Meta(description="Ideas that exist, here or in a registry.")] = 0
    authored: Annotated[int, Meta(description="Skills and memories written or staged.")] = 0
    needs_review: Annotated[int, Meta(description="Candidates held for a person.")] = 0

    def in_words(self) -> str:
        return ", ".join(f"{name.replace('_', ' ')} {n}" for name, n in asdict(self).items())


class Dream(Entry, frozen=True, kw_only=True):
    started: str
    seconds: float
    status: Literal["ok", "partial", "failed"]
    summary: str = ""
    counts: Counts = Counts()
    outcomes: tuple[Outcome, ...]
    calls: int
    tokens: int
    errors: tuple[Problem, ...]
    warnings: tuple[Problem, ...]


def diary(home: Path) -> Log[Dream]:
    return journal(home, "diary", Dream)
