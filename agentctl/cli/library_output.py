"""What the `library` commands share: their options, and how a change is told."""

import shlex
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from agentctl.cli.output import format_of, print_value, tell_problems
from agentctl.cli.streams import escape
from agentctl.core.figures import counted

if TYPE_CHECKING:
    from agentctl.admin.library.changes import Changed
    from agentctl.store.library.entries import Entry

_MOST_NAMED = 10

EntryName = Annotated[
    str,
    typer.Argument(
        metavar="NAME", callback=lambda name: name.lower(), help="An entry of the library."
    ),
]
CanarySize = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="Give it to only N of its agents for now.")
]


def fields_of(entry: "Entry") -> dict[str, object]:
    return {
        "name": entry.name,
        "kind": entry.kind,
        "labels": entry.labels,
        "version": entry.current,
        "canary": entry.canary,
        "origin": entry.origin,
        "versions": len(entry.versions),
    }


def print_change(ctx: typer.Context, changed: "Changed") -> None:
    document = {
        "schema": 1,
        **fields_of(changed.after),
        "changed": changed.is_changed,
        "agents": changed.team,
        "affected": changed.affected,
        "next": _apply_command(changed),
        "warnings": changed.warnings,
        "errors": [],
    }
    print_value(document, format_of(ctx), lambda: map(escape, _lines(changed)))
    tell_problems("warning", changed.warnings)


def _apply_command(changed: "Changed") -> str | None:
    if not changed.affected:
        return None
    # Those that it leaves need an apply too.
    labels = changed.after.labels.items() & (changed.before or changed.after).labels.items()
    selector = [word for key, value in sorted(labels) for word in ("-l", f"{key}={value}")]
    return shlex.join(["sudo", "agentctl", "apply", "all", *selector])


def _lines(changed: "Changed") -> Iterator[str]:
    from agentctl.store.library.content import short

    entry, canary = changed.after, changed.after.canary
    name, team = entry.name, counted(len(changed.team), "agent")
    said = "Saved." if changed.is_changed else "That is already so."
    if canary:
        more = len(canary.agents) - _MOST_NAMED
        who = ", ".join(canary.agents[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")
        rest = f"stay on {short(entry.current)}" if entry.current else "do not get it yet"
        yield f"{said} {name} {short(canary.version)} is a canary, for {who or 'nobody'}."
        yield f"It has {team}. The others {rest}."
    elif entry.current:
        yield f"{said} The {entry.kind} {name} is at {short(entry.current)}, for {team}."
    else:
        undo = f"sudo agentctl library rollback {name}"
        undo += "" if entry.previous() else f" --to {short(entry.latest.version)}"
        yield f"{said} No agent is to have {name}. `{undo}` brings it back."
    if command := _apply_command(changed):
        yield f"`{command}` puts it in effect, in {counted(len(changed.affected), 'home')}."
    if canary:
        # With --to, since the origin may have moved on, or be out of reach.
        update = f"sudo agentctl library update {name} --to {short(canary.version)}"
        yield f"  compare: agentctl library show {name}"
        yield f"  widen:   {update} --canary {canary.size * 2}"
        yield f"  finish:  {update}"
        yield f"  abort:   sudo agentctl library rollback {name}"
