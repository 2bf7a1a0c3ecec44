"""What `library show` shows a person."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from agentctl.cli.render.table import Cell, Column, Screen, table
from agentctl.cli.render.text import local_time, wrap
from agentctl.cli.streams import BOLD, DIM, RED, YELLOW, escape
from agentctl.store.library.content import short
from agentctl.store.library.entries import Entry, Origin, Version

if TYPE_CHECKING:
    from agentctl.admin.library.outcome import Group, Holder, Outcome

_STYLES = {"installed": "", "source": "", "none": DIM, "unknown": RED}


def outcome_page(found: "Outcome") -> Iterator[str]:
    screen, entry = Screen.of_stdout(), found.entry
    whom = ",".join(map("=".join, entry.labels.items())) or "every agent"
    whom = "nobody" if entry.is_removed else whom
    where = f", in {entry.latest.project}" if entry.latest.project else ""
    yield screen.paint(entry.name, BOLD) + escape(f": a {entry.kind} for {whom}{where}")
    yield from ["", *table(_versions(entry), screen)]
    yield from ["", *table(_holders(found.holders), screen)] if found.holders else []
    yield from ["", screen.paint(f"Sessions since {local_time(found.since)}", BOLD)]
    yield from [*table(_groups(found.groups), screen), ""]
    yield from (line for note in found.notes for line in wrap(note, screen.width))


def _versions(entry: Entry) -> list[Column]:
    def standing(it: Version) -> Cell | None:
        if it.withdrawn:
            return Cell("withdrawn", RED)
        is_live = it.version in entry.live
        return Cell("current" if it.version == entry.current else "canary") if is_live else None

    versions = entry.versions[::-1]
    return [
        Column("version", [short(it.version) for it in versions]),
        Column("is", [standing(it) for it in versions]),
        Column("added", [local_time(it.at) for it in versions], drop=2),
        Column("by", [it.person for it in versions], drop=1),
        Column("origin", [_origin(it.origin) for it in versions], least=20, keep_end=True),
    ]


def _origin(origin: Origin) -> str:
    commit = origin.commit and short(origin.commit)
    return " ".join(filter(None, (origin.type, origin.source, origin.path, origin.ref, commit)))


def _holders(holders: Sequence["Holder"]) -> list[Column]:
    found = ["?" if it.state == "unknown" else short(it.found or "-") for it in holders]
    return [
        Column("agent", [it.agent for it in holders], least=12),
        Column("wanted", [short(it.wanted or "-") for it in holders]),
        Column("found", found),
        Column("state", [Cell(it.state, _STYLES.get(it.state, YELLOW)) for it in holders]),
        Column("since", [_time(it.installed_at) for it in holders], drop=2),
        Column("uses", [it.uses for it in holders]),
        Column("last used", [_time(it.last_used) for it in holders], drop=1),
    ]


def _time(at: str | None) -> str | None:
    return at and local_time(at)


def _groups(groups: Sequence["Group"]) -> list[Column]:
    def rate(it: "Group") -> Cell | None:
        if it.repeats is None:
            return None
        return Cell(f"{it.repeats / it.sessions:.0%}") if it.has_enough else Cell("too few", DIM)

    return [
        Column("group", [it.group for it in groups]),
        Column("version", [it.version and short(it.version) for it in groups], drop=1),
        Column("agents", [it.agents for it in groups]),
        Column("sessions", [it.sessions for it in groups]),
        Column("uses", [it.uses for it in groups]),
        Column("repeats", [it.repeats for it in groups]),
        Column("rate", [rate(it) for it in groups]),
    ]
