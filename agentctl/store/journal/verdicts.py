"""What was decided about each candidate, and about each edit that was put to the gate."""

from collections import deque
from collections.abc import Callable
from hashlib import sha256
from pathlib import Path
from typing import Literal

from msgspec import Struct, json

from agentctl.core.problems import Problems
from agentctl.core.projects import Scope
from agentctl.store.journal import JournalEntry, Log, journal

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
    # The tasks that a model drafted.
    drafted: int = 0

    def in_words(self) -> str:
        change = f"{self.baseline:.2f} to {self.candidate:.2f} on {self.tasks} held-out tasks"
        change += f" ({self.drafted} drafted by a model)" if self.drafted else ""
        return f"{change}, p = {self.p:.2g}, {self.regressions} worse"


class Trial(JournalEntry, frozen=True, kw_only=True):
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
    # How many of them a model drafted.
    drafted: int = 0
    # For a person's own file.
    path: str | None = None


def trial_log(home: Path) -> Log[Trial]:
    return journal(home, "trials", Trial)


Status = Literal[
    "pending", "composed", "covered", "staged", "needs_review", "rejected", "withdrawn"
]

# The reason of a candidate that `curate retry` has made pending again.
SENT_BACK = "sent back by a person"


class Proposal(Struct, frozen=True, kw_only=True):
    """A skill or memory that is ready to be written. No model chooses its path."""

    action: Literal["create", "update", "merge"]
    kind: Literal["skill", "memory"]
    runtime: str
    name: str
    description: str
    body: str
    # A memory's type.
    type: str | None = None
    # The folder in which its first session started.
    cwd: str | None = None
    # None is `project` for a memory, and `everywhere` for a skill.
    scope: Scope | None = None
    # For an update or a merge: the version of each skill or memory that it was written against.
    based_on: dict[str, str] | None = None
    # The sessions that its evidence came from.
    sessions: tuple[str, ...] = ()
    anchor: str = ""
    # The time of its latest evidence.
    said_at: str | None = None
    # For an edit that was put to the gate.
    scores: Scores | None = None
    # For an edit of a person's own file, which they named. `body` is then its redacted text.
    path: str | None = None

    @property
    def is_for_one_project(self) -> bool:
        return self.scope == "project" if self.scope else self.kind == "memory"

    @property
    def digest(self) -> str:
        """By it, adopting can tell that this is the draft that a person was shown."""
        return sha256(json.encode(self, order="sorted")).hexdigest()


class LessonName(Struct, frozen=True):
    kind: Literal["skill", "memory"]
    runtime: str
    name: str


class Verdict(JournalEntry, frozen=True, kw_only=True):
    candidate: str
    status: Status
    reason: str | None = None
    # What waits for a person, when the status is `staged` or `needs_review`.
    proposal: Proposal | None = None
    # The live lesson that already covers the idea, or that a person's later words contradict.
    covered_by: LessonName | None = None
    contradicts: LessonName | None = None


def verdict_log(home: Path) -> Log[Verdict]:
    return journal(home, "verdicts", Verdict)


def verdict_on(home: Path, candidate: str, problems: Problems) -> Verdict | None:
    """The latest."""
    last = deque((it for it in verdict_log(home).read(problems) if it.candidate == candidate), 1)
    return last[0] if last else None


def latest_verdicts(
    home: Path, problems: Problems, is_wanted: Callable[[Verdict], object] = bool
) -> dict[str, Verdict]:
    """By candidate, where the latest is wanted: years of them are too many to hold."""
    latest = {}
    for verdict in verdict_log(home).read(problems):
        if is_wanted(verdict):
            latest[verdict.candidate] = verdict
        else:
            latest.pop(verdict.candidate, None)
    return latest
