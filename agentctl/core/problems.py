"""What went wrong while a query was answered, so that a partial answer says so."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

from msgspec import Meta, Struct

from agentctl.core.errors import AgentctlError, TimedOut, Unreadable

MAX_OF_ONE_CODE = 20
NO_EDITS = "no_edits"

# Warnings of history that can be seen and is not searched.
UNKNOWN_PROJECT = "unknown_project"
UNREAD_HISTORY = "unread_history"
UNKNOWN_FORMAT = "unknown_format"
OUTSIDE_RETENTION = "outside_retention"


class Problem(Struct, frozen=True, omit_defaults=True):
    agent: Annotated[str, Meta(description="The agent that it concerns.")]
    code: Annotated[str, Meta(description="A stable name for the kind of problem.")]
    message: Annotated[str, Meta(description="The cause, for a person.")]
    hint: Annotated[str | None, Meta(description="What to do next. Errors have one.")] = None


class Problems:
    """Collects errors (items may be missing) and warnings, and keeps the query's deadline."""

    def __init__(self, agent: str, timeout: float = float("inf"), is_writer: bool = False) -> None:
        self.agent = agent
        # A reader can say that it left something out. A writer must not act on half the facts.
        self.is_writer = is_writer
        # Whether the work is a person's `curate`, which a pause does not stop.
        self.is_curating = False
        # Whether the home's own user asks, and not for a model. See search/guessing.py.
        self.is_for_owner = False
        self._timeout = timeout
        self._deadline = time.monotonic() + timeout
        self._kept: dict[Problem, None] = {}
        self._seen: Counter[tuple[str, str | None]] = Counter()

    def warn(self, code: str, message: str) -> None:
        self.add(Problem(self.agent, code, message))

    def error(self, error: AgentctlError) -> None:
        self.add(Problem(self.agent, error.code, error.message, error.hint))

    def add(self, problem: Problem) -> None:
        if problem in self._kept:
            return
        kind = (problem.code, problem.hint)
        self._seen[kind] += 1
        if self._seen[kind] > MAX_OF_ONE_CODE:
            problem = Problem(self.agent, problem.code, "and more of this kind", problem.hint)
        self._kept[problem] = None

    def aside(self) -> "Problems":
        """With the same deadline, for what may not be this answer's to report."""
        other = Problems(self.agent, self._timeout, self.is_writer)
        other._deadline = self._deadline
        return other

    def take(self) -> list[Problem]:
        """All of them, which are then forgotten."""
        taken, self._kept = list(self._kept), {}
        self._seen.clear()
        return taken

    @property
    def all(self) -> list[Problem]:
        return list(self._kept)

    @property
    def errors(self) -> list[Problem]:
        return [problem for problem in self._kept if problem.hint is not None]

    @property
    def warnings(self) -> list[Problem]:
        return [problem for problem in self._kept if problem.hint is None]

    def cannot_read(self, path: object, error: OSError | Unreadable) -> None:
        """What is gone by now is no failure."""
        if isinstance(error, Unreadable):
            self.error(error)
        elif not isinstance(error, FileNotFoundError | NotADirectoryError):
            self.error(Unreadable.because(path, error))

    @contextmanager
    def reading(self, path: object) -> Iterator[None]:
        """Report a failure to read `path`, and go on."""
        try:
            yield
        except (OSError, Unreadable) as error:
            self.cannot_read(path, error)

    @contextmanager
    def until_timeout(self) -> Iterator[None]:
        """Leave the block at a time-out, report it, and keep what was found."""
        try:
            yield
        except TimedOut as error:
            self.error(error)

    def restart_clock(self, timeout: float) -> None:
        self._timeout, self._deadline = timeout, time.monotonic() + timeout

    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def check_deadline(self) -> None:
        if time.monotonic() > self._deadline:
            raise TimedOut(
                f"stopped after {self._timeout:g} seconds",
                hint="narrow the query, or allow it more time with --timeout",
            )
