"""`recall`: ranked search for plain words."""

import math
from typing import Annotated

import typer

from agentctl.cli.options import Agent, Limit, OfSession, Roles, Since
from agentctl.cli.output import progress_bar
from agentctl.cli.verb import NarrowedVerb, ask_verb, finish_verb
from agentctl.verbs.queries import DEFAULT_RECALL_LIMIT

app = typer.Typer()


@app.command(cls=NarrowedVerb)
def recall(
    ctx: typer.Context,
    agent: Agent,
    query: Annotated[
        list[str],
        typer.Argument(
            metavar="WORDS", help="Plain words. If one starts with `-`, put `--` first."
        ),
    ],
    role: Roles = None,
    session: OfSession = None,
    since: Since = None,
    full: Annotated[
        bool, typer.Option("--full", help="Each message's whole text, not a snippet.")
    ] = False,
    limit: Limit = DEFAULT_RECALL_LIMIT,
) -> None:
    """Find what was said about something, the best first.

    It searches an index, which outlives the transcripts. Your own is brought up to date first,
    however long that takes, unless you give --timeout. Another agent's is as of its last night.

    $ agentctl recall why did the migration fail
    $ agentctl recall currency column --role user --full
    """
    from agentctl.fleet.own_recall import Patience

    options = {"query": " ".join(query), "role": role, "session": session, "since": since}
    source = ctx.get_parameter_source("timeout")
    seconds = math.inf if source and source.name == "DEFAULT" else None
    with progress_bar() as progress:
        patience = Patience(progress, seconds)
        result = ask_verb(ctx, "recall", agent, {**options, "full": full, "limit": limit}, patience)
    finish_verb(ctx, result)
