"""`curate withdraw`: one session, taken back from one agent or from the whole fleet."""

import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from agentctl.admin.library_withdrawal import Taken, known_sessions, led_to, withdraw_from_library
from agentctl.core.errors import AgentctlError, BadInput, Denied
from agentctl.core.ids import meant_by
from agentctl.core.problems import Problem
from agentctl.learn.results import SHARED_COPIES, Done
from agentctl.operations.routing import operate, operate_each, selected
from agentctl.operations.table import FindSession, Withdraw

_MOST_NAMED = 5


class Withdrawn(NamedTuple):
    items: list[Taken]
    errors: list[Problem]
    warnings: list[Problem]


def withdraw(agent: str, labels: Mapping[str, str], request: Withdraw) -> Withdrawn:
    if agent == "all" and os.geteuid():
        raise Denied("only root may withdraw a session from `all`", hint="run it with sudo")
    names = selected(agent, labels)
    if agent == "all":
        return _from_all(names, request, is_whole_fleet=not labels)
    done = operate(agent, request)
    errors, warnings = _not_erased(agent, request, done), _left_in_the_library(agent, done)
    return Withdrawn([(agent, it) for it in done], errors, warnings)


def _left_in_the_library(agent: str, done: Sequence[Done]) -> list[Problem]:
    try:
        names = led_to(done[0].name) if done else []
    except AgentctlError as error:
        return [Problem(agent, "in_library", f"the library was not looked at: {error.message}")]
    if not names:
        return []
    message = (
        f"the library still gives out {', '.join(names)}, which came from this session; "
        f"take it back with `sudo agentctl curate withdraw all --session {done[0].name}`"
    )
    return [Problem(agent, "in_library", message)]


def _from_all(names: Sequence[str], request: Withdraw, is_whole_fleet: bool) -> Withdrawn:
    """Every home is asked first, so that a short id means one session everywhere."""
    asked = operate_each((name, FindSession(request.session)) for name in names)
    result = Withdrawn([], [it.problem for it in asked if it.problem], [])
    # The library may know one whose agent is gone.
    holders: dict[str, list[str]] = {it: [] for it in known_sessions()} if is_whole_fleet else {}
    for reply in asked:
        for session in reply.value or ():
            holders.setdefault(session, []).append(reply.agent)
    if not (session := _only_one(request.session, holders, result.errors)):
        return result
    if request.erase and result.errors and session.lower() != request.session.strip().lower():
        message = (
            f"nothing was erased: {request.session!r} starts {session}, "
            "but may start another session of the agents that did not answer"
        )
        hint = f"if that is the one, run this again with `--session {session}`"
        result.errors.append(Problem("all", "ambiguous_session", message, hint))
        return result
    # First, so that no `apply` gives out again what the homes are losing.
    taken, errors = withdraw_from_library(session, erases=request.erase, dry_run=request.dry_run)
    result.items.extend(taken)
    result.errors.extend(errors)
    whole = Withdraw(session, request.erase, request.dry_run)
    for it in operate_each((name, whole) for name in holders[session]):
        done = [each for each in it.value or () if not is_whole_fleet or each.name != SHARED_COPIES]
        result.items.extend((it.agent, each) for each in done)
        result.errors.extend([it.problem] if it.problem else _not_erased(it.agent, request, done))
    if result.errors:
        message = f"some agents may have more: run this again, with `--session {session}`"
        result.warnings.append(Problem("all", "incomplete", message))
    result.warnings.extend(_left_in_homes(result.items))
    return result


def _left_in_homes(items: Sequence[Taken]) -> list[Problem]:
    """Among a fleet's items, these few would be overlooked."""
    return [
        Problem(agent, "left_in_place", f"the {it.kind} {it.name} is still there: {it.note}")
        for agent, it in items
        if agent and it.action == "withdraw" and it.kind in ("skill", "memory") and not it.changed
    ]


def _only_one(start: str, holders: Mapping[str, Sequence[str]], errors: list[Problem]) -> str:
    """Empty if none that answered knows it, and others did not answer."""
    found = sorted(meant_by(start, holders))
    if len(found) > 1:
        whose = {it: ", ".join(holders[it][:_MOST_NAMED]) or "the library" for it in found}
        named = [f"{it} ({whose[it]})" for it in found[:_MOST_NAMED]]
        raise BadInput(
            f"{start!r} starts {len(found)} sessions, so nothing was withdrawn: {', '.join(named)}",
            hint="give more of its id",
            code="ambiguous_session",
        )
    if found:
        return found[0]
    hint = "`agentctl candidates -o json` has each one's whole id"
    if not errors:
        raise BadInput(f"no agent knows a session {start!r}", hint=hint, code="unknown_session")
    message = f"no agent that answered knows a session {start!r}, so nothing was withdrawn"
    errors.append(Problem("all", "unknown_session", message, "run it again when the rest answer"))
    return ""


def _not_erased(agent: str, request: Withdraw, done: Sequence[Done]) -> list[Problem]:
    """After the first, an item about the session itself names a store that could not be reached."""
    return [
        Problem(agent, "not_erased", it.note or "", "run the command again")
        for it in done[1:]
        if request.erase and it.kind == "session"
    ]
