"""Who a caller is, and whom it may read."""

import grp
import os
import pwd
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from agentctl.core.errors import Denied, did_you_mean
from agentctl.core.figures import counted
from agentctl.core.jsonl import valid_utf8
from agentctl.core.problems import Problem
from agentctl.store.ledger.roster import UNKNOWN_LABEL, Roster, has_labels, why_none_match

THIS_HOST_ONLY = "this_host_only"
TEAM_INCOMPLETE = "team_incomplete"


class Caller(NamedTuple):
    uid: int
    name: str
    # The caller's own entries in the ledger.
    agents: frozenset[str] = frozenset()
    reads_all: bool = False
    # The host that relayed the query, and who it says asked. That name grants nothing.
    peer: str | None = None
    claimed: str | None = None
    # Of a lead: its own entries, and those that its `reads` selects. Empty for anyone else.
    team: frozenset[str] = frozenset()

    @property
    def reads_others(self) -> bool:
        return self.reads_all or bool(self.team)

    def may_read(self, agent: str) -> bool:
        return self.reads_all or agent in self.agents or agent in self.team


def identify(uid: int, roster: Roster) -> Caller:
    """A local user's rights, from the ledger and the user database as they are now."""
    if uid == 0:
        return Caller(uid, "root", reads_all=True)
    try:
        account = pwd.getpwuid(uid)
    except KeyError:
        return Caller(uid, f"uid {uid}")
    own = roster.members_of(uid)
    names = frozenset(member.name for member in own)
    caller = Caller(uid, own[0].name if own else account.pw_name, names)
    if _is_operator(account, roster):
        return caller._replace(reads_all=True)
    # Any of a user's entries could speak as the others, so each one limits them all.
    selectors = [roster.entries[member.name].reads or {} for member in own if not member.admin]
    # A broken entry may be the one that says no.
    if not (own and all(selectors)) or roster.broken_of(uid):
        return caller
    if not selectors:
        return caller._replace(reads_all=True)
    selected = (
        member.name
        for member in roster.members.values()
        if all(has_labels(member, selector) for selector in selectors)
    )
    return caller._replace(team=names.union(selected))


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
    return caller._replace(agents=frozenset(), team=frozenset(), reads_all=True)


def targets(
    caller: Caller, roster: Roster, agents: Sequence[str], labels: Mapping[str, str]
) -> list[str]:
    """The names that a request means. With none given, those that the caller may read.

    So does a lead's `all`.
    """

    def fits(name: str) -> bool:
        # A broken entry's labels are unknown, so it may be one of those that were meant.
        return name not in roster.members or has_labels(roster.members[name], labels)

    if not _is_everyone(agents):
        # One that is out of bounds stays, to be refused: to drop it would tell of its labels.
        return [name for name in dict.fromkeys(agents) if fits(name) or not caller.may_read(name)]
    names = filter(fits, sorted([*roster.members, *roster.broken]))
    return list(names if agents and not caller.team else filter(caller.may_read, names))


def notices(
    caller: Caller, roster: Roster, agents: Sequence[str], labels: Mapping[str, str]
) -> list[Problem]:
    """Why an answer may be of fewer agents than the caller meant."""
    found = [warning] if (warning := unmatched_labels(caller, roster, labels)) else []
    # An enrolled host has only its own agents' entries, and no way to ask another host.
    if caller.team and roster.here.peers and _is_everyone(agents):
        cause = (
            f"this covers only your team's agents on host {roster.here.name!r}; those of other "
            f"hosts can be read only from {' or '.join(map(repr, roster.here.peers))}"
        )
        found.append(Problem("all", THIS_HOST_ONLY, cause))
    return found


def left_out(
    caller: Caller, roster: Roster, agents: Sequence[str], labels: Mapping[str, str]
) -> list[Problem]:
    """The error in a lead's `all` for broken entries. Unnamed, since they may be another team's."""
    if not (caller.team and roster.broken and _is_everyone(agents)):
        return []
    wanted = dict(labels)
    for name in sorted(caller.agents):
        wanted |= roster.entries[name].reads or {}
    if not (count := len(roster.broken_like(wanted))):
        return []
    cause = f"left out {counted(count, 'agent')} with a broken entry, which may be of your team"
    hint = f"ask an operator to correct what `agentctl agents list` refuses on {roster.here.name!r}"
    return [Problem("all", TEAM_INCOMPLETE, cause, hint)]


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
        if caller.team:
            # The same whether it is another team's, is broken, or does not exist.
            raise Denied(
                f"cannot read {refused[0]!r}: {caller.name!r} may read only itself and the agents "
                f"that its `reads` selects in this host's ledger"
                + did_you_mean(refused[0], caller.team),
                hint="`agentctl status all` shows which those are",
            )
        raise Denied(
            f"cannot read {refused[0]!r}: {caller.name!r} may read only itself",
            hint="ask for `self`, or run the query as an admin agent",
        )
    if not redact and not caller.agents.issuperset(names):
        raise Denied("--no-redact works only on `self`", hint="leave it out")


def _is_everyone(agents: Sequence[str]) -> bool:
    return list(agents) in ([], ["all"])


def _is_operator(account: pwd.struct_passwd, roster: Roster) -> bool:
    try:
        group = grp.getgrnam(roster.here.operator_group)
    except KeyError:
        return False
    return group.gr_gid in os.getgrouplist(account.pw_name, account.pw_gid)
