"""What needs a person, across agents. One cause that has struck many is said once."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from agentctl.core.problems import Problem
from agentctl.verbs.health_rows import Fault, StatusRow

MOST_TOLD_APART = 3


class Alert(NamedTuple):
    code: str
    agents: list[str]
    message: str
    fix: str


def alerts_of(rows: Sequence[StatusRow], errors: Sequence[Problem]) -> list[Alert]:
    alerts = unanswered(errors)
    faults: dict[str, list[tuple[str, Fault]]] = defaultdict(list)
    for row in rows:
        for fault in row.faults:
            faults[fault.code].append((row.agent, fault))
    for code, struck in faults.items():
        if len(struck) <= MOST_TOLD_APART:
            alerts += [Alert(code, [agent], it.message, it.fix) for agent, it in struck]
        else:
            (first, it), agents = struck[0], list(dict.fromkeys(agent for agent, _ in struck))
            fix = f"for {first}, {it.fix}; `agentctl doctor all` has each agent's cause"
            alerts.append(Alert(code, agents, f"each has {code}; for {first}, {it.message}", fix))
    if off := [row.agent for row in rows if row.health == "off"]:
        fix = f"`agentctl doctor {off[0] if len(off) == 1 else 'all'}` says why"
        alerts.append(Alert("off", off, "learning is off", fix))
    return alerts


def unanswered(errors: Sequence[Problem]) -> list[Alert]:
    """A dead host is named once, with all its agents."""
    alike: dict[tuple[str, str, str], list[str]] = defaultdict(list)
    for error in errors:
        alike[error.code, error.message, error.hint or ""].append(error.agent)
    return [Alert(code, agents, message, hint) for (code, message, hint), agents in alike.items()]
