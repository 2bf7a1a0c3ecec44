"""What the dream-cycle records: each run, the gaps it saw, and what it put in the MemPalace."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal

from msgspec import UNSET, Meta, Struct, UnsetType
from msgspec.structs import asdict

from agentctl.core.problems import Problem, Problems
from agentctl.core.times import horizon
from agentctl.store.journal import JournalEntry, Log, journal


class DreamOutcome(Struct, frozen=True, kw_only=True):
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


class PlannedCalls(Struct, frozen=True, kw_only=True):
    """What a dry run would have asked of one model for one task."""

    task: str
    runtime: str
    # None leaves it to the runtime, or to the model command.
    model: str | None
    why: str
    # None for the model command.
    via: str | None
    calls: int
    # Of the prompts alone.
    tokens: int


class Dream(JournalEntry, frozen=True, kw_only=True):
    started: str
    seconds: float
    status: Literal["ok", "partial", "failed"]
    summary: str = ""
    counts: Counts = Counts()
    outcomes: tuple[DreamOutcome, ...]
    calls: int
    tokens: int
    errors: tuple[Problem, ...]
    warnings: tuple[Problem, ...]
    # Of the person's turns that no review had read.
    turns_read: int = 0
    turns_left: int = 0
    # It read only a part of the history, so it does not stand for a night.
    narrowed: bool = False
    # `mcp` or `failures`, and the same in words. None if it was due, or a person ran it.
    trigger: str | None = None
    why: str | None = None
    # Only from a dry run, so never in the diary.
    would_call: tuple[PlannedCalls, ...] | UnsetType = UNSET


def diary(home: Path) -> Log[Dream]:
    return journal(home, "diary", Dream)


class GapSeen(JournalEntry, frozen=True, kw_only=True):
    """The sessions that a gap was seen in, so that one which comes once a night adds up."""

    gap: str
    # Those that no earlier entry has.
    sessions: tuple[str, ...]
    # Its title, on the one entry that records it as a recurring issue.
    recurring: str | None = None
    # A digest of the project that those sessions started in, where that was recorded.
    project: str | None = None


def gap_log(home: Path) -> Log[GapSeen]:
    return journal(home, "gaps", GapSeen)


class Filed(JournalEntry, frozen=True, kw_only=True):
    """What is in the MemPalace, so that a night adds only what is missing."""

    what: Literal["session", "removal", "diary", "fact"]
    # A session's id, a night's start, or, only from 0.1.0, the words of a fact.
    key: str
    # Digests of the session's drawers that this entry added.
    drawers: tuple[str, ...] = ()
    # The session's last activity, if all of it up to then is in.
    until: str = ""
    # Where the session worked, for an exclusion that comes after its transcript has gone.
    folders: tuple[str, ...] = ()


def palace_log(home: Path) -> Log[Filed]:
    return journal(home, "palace", Filed)


def whole_nights(home: Path, problems: Problems) -> Iterator[Dream]:
    """Newest first."""
    return (it for it in diary(home).newest_first(problems) if not it.narrowed)


def last_dream(home: Path, problems: Problems) -> Dream | None:
    """One that is dated in the future says nothing of when the last was."""
    return next((it for it in whole_nights(home, problems) if it.at < horizon()), None)
