"""Takes a query to the agents that it is for: in this process, as root, or through agentd."""

import os
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from agentctl.core.errors import AgentctlError
from agentctl.core.home import Home
from agentctl.core.problems import Problem
from agentctl.fleet.local import answer_here, home_of
from agentctl.store.ledger.roster import Member, Roster, check_narrowing, own_member
from agentctl.verbs.answer import AgentCounts, Answer
from agentctl.verbs.queries import Query, Recall, Usage

if TYPE_CHECKING:
    from agentctl.fleet.own_recall import Patience

# agentd keeps to the query's own time-out. This only guards against a daemon that has hung.
PROXY_GRACE_SECONDS = 2

# Answers the query in this process, for the caller's own entry.
Here = Callable[[Member | None], Answer[Any]]


def ask(
    agent: str | None,
    query: Query,
    labels: Mapping[str, str],
    patience: "Patience | None" = None,
    *,
    is_for_owner: bool = False,
    hidden: frozenset[str] = frozenset(),
) -> Answer[Any]:
    """With no agent, every one that the caller may read.

    `is_for_owner` is false when a model asks. It never leaves this process, so it holds only for
    the caller's own home. So do the `hidden` sessions, which a live verb passes over.
    """
    here = partial(_as_owner, patience=patience, is_for_owner=is_for_owner, hidden=hidden)
    check_narrowing(agent, labels)
    if isinstance(query, Usage):
        from agentctl.verbs.usage_groups import ask_usage

        return ask_usage(
            lambda each: _route(agent, each, labels, partial(here, query=each)), query, _labels
        )
    return _route(agent, query, labels, partial(here, query=query))


def _route(agent: str | None, query: Query, labels: Mapping[str, str], here: Here) -> Answer[Any]:
    try:
        roster = Roster()
    except AgentctlError as error:
        if agent != "self":
            raise
        return _despite(error, here)
    is_alone = not (roster.members or roster.broken or labels)
    if agent == "self" or (is_alone and agent in (None, "all")):
        return _ask_self(roster, here)
    return _ask_fleet(roster, [] if agent is None else [agent], labels, query, here)


def _labels() -> dict[str, Mapping[str, str]]:
    """By agent."""
    roster = Roster()
    own = own_member(None, Home.of_caller().path)
    return {it.name: it.labels for it in (*roster.members.values(), *filter(None, [own]))}


def _ask_self(roster: Roster, here: Here) -> Answer[Any]:
    if error := roster.broken.get(roster.own_name()):
        return _despite(error, here)
    return here(own_member(roster, Home.of_caller().path))


def _despite(error: AgentctlError, here: Here) -> Answer[Any]:
    """The operator's mistake must not keep a user from their own files."""
    answer = here(own_member(None, Home.of_caller().path))
    answer.warnings.append(Problem("self", error.code, error.message))
    return answer


def _as_owner(
    member: Member | None,
    query: Query,
    patience: "Patience | None",
    is_for_owner: bool,
    hidden: frozenset[str],
) -> Answer[Any]:
    if isinstance(query, Recall):
        from agentctl.fleet.own_recall import answer_own

        return answer_own(home_of(member, Home.of_caller()), query, patience)
    return answer_here(
        member, replace(Home.of_caller(), hidden_sessions=hidden), query, is_for_owner
    )


def _ask_fleet(
    roster: Roster,
    agents: list[str],
    labels: Mapping[str, str],
    query: Query,
    here: Here,
) -> Answer[Any]:
    from agentctl.fleet.access import identify, left_out, notices, targets

    caller = identify(os.geteuid(), roster)
    if caller.uid == 0:
        from agentctl.fleet.dispatch import dispatch

        return dispatch(caller, roster, agents, labels, query)
    names = targets(caller, roster, agents, labels)
    if len(names) == 1 and names[0] in caller.agents:
        answer = here(roster.members[names[0]])
        answer.errors += left_out(caller, roster, agents, labels)
    elif not (agents or labels or caller.reads_all or caller.agents):
        return _ask_self(roster, here)
    elif labels and not (roster.members or roster.broken):
        answer = Answer(agents=AgentCounts(asked=0, answered=0))
    else:
        answer = _ask_agentd(roster, agents, labels, query, is_lead=bool(caller.team))
    # A daemon of 0.1.0 does not say them.
    answer.warnings += [
        it for it in notices(caller, roster, agents, labels) if it not in answer.warnings
    ]
    return answer


def _ask_agentd(
    roster: Roster, agents: list[str], labels: Mapping[str, str], query: Query, is_lead: bool
) -> Answer[Any]:
    from agentctl.fleet import wire
    from agentctl.fleet.proxy import NoProxy, exchange
    from agentctl.store.places import socket_path

    call = wire.call(wire.QUERY_METHOD, agents=agents, labels=dict(labels), query=query)
    try:
        reply = exchange(socket_path(), call, query.timeout + PROXY_GRACE_SECONDS)
    except NoProxy:
        # A mistyped name is the likelier cause, and starting a daemon would not fix it.
        # A lead is not told which names other teams have.
        if agents and agents != ["all"] and not is_lead:
            roster.member(agents[0])
        raise
    return wire.read_answer(reply, query, "agentd", agents[0] if agents else "all")
