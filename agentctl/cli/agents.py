"""`agents ...`: the ledger."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from agentctl.cli.commands import Printing
from agentctl.cli.options import Labels, agent_argument, parse_labels
from agentctl.cli.output import format_of, print_items, print_value, tell_problems
from agentctl.cli.streams import escape, tell
from agentctl.core.errors import EXIT_PARTIAL
from agentctl.core.problems import Problem

if TYPE_CHECKING:
    from agentctl.store.ledger.entries import AgentEntry

app = typer.Typer()

Name = Annotated[str, agent_argument("A name in the ledger, or `self` for your own settings.")]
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
    extras = {"admin": admin or None, "labels": parse_labels(label) or None}
    _print_change(ctx, name, agents.add(name, fields | extras), True)


@app.command("set", cls=Printing)
def set_key(
    ctx: typer.Context,
    name: Name,
    key: Annotated[str, KEY],
    value: Annotated[str, typer.Argument(metavar="VALUE", help="Text; YAML or JSON for a job.")],
) -> None:
    """Set one key of an agent's entry.

    $ sudo agentctl agents set ada skill_model claude-haiku-4-5
    $ sudo agentctl agents set ada crons.triage '{schedule: "0 6 * * *", prompt: "Triage."}'
    $ agentctl agents set self adopt review
    """
    from agentctl.admin import agents

    _print_change(ctx, name, *agents.change(name, key, value), key=key)


@app.command(cls=Printing)
def unset(ctx: typer.Context, name: Name, key: Annotated[str, KEY]) -> None:
    """Give one key its default again.

    $ sudo agentctl agents unset ada crons.triage
    """
    from agentctl.admin import agents

    _print_change(ctx, name, *agents.change(name, key, None), key=key)


@app.command(cls=Printing)
def get(ctx: typer.Context, name: Name, key: Annotated[str | None, KEY] = None) -> None:
    """Show an agent's entry, and which model runs where and why; or one key's value.

    $ agentctl agents get ada
    $ agentctl agents get ada skill_model -o table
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
            **_settings(entry),
        }
        for name, entry in entries.items()
    ]
    print_items(ctx, items, lambda: _table(entries), errors=errors, warnings=warnings)


@app.command(cls=Printing)
def remove(ctx: typer.Context, name: Name) -> None:
    """Take an agent out of the ledger. Its user and home stay.

    Run `apply NAME --remove` first, to take its hook and jobs out of its home too. For an agent of
    another host, this logs in there and removes that host's copy of the entry.

    $ sudo agentctl agents remove ada
    """
    from agentctl.admin import agents

    errors = agents.remove(name)
    tell("note", "any hook and jobs in its home stay, until it runs `agentctl apply self --remove`")
    _finish(ctx, {"agent": name, "changed": True}, f"Removed {name} from the ledger.", errors)


def _settings(entry: "AgentEntry") -> dict[str, object]:
    return {key: value for key, value in entry.given().items() if key != "schema"}


def _print_change(
    ctx: typer.Context,
    name: str,
    entry: "AgentEntry",
    changed: bool,
    errors: Sequence[Problem] = (),
    key: str | None = None,
) -> None:
    from agentctl.admin.agents import waits_for_apply

    waits = changed and (key is None or waits_for_apply(entry, key))
    apply = "agentctl apply self" if name == "self" else f"sudo agentctl apply {name}"
    when = f"`{apply}` puts it in effect." if waits else "It is in effect, with no `apply`."
    said = f"Saved. {when}" if changed else "That is already so."
    fields = {"agent": name, "changed": changed, "needs_apply": waits, "settings": _settings(entry)}
    _finish(ctx, fields, said, errors)


def _finish(
    ctx: typer.Context, fields: Mapping[str, object], said: str, errors: Sequence[Problem]
) -> None:
    print_value({"schema": 1, **fields, "errors": errors}, format_of(ctx), lambda: [said])
    tell_problems("error", errors)
    ctx.exit(EXIT_PARTIAL if errors else 0)


def _lines(value: object) -> Iterable[str]:
    from agentctl.core.yaml_edit import dumped

    if isinstance(value, dict | list):
        return map(escape, dumped(value).split("\n")[:-1])
    text = str(value).lower() if isinstance(value, bool) else str(value)
    return [] if value is None else map(escape, text.split("\n"))


def _table(entries: Mapping[str, "AgentEntry"]) -> Iterable[str]:
    from agentctl.cli.render.table import Column, Screen, table

    rows = list(entries.values())
    labels = [",".join(f"{key}={value}" for key, value in row.labels.items()) for row in rows]
    columns = [
        Column("agent", list(entries), least=16),
        Column("runtime", [row.runtime for row in rows]),
        Column("user", [row.user for row in rows], drop=2),
        Column("host", [row.host for row in rows], least=12),
        Column("admin", ["yes" if row.admin else None for row in rows]),
        Column("review model", [row.skill_model for row in rows], least=18, drop=3),
        Column("jobs", [len(row.crons) or None for row in rows], drop=4),
        Column("labels", labels, least=20, drop=1),
    ]
    return table(columns, Screen.of_stdout())
