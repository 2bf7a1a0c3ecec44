"""What an apply tells back. This is its JSON output, and a host's answer to a handover."""

import json
import os
from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher
from typing import Literal

from msgspec import UNSET, Struct, UnsetType, field
from msgspec.structs import replace

from agentctl.apply.plan import PlannedChange
from agentctl.core.errors import AgentctlError
from agentctl.core.problems import Problem
from agentctl.core.redaction import redact

# A warning of a library copy that apply leaves out of line, since a person's work is in the way.
DRIFT = "library_drift"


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
    # In a host's answer to a handover. 0.1.0 would skip the library's copies without a word.
    knows_library: bool | UnsetType = UNSET

    @property
    def drift(self) -> list[Problem]:
        return [each for each in self.warnings if each.code == DRIFT]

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
        whole.agents += each.agents
        whole.changes += each.changes
        whole.warnings += each.warnings
        whole.errors += each.errors
    whole.agents = list(dict.fromkeys(whole.agents))
    return whole


def describe(agent: str, change: PlannedChange) -> Change:
    path, old, new = change.path, change.before, change.after
    is_json = bool(path and path.suffix == ".json")
    before, after = (_lines(content, is_json) for content in (old, new))
    return Change(
        agent=agent,
        action="create" if old is None else "delete" if new is None else "update",
        target=os.fsencode(path or "crontab").decode(errors="replace"),
        diff=differences(before, after),
    )


def differences(before: list[str], after: list[str]) -> list[str]:
    """With no context: the lines around ours are the agent's own, and may hold its keys."""
    lines = []
    for kind, start, end, new_start, new_end in SequenceMatcher(None, before, after).get_opcodes():
        if kind != "equal":
            lines += [f"-{line}" for line in before[start:end]]
            lines += [f"+{line}" for line in after[new_start:new_end]]
    return [redact(line.encode(errors="backslashreplace").decode()) for line in lines]


def leaves(value: object, key: str = "") -> Iterator[str]:
    """A line for each value, so that layout and commas make no difference."""
    if isinstance(value, dict):
        for name, each in value.items():
            yield from leaves(each, f"{key}.{name}" if key else name)
    elif isinstance(value, list):
        for each in value:
            yield from leaves(each, key)
    elif value is not None:
        yield f"{key}: {json.dumps(value, ensure_ascii=False)}"


def _lines(content: bytes | None, is_json: bool) -> list[str]:
    if not content:
        return []
    text = content.decode("utf-8-sig", errors="replace")
    try:
        return list(leaves(json.loads(text))) if is_json else text.splitlines()
    except (ValueError, RecursionError):
        return text.splitlines()
