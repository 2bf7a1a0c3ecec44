"""What an apply tells back. This is its JSON output, and a host's answer to a handover."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct, field
from msgspec.structs import replace

from agentctl.core.errors import AgentctlError
from agentctl.core.problems import Problem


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


class ApplyResult(Struct, kw_only=True):
    schema: int = 1
    dry_run: bool = False
    # The agents that were brought in line, or found to be.
    agents: list[str] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)
    errors: list[Problem] = field(default_factory=list)

    @classmethod
    def of_failure(cls, agent: str, error: AgentctlError) -> "ApplyResult":
        return cls(errors=[Problem(agent, error.code, error.message, error.hint)])

    def about(self, agent: str) -> "ApplyResult":
        """A worker's user can tamper with it, so it does not get to say whom it speaks for."""
        return ApplyResult(
            agents=[] if self.errors else [agent],
            changes=[replace(each, agent=agent, host=None) for each in self.changes],
            warnings=[replace(each, agent=agent) for each in self.warnings],
            errors=[replace(each, agent=agent) for each in self.errors],
        )


def merged(results: Iterable[ApplyResult]) -> ApplyResult:
    whole = ApplyResult()
    for each in results:
        whole.agents += [name for name in each.agents if name not in whole.agents]
        whole.changes += each.changes
        whole.warnings += each.warnings
        whole.errors += each.errors
    return whole
