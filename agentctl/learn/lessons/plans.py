"""A change to lessons before it is made. Apart from `transaction`, so that a read can plan one."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from agentctl.core.files import read_bytes
from agentctl.core.projects import Scope
from agentctl.store.journal.changes import MAX_VERSION_BYTES, OfAPerson


class Rewrite(NamedTuple):
    """`before` is what the planner saw. None is for no file."""

    path: Path
    before: bytes | None
    after: bytes | None


class Relocate(NamedTuple):
    source: Path
    target: Path


class Keep(NamedTuple):
    """The text that a skill or memory has after the change. None takes it out."""

    name: str
    path: Path
    text: bytes | None
    sessions: tuple[str, ...] = ()
    scope: Scope | None = None
    project: str | None = None
    said_at: str | None = None
    # Where it is not the plan's.
    kind: Literal["skill", "memory"] | None = None
    # The files that hold this memory now. All change with it, or lose it if `path` is a new one.
    held_in: tuple[Path, ...] = ()


class Plan(NamedTuple):
    action: str
    kind: Literal["skill", "memory"]
    runtime: str
    name: str
    reason: str
    steps: Sequence[Rewrite | Relocate]
    keeps: Sequence[Keep] = ()
    of_a_person: OfAPerson | None = None


def current(path: Path) -> bytes | None:
    """What a `Rewrite` should have as its `before`."""
    try:
        return read_bytes(path, MAX_VERSION_BYTES)
    except FileNotFoundError:
        return None
