"""Takes each operation to the agent that it is for, on this host or another."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import partial

from agentctl.core.errors import AgentctlError, BadInput, Denied
from agentctl.core.files import is_path
from agentctl.operations.base import NOBODY, Operation, Result, Watcher
from agentctl.operations.here import Reply as Reply
from agentctl.operations.here import log_changes, perform_all, together
from agentctl.store.ledger.roster import Roster, check_narrowing, has_labels, why_none_match

_HOSTS_AT_ONCE = 32


def operate(agent: str, operation: Operation[Result], watcher: Watcher = NOBODY) -> Result:
    return operate_each([(agent, operation)], watcher)[0].result()


def operate_each(
    requests: Iterable[tuple[str, Operation[Result]]], watcher: Watcher = NOBODY
) -> list[Reply[Result]]:
    """A reply to each, in order. One agent's run in turn, and a failure stops no other."""
    replies = [Reply(agent, operation) for agent, operation in requests]
    if any(it.agent == "all" for it in replies):
        raise BadInput("this command takes one agent, not `all`", hint="name one, or use `self`")
    if all(it.agent == "self" for it in replies):
        perform_all(replies, watcher)
        return replies
    roster = Roster()
    hosts = [_host_of(it, roster) for it in replies]
    log_changes(replies)
    by_host: dict[str | None, list[Reply[Result]]] = defaultdict(list)
    for host, it in zip(hosts, replies, strict=True):
        if not it.error:
            by_host[host].append(it)
    jobs = [partial(perform_all, by_host.pop(None), watcher)] if None in by_host else []
    for host, its in by_host.items():
        from agentctl.operations.handover import hand_over

        jobs.append(partial(hand_over, roster, str(host), its, watcher))
    together(jobs, _HOSTS_AT_ONCE)
    return replies


def selected(agent: str, labels: Mapping[str, str]) -> list[str]:
    """The names that `agent` stands for. A broken entry may have had the labels, so it is one."""
    check_narrowing(agent, labels)
    if agent == "self":
        return [agent]
    roster = Roster()
    if agent != "all":
        return [roster.member(agent).name]
    names = [it.name for it in roster.members.values() if has_labels(it, labels)]
    if not (names or roster.broken):
        known = [it.labels for it in roster.members.values()]
        raise BadInput(
            why_none_match(labels, known) or "the ledger has no agent",
            hint="run `agentctl agents list` to see the agents, or use `self`",
            code="unknown_agent",
        )
    return sorted([*names, *roster.broken])


def folder_for(agent: str, folder: str) -> str:
    """As the agent's worker must be told it. `~` is the agent's home, and not the caller's."""
    if folder.startswith("~"):
        return folder
    if agent not in ("self", "all") and not os.path.isabs(folder):
        roster = Roster()
        if not roster.is_local(member := roster.member(agent)):
            raise BadInput(
                f"{folder!r} is relative to this folder, and {agent!r} is on {member.host!r}",
                hint="give its whole path there, or one from the agent's home, as in '~/src/app'",
            )
    return os.path.abspath(folder)


def name_or_path_for(agent: str, word: str) -> str:
    return folder_for(agent, word) if is_path(word) else word


def _host_of(reply: Reply[Result], roster: Roster) -> str | None:
    """None for this one. It gives the reply its member, or else its error."""
    try:
        reply.member = member = None if reply.agent == "self" else roster.member(reply.agent)
    except AgentctlError as error:
        reply.error = error
        return None
    if not member or roster.is_local(member):
        return None
    if os.geteuid():
        reply.error = Denied(
            f"only root may do this for {member.name!r}, which is on the host {member.host!r}",
            hint="run it with sudo",
        )
    return member.host
