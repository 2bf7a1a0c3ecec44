"""`mem`: an agent's memory and instruction files."""

from typing import Annotated

import typer

from agentctl.cli.options import Agent, Limit, Since
from agentctl.cli.verb import Verb, run_verb

app = typer.Typer()


@app.command(cls=Verb)
def mem(
    ctx: typer.Context,
    agent: Agent,
    type: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Only this type: user, feedback, project, reference, instructions, index, "
            "or any that a file names.",
        ),
    ] = None,
    grep: Annotated[
        str | None,
        typer.Option(metavar="PATTERN", help="Only those that match this regular expression."),
    ] = None,
    since: Since = None,
    limit: Limit = 0,
) -> None:
    """List what an agent remembers: its memory and instruction files.

    The JSON has each file's whole body.

    $ agentctl mem self
    $ agentctl mem self --type feedback --grep migration -o json
    """
    run_verb(ctx, "mem", agent, type=type, grep=grep, since=since, limit=limit)
