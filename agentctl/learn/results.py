"""What the loop's operations return. Apart from them, so that a caller imports only this."""

from typing import Literal

from msgspec import Struct

from agentctl.core.problems import Problem
from agentctl.store.journal.verdicts import Trial
from agentctl.store.tasks import TuningTask

# What `curate withdraw --erase` cannot reach from one home.
SHARED_COPIES = "a skill that was shared: withdraw the session from that agent too"


class Done(Struct, kw_only=True):
    """One thing that a command did, or found already so."""

    action: str
    kind: str
    name: str
    changed: bool = True
    # The journal's id for it, where files were changed.
    change: str | None = None
    note: str | None = None


class Exported(Struct, frozen=True, kw_only=True):
    """A lesson on its way to the library."""

    kind: Literal["skill", "memory"]
    runtime: str
    name: str
    # A memory's.
    type: str | None
    description: str
    body: str
    # One in the agent's home starts with `~`. None is everywhere.
    project: str | None
    sessions: tuple[str, ...]
    troubles: tuple[str, ...]
    # Of its body, for quoting or naming a session.
    lines_dropped: int


class Indexed(Struct, kw_only=True):
    schema: int = 1
    agent: str
    # With `forget`: the whole id.
    session_id: str | None = None
    added: int
    removed: int
    messages: int
    # To PostgreSQL; None if the agent has none, or it could not be reached.
    sent: int | None
    # With `--rebuild`: the messages that were kept from the old file.
    salvaged: int | None = None
    errors: list[Problem]
    warnings: list[Problem]


class Listing(Struct, kw_only=True):
    tasks: list[TuningTask]
    # What a draft or an import did, in words.
    summary: str = "done"
    errors: list[Problem] = []
    warnings: list[Problem]


class Choices(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """What one run of tuning uses in place of the agent's settings."""

    project: str | None = None
    # A runtime, or `command`.
    backend: str | None = None
    model_command: str | None = None
    model: str | None = None
    preferences: str | None = None


class Estimate(Struct, kw_only=True):
    name: str
    training: int
    held_out: int
    most_calls: int
    # An older host gives none of the rest.
    tokens: int | None = None
    calls_left: int | None = None
    tokens_left: int | None = None
    more_tasks_needed: int | None = None
    # How many of its tasks were harvested. An import takes their place.
    harvested: int | None = None
    # For a person's own file.
    path: str | None = None
    project: str | None = None
    backend: str | None = None
    model: str | None = None


class Tuned(Struct, kw_only=True):
    trial: Trial
    diff: str
    errors: list[Problem]
    warnings: list[Problem]
