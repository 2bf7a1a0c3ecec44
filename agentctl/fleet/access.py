"""Who a caller is, and whom it may read."""

import grp
import os
import pwd
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from agentctl.core.errors import Denied
from agentctl.core.jsonl import valid_utf8
from agentctl.core.problems import Problem
from agentctl.store.ledger.roster import UNKNOWN_LABEL, Roster, has_labels, why_none_match


class Caller(NamedTuple):
    uid: int
    name: str
    # The caller's own entries in the ledger.
    agents: frozenset[str] = frozenset()
    reads_all: bool = False
    # The host that relayed the query, and who it says asked. That name grants nothing.
    peer: str | None = None
    claimed: str | None = None

    def may_read(self, agent: str) -> bool:
        return self.reads_all or agent in self.agents


def identify(uid: int, roster: Roster) -> Caller:
    """A local user's rights, from the ledger and the user database as they are now."""
    if uid == 0:
        return Caller(uid, "root", reads_all=True)
    try:
        account = pwd.getpwuid(uid)
    except KeyError:
        return Caller(uid, f"uid {uid}")
    own = roster.members_of(uid)
    # A broken entry may be the one that says no.
    is_admin = bool(own) and all(member.admin for member in own) and not roster.broken_of(uid)
    return Caller(
        uid,
        own[0].name if own else account.pw_name,
        frozenset(member.name for member in own),
        is_admin or _is_operator(account, roster),
    )


def login_name() -> str:
    try:
        return pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:
        return f"uid {os.geteuid()}"


def person() -> str:
    """Who runs this command. Only root's SUDO_USER is believed: anyone can set their own."""
    if not os.geteuid() and (behind_sudo := os.environ.get("SUDO_USER")):
        return valid_utf8(behind_sudo).decode()
    return login_name()


def is_relay(uid: int, roster: Roster) -> bool:
    try:
        return pwd.getpwnam(roster.here.relay_user).pw_uid == uid
    except KeyError:
        return False


def as_peer(caller: Caller, roster: Roster) -> Caller:
    """The rights of a caller that says that it relays for another host."""
    if not is_relay(caller.uid, roster):
        raise Denied(
            f"{caller.name!r} is not the relay account, and cannot speak for another host",
            hint="send the query without `peer`",
        )
    if caller.peer not in roster.here.peers:
        raise Denied(
            f"host {caller.peer!r} is not enrolled as a peer here",
            hint="run `sudo agentctl hosts enrol` for this host again",
        )
    return caller._replace(agents=frozenset(), reads_all=True)


def targets(
    caller: Caller, roster: Roster, agents: Sequence[str], labels: Mapping[str, str]
) -> list[str]:
    """The names that a request means. With none given, those that the caller may read."""
    is_everyone = not agents or list(agents) == ["all"]
    names = sorted([*roster.members, *roster.broken]) if is_everyone else dict.fromkeys(agents)
    # A broken entry's labels are unknown, so it may be one of those that were meant.
    return [
        name
        for name in names
        if (name not in roster.members or has_labels(roster.members[name], labels))
        and (agents or caller.may_read(name))
    ]


def unmatched_labels(caller: Caller, roster: Roster, labels: Mapping[str, str]) -> Problem | None:
    """Its wording depends only on the agents that the caller may read."""
    readable = [it.labels for it in roster.members.values() if caller.may_read(it.name)]
    whom = "agent" if caller.reads_all else "agent that you may read"
    cause = why_none_match(labels, readable, whom)
    return Problem("all", UNKNOWN_LABEL, cause) if cause else None


def authorize(caller: Caller, names: Sequence[str], redact: bool) -> None:
    if not (caller.reads_all or caller.agents):
        raise Denied(
            f"{caller.name!r} is neither an agent in the ledger nor an operator",
            hint="run it with sudo, or as a member of the group `agentctl`",
        )
    if refused := [name for name in names if not caller.may_read(name)]:
        raise Denied(
            f"cannot read {refused[0]!r}: {caller.name!r} may read only itself",
            hint="ask for `self`, or run the query as an admin agent",
        )
    if not redact and not caller.agents.issuperset(names):
        raise Denied("--no-redact works only on `self`", hint="leave it out")


def _is_operator(account: pwd.struct_passwd, roster: Roster) -> bool:
    try:
        group = grp.getgrnam(roster.here.operator_group)
    except KeyError:
        return False
    return group.gr_gid in os.getgrouplist(account.pw_name, account.pw_gid)
