"""The agents that an entry is for, and which of them try a version first."""

import hashlib
from collections import Counter
from collections.abc import Mapping

from msgspec.structs import replace

from agentctl.core.figures import counted
from agentctl.core.problems import Problem
from agentctl.runtimes import RUNTIMES
from agentctl.store.ledger.roster import UNKNOWN_LABEL, Member, why_none_match
from agentctl.store.library.entries import Canary, Entry

Members = Mapping[str, Member]


def team_of(entry: Entry, members: Members) -> list[Member]:
    """Those that its labels select, and whose runtime can be given anything."""
    return [
        member
        for member in members.values()
        if entry.selects(member.labels)
        and member.runtime
        and not RUNTIMES[member.runtime].is_read_only
    ]


def with_canary(entry: Entry, version: str, size: int, members: Members) -> Entry:
    """Those in a canary stay in it. Each newcomer is from the host that has the fewest."""
    able = {member.name: member for member in _able(entry, version, members)}
    chosen = [name for name in (entry.canary.agents if entry.canary else ()) if name in able][:size]
    on_host = Counter(able.pop(name).host for name in chosen)
    turns: list[tuple[int, int, str]] = []
    # By a hash, or the same few agents would try every entry.
    for name in sorted(able, key=lambda it: hashlib.sha256(f"{entry.name}/{it}".encode()).digest()):
        on_host[able[name].host] += 1
        turns.append((on_host[able[name].host], len(turns), name))
    chosen += [name for *_, name in sorted(turns)[: size - len(chosen)]]
    return replace(entry, canary=Canary(version=version, size=size, agents=tuple(chosen)))


def warnings_about(entry: Entry, members: Members) -> list[Problem]:
    def warning(code: str, message: str, hint: str) -> list[Problem]:
        return [Problem("self", code, f"{entry.name}: {message}", hint)]

    if entry.is_removed:
        return []
    if not team_of(entry, members):
        cause = why_none_match(entry.labels, [each.labels for each in members.values()]) or (
            "its agents' runtimes are read-only" if members else "the ledger has no agent"
        )
        hint = "`agentctl agents list` shows each agent's runtime and labels"
        return warning(UNKNOWN_LABEL, f"it reaches nobody, since {cause}", hint)
    if not (canary := entry.canary):
        return []
    able = {member.name for member in _able(entry, canary.version, members)}
    trying = able.intersection(canary.agents)
    update = f"sudo agentctl library update {entry.name}"
    if able == trying:
        message = f"its canary takes all that can try it, {counted(len(able), 'agent')}"
        hint = f"for a comparison, leave some out: `{update} --canary N`"
        return warning("whole_team", message, hint)
    if len(trying) < canary.size:
        message = f"only {len(trying)} of the {canary.size} agents of its canary are in its team"
        return warning("short_canary", message, f"`{update} --canary {canary.size}` fills it")
    return []


def _able(entry: Entry, version: str, members: Members) -> list[Member]:
    """The agent that a lesson came from has it already, so it would show nothing."""
    promoted = entry.find(version).promoted
    return [it for it in team_of(entry, members) if not promoted or it.name != promoted.agent]
