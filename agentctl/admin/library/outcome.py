"""`library show`: what the homes have of an entry, and how their sessions went with and without."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from msgspec import Struct

from agentctl.admin.library.changes import members_of
from agentctl.admin.library.team import team_of
from agentctl.core.errors import BadInput
from agentctl.core.figures import counted
from agentctl.core.problems import Problem
from agentctl.fleet.routing import ask
from agentctl.store.ledger.roster import Roster
from agentctl.store.library.entries import Entry
from agentctl.store.library.records import Records
from agentctl.verbs.copy_rows import CopyRow, CopyState, Tally
from agentctl.verbs.lesson_rows import QUIET_AFTER
from agentctl.verbs.queries import MAX_PROMOTIONS, MAX_TROUBLES_ASKED, Promotion
from agentctl.verbs.table import make_query
from agentctl.verbs.troubles import CHARS_OF_A_FAULT, fault_named, words_named

# `without`: the entry is for the agent, which had no version. `outside`: it is not for the agent.
GroupName = Literal["current", "canary", "earlier", "without", "outside"]
_ORDER: Sequence[GroupName] = ("canary", "current", "earlier", "without", "outside")


class Holder(Struct, kw_only=True):
    agent: str
    wanted: str | None
    found: str | None
    # `pending`: the next apply changes it. `unknown`: it gave no answer.
    state: CopyState | Literal["pending", "unknown"]
    installed_at: str | None = None
    last_used: str | None = None
    # With any version, in the period. None where that is not known.
    uses: int | None = None


class Group(Struct, kw_only=True):
    group: GroupName
    version: str | None
    # Those that have it now, or had a session with it in the period.
    agents: int = 0
    sessions: int = 0
    # None where no trouble is known, or there was no session to look in.
    repeats: int | None = None
    uses: int | None = None
    has_enough: bool = False


class Outcome(Struct, kw_only=True):
    entry: Entry
    since: str
    holders: list[Holder]
    groups: list[Group]
    notes: list[str]
    errors: list[Problem]
    warnings: list[Problem]


def outcome_of(
    name: str, since: str | None, named: Sequence[str], labels: Mapping[str, str], timeout: float
) -> Outcome:
    """Of the agents that the caller may read. `named` are troubles in place of the entry's own."""
    entry = Records().entry(name)
    troubles = [it for text in named for it in _named(text)] or _known(entry)
    options = {
        "name": name,
        "kind": entry.kind,
        # Only since then can a session have had the version that is being tried.
        "since": since or entry.latest.at,
        "project": entry.latest.project,
        "troubles": list(dict.fromkeys(troubles))[:MAX_TROUBLES_ASKED],
        "promotions": _promotions(entry),
        "timeout": timeout,
    }
    query = make_query("library.copies", options)
    answer = ask(None, query, labels, is_for_owner=True)
    rows: dict[str, CopyRow] = {it.agent: it for it in answer.items}
    team = team_of(entry, members_of(Roster()))
    wanted = {it.name: entry.version_for(it.name, it.labels) for it in team}
    # A count that was cut short would pass for a quiet one.
    failed = {it.agent for it in answer.errors}
    whole = [row for agent, row in rows.items() if agent not in failed]
    groups = _groups(entry, whole, wanted)
    holders = [
        _holder(agent, wanted.get(agent), rows.get(agent), entry, agent not in failed)
        for agent in sorted(rows.keys() | failed)
        if agent in wanted or agent not in rows or rows[agent].state != "none"
    ]
    notes = list(_notes(groups, whole, len(failed), bool(troubles)))
    if unasked := len(wanted.keys() - rows.keys() - failed):
        why = "outside -l, or not yours to read" if labels else "not yours to read"
        notes.append(f"Left out: {unasked} of its {counted(len(wanted), 'agent')} ({why}).")
    return Outcome(
        entry=entry,
        since=getattr(query, "since", ""),
        holders=holders,
        groups=groups,
        notes=notes,
        errors=answer.errors,
        warnings=answer.warnings,
    )


def _known(entry: Entry) -> list[str]:
    """Those of every version, since all groups must be searched for the same."""
    versions = (it for it in reversed(entry.versions) if not it.withdrawn)
    return [trouble for it in versions if it.promoted for trouble in it.promoted.troubles]


def _named(text: str) -> list[str]:
    if not (troubles := [it for it in (fault_named(text), words_named(text, text)) if it]):
        raise BadInput(
            f"cannot use {text[:80]!r} for --trouble: it is too short to be recognised",
            hint=f"give a whole error line of {CHARS_OF_A_FAULT} characters or more, "
            "or two or more telling words of a correction",
        )
    return troubles


def _promotions(entry: Entry) -> list[Promotion]:
    return [
        Promotion(by.agent, by.runtime, by.name, it.version, it.at)
        for it in entry.versions
        if (by := it.promoted) and not it.withdrawn
    ][-MAX_PROMOTIONS:]


def _holder(
    agent: str, wanted: str | None, row: CopyRow | None, entry: Entry, is_whole: bool
) -> Holder:
    if not row:
        return Holder(agent=agent, wanted=wanted, found=None, state="unknown")
    is_pending = row.state in ("none", "installed") and row.version != wanted
    has_uses = is_whole and entry.kind == "skill" and row.state in ("installed", "source")
    return Holder(
        agent=agent,
        wanted=wanted,
        found=row.version,
        state="pending" if is_pending else row.state,
        installed_at=row.installed_at,
        last_used=row.last_used,
        uses=sum(it.uses or 0 for it in row.tallies) if has_uses else None,
    )


def _groups(entry: Entry, rows: Sequence[CopyRow], team: Mapping[str, object]) -> list[Group]:
    names: dict[str | None, GroupName] = {entry.current: "current"}
    names |= {entry.canary.version: "canary"} if entry.canary else {}
    found: dict[tuple[GroupName, str | None], Group] = {
        (names[it], it): Group(group=names[it], version=it) for it in entry.live
    }
    found["without", None] = Group(group="without", version=None)
    for row in rows:
        tallies = {it.version: it for it in row.tallies}
        if row.state in ("installed", "source", "none"):
            uses = 0 if row.version and entry.kind == "skill" else None
            tallies.setdefault(row.version, Tally(version=row.version, repeats=None, uses=uses))
        for version, tally in tallies.items():
            lacking: GroupName = "without" if row.agent in team else "outside"
            name = names.get(version, "earlier") if version else lacking
            _add(found.setdefault((name, version), Group(group=name, version=version)), tally)
    return sorted(found.values(), key=lambda it: (_ORDER.index(it.group), it.version))


def _add(group: Group, tally: Tally) -> None:
    group.agents += 1
    group.sessions += tally.sessions
    if tally.repeats is not None and tally.sessions:
        group.repeats = (group.repeats or 0) + tally.repeats
    if tally.uses is not None:
        group.uses = (group.uses or 0) + tally.uses
    group.has_enough = group.repeats is not None and group.sessions >= QUIET_AFTER


def _notes(
    groups: Sequence[Group], rows: Sequence[CopyRow], failed: int, has_trouble: bool
) -> Iterator[str]:
    if not has_trouble:
        yield "No trouble is known for it, so repeats are not counted. Name one with --trouble."
    elif sum(it.has_enough for it in groups) < 2:
        yield (
            f"Too little data to compare: that takes two groups of {QUIET_AFTER} sessions. "
            "Wait, or reach further back with --since."
        )
    else:
        yield "These are observations, and show no cause: the groups may be doing different work."
    if left_out := sum(it.left_out for it in rows):
        yield (
            f"Left out: {counted(left_out, 'session')} with a copy that a person changed, with "
            "something else of its name, or from before its source had learned it."
        )
    if failed:
        yield f"Left out: {counted(failed, 'agent')} that gave no whole answer."
