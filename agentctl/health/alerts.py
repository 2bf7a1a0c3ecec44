"""What needs a person, across agents. One cause that has struck many is said once."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from agentctl.core.problems import Problem
from agentctl.verbs.health_rows import Fault, StatusRow

MOST_TOLD_APART = 3


class Need(NamedTuple):
    code: str
    agents: list[str]
    message: str
    fix: str


def needs_of(rows: Sequence[StatusRow], errors: Sequence[Problem]) -> list[Need]:
    needs = unanswered(errors)
    faults: dict[str, list[tuple[str, Fault]]] = defaultdict(list)
    for row in rows:
        for fault in row.faults:
            faults[fault.code].append((row.agent, fault))
    for code, struck in faults.items():
        if len(struck) <= MOST_TOLD_APART:
            needs += [Need(code, [agent], it.message, it.fix) for agent, it in struck]
        else:
            (first, it), agents = struck[0], list(dict.fromkeys(agent for agent, _ in struck))
            fix = f"for {first}, {it.fix}; `agentctl doctor all` has each agent's cause"
            needs.append(Need(code, agents, f"each has {code}; for {first}, {it.message}", fix))
    if off := [row.agent for row in rows if row.health == "off"]:
        fix = f"`agentctl doctor {off[0] if len(off) == 1 else 'all'}` says why"
        needs.append(Need("off", off, "learning is off", fix))
    return needs


def unanswered(errors: Sequence[Problem]) -> list[Need]:
    """A dead host is named once, with all its agents."""
    alike: dict[tuple[str, str, str], list[str]] = defaultdict(list)
    for error in errors:
        alike[error.code, error.message, error.hint or ""].append(error.agent)
    return [Need(code, agents, message, hint) for (code, message, hint), agents in alike.items()]
