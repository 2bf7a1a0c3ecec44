"""The record of each edit that was put to the gate."""

from pathlib import Path
from typing import Literal

from msgspec import Struct

from agentctl.store.journal import Entry, Log, journal

Result = Literal["passed", "no_gain", "regressed", "unverified", "no_edit", "failed"]


class Scores(Struct, frozen=True, kw_only=True):
    """On the held-out tasks."""

    tasks: int
    # The share of replays that passed, under the present text and under the edited one.
    baseline: float
    candidate: float
    # The chance of a gain this large from an edit that does nothing.
    p: float
    # The tasks that passed less often than before.
    regressions: int

    def in_words(self) -> str:
        change = f"{self.baseline:.2f} to {self.candidate:.2f} on {self.tasks} held-out tasks"
        return f"{change}, p = {self.p:.2g}, {self.regressions} worse"


class Trial(Entry, frozen=True, kw_only=True):
    kind: str
    runtime: str
    name: str
    result: Result
    reason: str
    scores: Scores | None = None
    calls: int = 0
    # The candidate that holds the edit, and the status that it was given.
    candidate: str | None = None
    status: str | None = None
    # A hash of each task, so that none ever changes sides.
    training: tuple[str, ...] = ()
    held_out: tuple[str, ...] = ()


def trial_log(home: Path) -> Log[Trial]:
    return journal(home, "trials", Trial)
