"""Options and arguments that several commands share."""

from typing import Annotated, Any, Literal, get_args

import typer

from agentctl.cli.streams import write_lines
from agentctl.cli.typer_private import Context, TyperChoice
from agentctl.core.errors import BadInput, Unreadable
from agentctl.core.events import Role

BAD_USAGE = "bad_usage"

Format = Literal["json", "jsonl", "table", "compact"]
# Only `sessions show` takes it.
MARKDOWN = "markdown"


def setting(ctx: Context | None, name: str) -> Any:
    """The value of a parameter of this command, else of the nearest group around it."""
    while ctx:
        if (value := ctx.params.get(name)) not in (None, False):
            return value
        ctx = ctx.parent
    return None


def choice(*names: str, help: str) -> Any:
    """An option whose values, in any letter case, are those of its `Literal` type."""
    return typer.Option(*names, case_sensitive=False, help=help)


def parse_labels(words: list[str] | None) -> dict[str, str]:
    labels: dict[str, str] = {}
    for word in words or ():
        key, equals, value = (part.strip() for part in word.partition("="))
        if not (key and equals):
            raise BadInput(
                f"cannot use {word!r} for --label: it is not key=value",
                hint="write it as in `-l team=billing`",
            )
        if labels.setdefault(key, value) != value:
            raise BadInput(
                f"cannot use two values for the label {key!r}: an agent must match every --label",
                hint="run the command once for each value",
            )
    return labels


def ledger_names() -> list[str] | None:
    """None if the ledger cannot be listed."""
    from agentctl.store.ledger.roster import names_in
    from agentctl.store.places import config_dir

    try:
        return names_in(config_dir() / "agents")
    except Unreadable:
        return None


def _agent_names(ctx: typer.Context) -> list[str]:
    """In a group, a subcommand may stand in the agent's place."""
    return ["self", "all", *(ledger_names() or ()), *getattr(ctx.command, "members", ())]


def _runtime_names() -> list[str]:
    from agentctl.runtimes import RUNTIMES

    return list(RUNTIMES)


def _show_version(ctx: typer.Context, asked: bool) -> None:
    if asked and not ctx.resilient_parsing:
        from importlib.metadata import version

        write_lines([f"{ctx.info_name} {version('agentctl')}"])
        ctx.exit()


def agent_argument(help: str) -> Any:
    return typer.Argument(metavar="AGENT", autocompletion=_agent_names, help=help)


AGENT = agent_argument("`self`, a name in the ledger, or `all`.")
Agent = Annotated[str, AGENT]
OneAgent = Annotated[str, agent_argument("`self`, or as root an agent of any host.")]
Output = Annotated[
    Format | None,
    choice(
        "-o",
        "--output",
        help="By default, a table on a terminal and JSON anywhere else. `compact` fits a verb's "
        "answer in a model's context.",
    ),
]
Labels = Annotated[
    list[str] | None,
    typer.Option(
        "-l", "--label", metavar="KEY=VALUE", help="Only agents with this label. Repeatable."
    ),
]
Since = Annotated[
    str | None,
    typer.Option(
        metavar="WHEN",
        help="Only from this time on: 90m, 24h, 30d, 1 month, last monday, a date or a timestamp.",
    ),
]
Until = Annotated[
    str | None,
    typer.Option(
        metavar="WHEN", help="Only up to this time, written as for --since. A day counts in full."
    ),
]
OfProject = Annotated[
    str | None,
    typer.Option(
        metavar="PATH",
        help="Only sessions that began in this folder, under it or in one of its worktrees.",
    ),
]
OfRuntime = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", autocompletion=_runtime_names, help="Only this runtime, such as claude."
    ),
]
Roles = Annotated[
    list[str] | None,
    typer.Option(
        click_type=TyperChoice(get_args(Role), case_sensitive=False),
        help="Only events of this role. Repeatable.",
    ),
]
OfSession = Annotated[
    str | None, typer.Option(metavar="ID", help="Only this session: its id, or the start.")
]
Limit = Annotated[int, typer.Option(min=0, metavar="N", help="At most N items; 0 is no limit.")]
Sample = Annotated[bool, typer.Option("--sample", help="Read the bundled sample home.")]
Version = Annotated[
    bool,
    typer.Option("--version", is_eager=True, callback=_show_version, help="Show the version."),
]
