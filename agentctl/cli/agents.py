"""`agents ...`: the ledger."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import TYPE_CHECKING, Annotated

import typer

from agentctl.cli.commands import Printing
from agentctl.cli.options import Labels, Limit, Since, agent_argument, parse_labels
from agentctl.cli.output import format_of, print_items, print_value, tell_problems
from agentctl.cli.streams import escape, tell
from agentctl.core.errors import EXIT_PARTIAL
from agentctl.core.problems import Problems

if TYPE_CHECKING:
    from agentctl.admin.agents import Edited
    from agentctl.store.ledger.entries import AgentEntry

app = typer.Typer()

Name = Annotated[str, agent_argument("A name in the ledger, or `self` for your own settings.")]
Names = Annotated[str, agent_argument("A name in the ledger, `all`, or `self`.")]
Runtime = Annotated[str | None, typer.Option(metavar="NAME", help="Only agents of this runtime.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Say which would change; write nothing.")]
KEY = typer.Argument(metavar="KEY", help="Such as `skill_model`, `labels.team` or `crons.JOB`.")


@app.callback()
def agents() -> None:
    """Declare agents, and change their settings. `apply` puts a change in effect.

    $ sudo agentctl agents add ada --runtime claude
    $ agentctl agents get ada
    """


@app.command(cls=Printing)
def add(
    ctx: typer.Context,
    name: Annotated[str, typer.Argument(metavar="NAME", help="Unique in the fleet.")],
    runtime: Annotated[str, typer.Option(metavar="NAME", help="Such as `claude` or `pi`.")],
    user: Annotated[str | None, typer.Option(metavar="LOGIN", help="By default, NAME.")] = None,
    host: Annotated[str | None, typer.Option(metavar="NAME", help="By default, this one.")] = None,
    admin: Annotated[bool, typer.Option("--admin", help="Let it read every agent.")] = False,
    reads: Annotated[
        str | None, typer.Option(metavar="KEY=VALUE", help="Let it read the agents so labelled.")
    ] = None,
    workspace: Annotated[str | None, typer.Option(metavar="PATH", help="Where it works.")] = None,
    label: Annotated[
        list[str] | None, typer.Option("-l", "--label", metavar="KEY=VALUE", help="Repeatable.")
    ] = None,
) -> None:
    """Add an agent to the ledger. Its Unix user is yours to create.

    $ sudo agentctl agents add ada --runtime claude --workspace /srv/billing -l team=billing
    """
    from agentctl.admin import agents

    fields = {"runtime": runtime, "user": user, "host": host, "workspace": workspace}
    extras = {"admin": admin or None, "labels": parse_labels(label) or None, "reads": reads}
    _print_change(ctx, name, agents.add(name, fields | extras))


@app.command("set", cls=Printing)
def set_key(
    ctx: typer.Context,
    name: Names,
    key: Annotated[str, KEY],
    value: Annotated[str, typer.Argument(metavar="VALUE", help="Text; YAML or JSON for a job.")],
    add: Annotated[
        bool, typer.Option("--add", help="Add to a list of permission rules, and keep the rest.")
    ] = False,
    label: Labels = None,
    runtime: Runtime = None,
    dry_run: DryRun = False,
) -> None:
    """Set one key of an agent's entry. For `all`, every entry is changed, or none.

    $ sudo agentctl agents set ada skill_model claude-haiku-4-5
    $ sudo agentctl agents set ada crons.triage '{schedule: "0 6 * * *", prompt: "Triage."}'
    $ sudo agentctl agents set all -l team=billing adopt review
    $ sudo agentctl agents set ada permissions.allow --add 'Bash(npm test)'
    $ agentctl agents set self adopt review
    """
    from agentctl.admin import agents

    selector = agents.Selector(parse_labels(label), runtime)
    _print_change(ctx, name, agents.change(name, key, value, selector, dry_run, add), key)


@app.command(cls=Printing)
def unset(
    ctx: typer.Context,
    name: Names,
    key: Annotated[str, KEY],
    label: Labels = None,
    runtime: Runtime = None,
    dry_run: DryRun = False,
) -> None:
    """Give one key its default again. For `all`, every entry is changed, or none.

    $ sudo agentctl agents unset ada crons.triage
    $ sudo agentctl agents unset all --runtime pi skill_model
    $ agentctl agents unset self adopt
    """
    from agentctl.admin import agents

    selector = agents.Selector(parse_labels(label), runtime)
    _print_change(ctx, name, agents.change(name, key, None, selector, dry_run), key)


@app.command(cls=Printing)
def get(ctx: typer.Context, name: Name, key: Annotated[str | None, KEY] = None) -> None:
    """Show an agent's entry, and which model runs where and why; or one key's value.

    $ agentctl agents get ada
    $ agentctl agents get ada skill_model -o table
    $ agentctl agents get self
    """
    from agentctl.admin import agents
    from agentctl.store.ledger.keys import value_at

    entry = agents.entry_of(name)
    settings = _settings(entry)
    if key:
        value = value_at(entry.given(), key)
        document = {"schema": 1, "agent": name, "key": key, "value": value}
        print_value(document, format_of(ctx), lambda: _lines(value))
        return
    models = agents.model_uses(name, entry)

    def for_people() -> Iterator[str]:
        from agentctl.cli.render.table import Column, Screen, table

        yield from [*_lines(settings), ""] if settings else []
        columns = [
            Column("runtime", [] if entry.runtime else [use.runtime for use in models]),
            Column("where", [use.where for use in models], least=12),
            Column("model", [use.model or "-" for use in models], least=24),
            Column("why", [use.why for use in models], least=20),
        ]
        yield from table(columns, Screen.of_stdout())

    document = {"schema": 1, "agent": name, "settings": settings, "models": models}
    print_value(document, format_of(ctx), for_people)


@app.command("list", cls=Printing)
def list_agents(ctx: typer.Context, label: Labels = None) -> None:
    """List the ledger's agents.

    $ agentctl agents list -l team=billing
    """
    from agentctl.admin import agents

    entries, errors, warnings = agents.listing(parse_labels(label))
    items = [
        {
            "agent": name,
            "user": None if name == "self" else name,
            **{key: getattr(entry, key) for key in ("runtime", "host", "admin", "labels")},
            "reads": entry.reads or None,
            **_settings(entry),
        }
        for name, entry in entries.items()
    ]
    print_items(ctx, items, lambda: _table(entries), errors=errors, warnings=warnings)


@app.command(cls=Printing)
def remove(ctx: typer.Context, name: Name) -> None:
    """Take an agent out of the ledger. Its user and home stay.

    `apply NAME` then takes its hooks and jobs out of its home. For an agent of another host, this
    logs in there and removes that host's copy of the entry.

    $ sudo agentctl agents remove ada
    """
    from agentctl.admin import agents

    edited = agents.remove(name)
    if "self" in edited.changed:
        tell("note", "any hook and jobs stay, until you run `agentctl apply self --remove`")
    fields = {"agent": name, "changed": True, "needs_apply": bool(edited.left)}
    _finish(ctx, fields, f"Removed {name} from the ledger.", edited)


@app.command(cls=Printing)
def history(
    ctx: typer.Context,
    name: Annotated[str | None, agent_argument("Only this agent or host, or `self`.")] = None,
    since: Since = None,
    limit: Limit = 100,
) -> None:
    """Show who changed what in the ledger, and when, the latest first.

    It is for root and operators. `self` is for anyone.

    $ sudo agentctl agents history --since 7d
    $ sudo agentctl agents history ada
    """
    from agentctl.admin.history import items
    from agentctl.cli.render.ledger import history_lines
    from agentctl.core.times import parse_since

    problems = Problems("self")
    every = items(name, since and parse_since(since), problems)
    found = list(islice(every, limit + 1 if limit else None))
    shown = found[: limit or None]
    if (is_cut := len(found) > len(shown)) and format_of(ctx) == "table":
        tell("note", f"cut at the limit of {limit}; use `--limit 0` to see all")
    print_items(
        ctx,
        shown,
        lambda: history_lines(shown),
        truncated=is_cut,
        errors=problems.errors,
        warnings=problems.warnings,
    )


@app.command(cls=Printing)
def rollback(
    ctx: typer.Context,
    name: Names,
    to: Annotated[
        int | None,
        typer.Option(min=0, metavar="CHANGE", help="Go back to just after this change."),
    ] = None,
    dry_run: DryRun = False,
) -> None:
    """Undo an agent's latest change, be it an add or a removal. Each run goes one further back.

    `all` undoes the ledger's latest change for every agent that was in it.

    $ sudo agentctl agents rollback ada
    $ sudo agentctl agents rollback all
    $ sudo agentctl agents rollback ada --to 12
    """
    from agentctl.admin.history import roll_back

    edited, undone = roll_back(name, to, dry_run)
    _print_change(ctx, name, edited, undone=undone)


def _settings(entry: "AgentEntry") -> dict[str, object]:
    return {key: value for key, value in entry.given().items() if key != "schema"}


def _print_change(
    ctx: typer.Context, name: str, edited: "Edited", key: str | None = None, **more: int | None
) -> None:
    from agentctl.admin.agents import waits_for_apply
    from agentctl.cli.render.ledger import apply_command, saved

    kept = [entry for each in edited.changed if (entry := edited.entries[each])]
    waits = bool(edited.left or (waits_for_apply(kept, key) if key else kept or name == "self"))
    # A change of labels may take an agent out of the selection.
    labels = parse_labels(ctx.params.get("label"))
    labels = labels if all(labels.items() <= entry.labels.items() for entry in kept) else {}
    apply = apply_command(name, labels) if waits and edited.changed else None
    dry_run = bool(ctx.params.get("dry_run"))
    fields: dict[str, object] = {"agent": name, "changed": bool(edited.changed), **more}
    fields |= {"needs_apply": bool(apply), "apply": apply, "agents": edited.changed}
    fields["dry_run"] = dry_run
    if name != "all":
        entry = next(iter(edited.entries.values()), None)
        fields["settings"] = entry and _settings(entry)
    _finish(ctx, fields, saved(name, edited, apply, dry_run, more.get("undone")), edited)


def _finish(ctx: typer.Context, fields: Mapping[str, object], said: str, edited: "Edited") -> None:
    warnings = [each.reminder for each in edited.left]
    document = {"schema": 1, **fields, "warnings": warnings, "errors": edited.errors}
    print_value(document, format_of(ctx), lambda: [escape(said)])
    tell_problems("note", warnings)
    tell_problems("error", edited.errors)
    ctx.exit(EXIT_PARTIAL if edited.errors else 0)


def _lines(value: object) -> Iterable[str]:
    from agentctl.core.yaml_edit import dumped

    if isinstance(value, dict | list):
        return map(escape, dumped(value).split("\n")[:-1])
    text = str(value).lower() if isinstance(value, bool) else str(value)
    return [] if value is None else map(escape, text.split("\n"))


def _pairs(labels: Mapping[str, str]) -> str:
    return ",".join(f"{key}={value}" for key, value in labels.items())


def _table(entries: Mapping[str, "AgentEntry"]) -> Iterable[str]:
    from agentctl.cli.render.table import Column, Screen, table

    rows = list(entries.values())
    columns = [
        Column("agent", list(entries), least=16),
        Column("runtime", [row.runtime for row in rows]),
        Column("user", [row.user for row in rows], drop=2),
        Column("host", [row.host for row in rows], least=12),
        Column("admin", ["yes" if row.admin else None for row in rows]),
        Column("review model", [row.skill_model for row in rows], least=18, drop=3),
        Column("jobs", [len(row.crons) or None for row in rows], drop=4),
        Column("reads", [_pairs(row.reads or {}) for row in rows], least=14, drop=1),
        Column("labels", [_pairs(row.labels) for row in rows], least=20, drop=1),
    ]
    return table(columns, Screen.of_stdout())
