"""What needs a person, across agents. One cause that has struck many is said once."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from agentctl.core.problems import Problem
from agentctl.store.pauses import described
from agentctl.verbs.health_rows import Fault, PauseInfo, StatusRow, WorkFault

MOST_TOLD_APART = 3


class Alert(NamedTuple):
    code: str
    agents: list[str]
    message: str
    fix: str


def alerts_of(rows: Sequence[StatusRow], errors: Sequence[Problem]) -> list[Alert]:
    alerts = unanswered(errors)
    faults: dict[str, list[tuple[str, Fault | WorkFault]]] = defaultdict(list)
    for row in rows:
        for fault in row.all_faults:
            faults[fault.code].append((row.agent, fault))
    for code, struck in faults.items():
        if len(struck) <= MOST_TOLD_APART:
            alerts += [Alert(code, [agent], it.message, it.fix) for agent, it in struck]
        else:
            (first, it), agents = struck[0], list(dict.fromkeys(agent for agent, _ in struck))
            fix = f"for {first}, {it.fix}; `agentctl doctor all` has each agent's cause"
            message = f"each has {code}; for {first}, {it.message}"
            if len(agents) == 1:
                message = f"{it.message}; and {len(struck) - 1} more have {code}"
                fix = f"{it.fix}; `agentctl doctor {first}` has them all"
            alerts.append(Alert(code, agents, message, fix))
    if off := [row.agent for row in rows if row.health == "off" and not row.paused]:
        fix = f"`agentctl doctor {off[0] if len(off) == 1 else 'all'}` says why"
        alerts.append(Alert("off", off, "learning is off, unless a person runs `dream run`", fix))
    if old := [row.agent for row in rows if row.work_faults is None]:
        message = "jobs and sessions were not checked: an older agentctl answered, or passed it on"
        fix = "upgrade it, and restart agentd; `agentctl hosts list` has each host's version"
        alerts.append(Alert("unchecked", old, message, fix))
    return [*alerts, *_pauses(rows)]


def contradictions(rows: Sequence[StatusRow]) -> Iterator[Alert]:
    """Each agent goes on following such a lesson until a person acts, so these come first."""
    for row in rows:
        sudo = "" if row.agent == "self" else "sudo "
        for it in row.contradicted:
            show, adopt, reject, archive = (
                f"`{sudo}agentctl curate {shlex.join([command, row.agent, what])}`"
                for command, what in (
                    ("show", it.candidate),
                    ("adopt", it.candidate),
                    ("reject", it.candidate),
                    ("archive", it.name),
                )
            )
            change = f"{adopt} replaces it" if it.has_draft else f"{archive} takes it out"
            yield Alert(
                "contradicted",
                [row.agent],
                f"the live lesson {it.name} is contradicted by what a person said later",
                f"read {show}; then {change}, or {reject} keeps it",
            )


def pause_alert(pause: PauseInfo, agents: list[str]) -> Alert:
    sudo = "sudo " if pause.as_root or agents != ["self"] else ""
    whom = agents[0] if len(agents) == 1 and not (sudo and agents == ["self"]) else "NAME"
    fix = f"when the cause is gone, run `{sudo}agentctl unpause {whom}`"
    return Alert("paused", agents, described(pause.by, pause.at, pause.reason), fix)


def _pauses(rows: Sequence[StatusRow]) -> list[Alert]:
    alike: dict[str, tuple[PauseInfo, list[str]]] = {}
    for row in rows:
        if it := row.paused:
            alike.setdefault(described(it.by, it.at, it.reason), (it, []))[1].append(row.agent)
    return [pause_alert(*each) for each in alike.values()]


def unanswered(errors: Sequence[Problem]) -> list[Alert]:
    """A dead host is named once, with all its agents."""
    alike: dict[tuple[str, str, str], list[str]] = defaultdict(list)
    for error in errors:
        alike[error.code, error.message, error.hint or ""].append(error.agent)
    return [Alert(code, agents, message, hint) for (code, message, hint), agents in alike.items()]
