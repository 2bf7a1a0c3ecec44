"""The places that agents have left, and where their hooks and jobs may still run."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec
from msgspec import Struct, field

from agentctl.core.errors import AgentctlError
from agentctl.core.problems import Problem
from agentctl.core.times import now
from agentctl.core.writes import replace_file, storing
from agentctl.store.journal import SCHEMA
from agentctl.store.ledger.history import read_json
from agentctl.store.ledger.roster import Member, Roster, check_trusted
from agentctl.store.places import leftovers_path

NOT_CLEANED = "not_cleaned"

# The host, or None for this one, and the user.
Place = tuple[str | None, str | None]


class Leftover(Struct, frozen=True, kw_only=True):
    agent: str
    host: str | None
    # None if the entry was too broken to say.
    user: str | None
    runtime: str | None = None
    runtime_home: str | None = None
    labels: dict[str, str] = field(default_factory=dict)
    since: str = field(default_factory=now)
    # Whether another host may still have its copy of the entry.
    has_copy: bool = False

    @property
    def place(self) -> Place:
        return self.host, self.user

    @property
    def key(self) -> tuple[str, Place]:
        return self.agent, self.place

    @property
    def where(self) -> str:
        host = f"host {self.host!r}" if self.host else "this host"
        return f"the home of {self.user!r} on {host}" if self.user else host


class Due(NamedTuple):
    leftover: Leftover
    # The home and the copy of the entry; the home alone; the copy alone.
    goal: Literal["retire", "remove", "forget"]

    @property
    def said(self) -> str:
        if self.goal == "forget":
            return f"host {self.leftover.host!r} may still have its copy of the entry"
        return f"its hooks and jobs may still run in {self.leftover.where}"

    @property
    def reminder(self) -> Problem:
        name = self.leftover.agent
        return Problem(name, NOT_CLEANED, self.said, f"`sudo agentctl apply {name}` cleans it up")


class _File(Struct, kw_only=True):
    schema: int = SCHEMA
    leftovers: list[Leftover]


def read_leftovers(folder: Path) -> list[Leftover]:
    path = leftovers_path(folder)
    found = read_json(path, _File) if check_trusted(path) else None
    return found.leftovers if found else []


def write_leftovers(folder: Path, leftovers: Iterable[Leftover]) -> None:
    """Hold the ledger's lock. Of two for one agent and place, the later is kept."""
    path, kept = leftovers_path(folder), list({it.key: it for it in leftovers}.values())
    if kept:
        replace_file(path, msgspec.json.encode(_File(leftovers=kept)) + b"\n", mode=0o644)
    else:
        with storing(path):
            path.unlink(missing_ok=True)


def place_of(member: Member, roster: Roster) -> Place:
    return None if roster.is_local(member) else member.host, member.login


def due(
    leftovers: Iterable[Leftover],
    roster: Roster,
    planned: Mapping[str, Member | None] | None = None,
) -> list[Due]:
    """What there is to do, once the `planned` entries are written.

    A home that an agent has is left to that agent's own apply. Until then its record waits, in
    case that agent leaves again.
    """
    planned = planned or {}
    members = [it for it in {**roster.members, **planned}.values() if it]
    unsure = [it for it in roster.guesses() if it.name not in planned]
    taken = {place_of(member, roster) for member in (*members, *unsure)}
    hosts = {member.name: place_of(member, roster)[0] for member in members}
    found = []
    for each in {it.key: it for it in leftovers}.values():
        if each.agent in roster.broken and each.agent not in planned:
            continue
        stays = each.agent in hosts and hosts[each.agent] == each.host
        if each.user and each.place not in taken:
            found.append(Due(each, "remove" if stays else "retire"))
        elif each.has_copy and not stays:
            found.append(Due(each, "forget"))
    return found


def chosen(dues: Sequence[Due], roster: Roster, labels: Mapping[str, str]) -> list[Due]:
    """An agent that is gone goes by the labels that it had."""
    return [
        each
        for each in dues
        if labels.items() <= roster.members.get(each.leftover.agent, each.leftover).labels.items()
    ]


def reminders(roster: Roster, agent: str, labels: Mapping[str, str]) -> list[Problem]:
    """For a command that only reads. Each has a hint."""
    try:
        dues = chosen(due(read_leftovers(roster.folder), roster), roster, labels)
    except AgentctlError as error:
        return [Problem("self", error.code, error.message, error.hint)]
    return [each.reminder for each in dues if agent in ("all", each.leftover.agent)]
