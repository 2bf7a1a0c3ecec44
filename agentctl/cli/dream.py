"""`dream ...`: the nightly run, and its diary."""

from typing import Annotated

import typer

from agentctl.cli.options import AGENT, Limit, Since
from agentctl.cli.verb import Verb, run_verb

app = typer.Typer()


@app.callback()
def dream() -> None:
    """Turn candidates into skills and memory, and age out unused skills.

    $ agentctl dream log self
    """


@app.command(cls=Verb)
def log(
    ctx: typer.Context,
    agent: Annotated[str | None, AGENT] = None,
    since: Since = None,
    limit: Limit = 0,
) -> None:
    """Show the diary: what each run did, spent and met, the latest first.

    With no agent, it asks every agent that you may read.

    $ agentctl dream log self --since 7d
    """
    run_verb(ctx, "dream.log", agent, since=since, limit=limit)
