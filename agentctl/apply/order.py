"""What one home is asked to become, and what is told back. Both cross to the agent's user."""

from typing import Literal

from msgspec import Struct, field
from msgspec.structs import replace

from agentctl.core.errors import AgentctlError
from agentctl.core.problems import Problem
from agentctl.runtimes import RUNTIMES
from agentctl.store.ledger.roster import Member


class JobOrder(Struct, frozen=True, kw_only=True):
    name: str
    schedule: str
    prompt: str
    model: str | None = None
    timeout: int | None = None


class Order(Struct, frozen=True, kw_only=True):
    member: Member
    # Empty takes out all that apply put in.
    runtimes: list[str] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)
    jobs: list[JobOrder] = field(default_factory=list)
    dry_run: bool = False

    @property
    def writable_runtimes(self) -> list[str]:
        return [name for name in self.runtimes if not RUNTIMES[name].is_read_only]


class Change(Struct, frozen=True, kw_only=True):
    # None for a host's entry.
    agent: str | None
    # None for this one.
    host: str | None = None
    action: Literal["create", "update", "delete"]
    # A file's path, or `crontab`.
    target: str
    # Lines that start with `-` or `+`.
    diff: list[str]


class Outcome(Struct, kw_only=True):
    schema: int = 1
    dry_run: bool = False
    # The agents that were brought in line, or found to be.
    agents: list[str] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)
    errors: list[Problem] = field(default_factory=list)

    @classmethod
    def of_failure(cls, agent: str, error: AgentctlError) -> "Outcome":
        return cls(errors=[Problem(agent, error.code, error.message, error.hint)])

    def about(self, agent: str) -> "Outcome":
        """A worker's user can tamper with it, so it does not get to say whom it speaks for."""
        return Outcome(
            agents=[] if self.errors else [agent],
            changes=[replace(each, agent=agent, host=None) for each in self.changes],
            warnings=[replace(each, agent=agent) for each in self.warnings],
            errors=[replace(each, agent=agent) for each in self.errors],
        )
