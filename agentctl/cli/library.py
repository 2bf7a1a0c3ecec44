"""`library ...`: skills and memories for a team."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from agentctl.cli.commands import Printing
from agentctl.cli.library_outcome import promote, show
from agentctl.cli.library_output import CanarySize, EntryName, fields_of, print_change
from agentctl.cli.options import BAD_USAGE, Labels, parse_labels
from agentctl.cli.output import print_items
from agentctl.core.errors import BadInput

if TYPE_CHECKING:
    from agentctl.store.library.entries import Entry

app = typer.Typer()

Ref = Annotated[
    str | None, typer.Option("--ref", metavar="REF", help="A git branch, tag or commit.")
]
Inside = Annotated[
    str | None, typer.Option("--path", metavar="DIR", help="Where it is, within the source.")
]
Held = Annotated[
    str | None,
    typer.Option(metavar="VERSION", help="A version that is held: its hash, or the start."),
]
Vouched = Annotated[
    list[str] | None,
    typer.Option(
        metavar="FILE:LINE", help="What looks like a secret there is made up. Repeatable."
    ),
]


@app.callback()
def library() -> None:
    """Keep skills and memories for a team. `apply` puts a change in effect.

    $ sudo agentctl library add skills/release-notes -l team=billing
    $ sudo agentctl apply all -l team=billing
    """


@app.command(cls=Printing)
def add(
    ctx: typer.Context,
    source: Annotated[
        str, typer.Argument(metavar="FOLDER|GIT-URL", help="Or, for a memory, a .md file.")
    ],
    ref: Ref = None,
    path: Inside = None,
    label: Labels = None,
    canary: CanarySize = None,
    vouch: Vouched = None,
) -> None:
    """Add a skill or a memory, under the name in its front matter.

    With no label it is for every agent. Under sudo the source is read as you, not as root.

    $ sudo agentctl library add skills/release-notes -l team=billing
    $ sudo agentctl library add git@example.com:acme/skills.git --ref v2 --path review --canary 2
    """
    from agentctl.admin.library import commands, sources

    origin = sources.origin_of(source, ref, path)
    print_change(ctx, commands.add(origin, parse_labels(label), canary, vouch or ()))


@app.command("list", cls=Printing)
def list_entries(
    ctx: typer.Context,
    removed: Annotated[
        bool, typer.Option("--removed", help="Also those that were removed or withdrawn.")
    ] = False,
) -> None:
    """List the library's entries, as the control host records them.

    $ agentctl library list
    """
    from agentctl.admin.library import commands

    entries, errors, warnings = commands.listing(removed)
    items = [{**fields_of(entry), "team_size": size} for entry, size in entries]
    print_items(ctx, items, lambda: _table(entries), errors=errors, warnings=warnings)


@app.command(cls=Printing)
def update(
    ctx: typer.Context,
    name: EntryName,
    source: Annotated[
        str | None, typer.Option("--from", metavar="FOLDER|GIT-URL", help="A new origin.")
    ] = None,
    ref: Ref = None,
    path: Inside = None,
    to: Held = None,
    label: Labels = None,
    no_labels: Annotated[
        bool, typer.Option("--no-labels", help="Make it for every agent.")
    ] = False,
    canary: CanarySize = None,
    vouch: Vouched = None,
) -> None:
    """Fetch an entry's origin again, move its canary on, or change its labels.

    --canary N starts a canary, and a larger N widens it. An update without --canary finishes it,
    and `library rollback` aborts it. -l replaces the labels, and by itself fetches nothing.

    $ sudo agentctl library update release-notes --canary 2
    $ sudo agentctl library update release-notes
    $ sudo agentctl library update release-notes -l team=payments
    """
    from agentctl.admin.library import commands

    if label and no_labels:
        raise BadInput("-l and --no-labels contradict each other", hint="use one", code=BAD_USAGE)
    labels = parse_labels(label) if label or no_labels else None
    typed = commands.Source(source, ref, path)
    print_change(ctx, commands.update(name, typed, to, labels, canary, vouch or ()))


@app.command(cls=Printing)
def rollback(ctx: typer.Context, name: EntryName, to: Held = None) -> None:
    """Abort an entry's canary, or else go back one version. It also undoes `remove`.

    $ sudo agentctl library rollback release-notes
    $ sudo agentctl library rollback release-notes --to 3f9a1c07
    """
    from agentctl.admin.library import commands

    print_change(ctx, commands.rollback(name, to))


@app.command(cls=Printing)
def remove(ctx: typer.Context, name: EntryName) -> None:
    """Give an entry to nobody. `apply` then takes its copies out. Its versions are kept.

    $ sudo agentctl library remove release-notes
    """
    from agentctl.admin.library import commands

    print_change(ctx, commands.remove(name))


app.command(cls=Printing)(promote)
app.command(cls=Printing)(show)


def _table(rows: Sequence[tuple["Entry", int]]) -> Iterable[str]:
    from agentctl.cli.render.table import Column, Screen, table
    from agentctl.store.library.content import short

    entries = [entry for entry, _ in rows]
    versions = ["removed" if it.is_removed else it.current and short(it.current) for it in entries]
    canaries = [
        f"{short(it.canary.version)} on {len(it.canary.agents)}" if it.canary else None
        for it in entries
    ]
    labels = [",".join(map("=".join, it.labels.items())) or "all" for it in entries]
    origins = [it.origin.source + (f" {it.origin.ref}" if it.origin.ref else "") for it in entries]
    columns = [
        Column("name", [it.name for it in entries], least=20),
        Column("kind", [it.kind for it in entries], drop=2),
        Column("version", versions),
        Column("canary", canaries),
        Column("for", labels, least=16),
        Column("agents", [size for _, size in rows]),
        Column("origin", origins, least=20, drop=1),
    ]
    return table(columns, Screen.of_stdout())
