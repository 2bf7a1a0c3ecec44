"""`skills`: an agent's skills."""

from typing import Annotated

import typer

from agentctl.cli.options import Agent, Limit, Since, choice
from agentctl.cli.verb import Verb, run_verb
from agentctl.verbs.queries import SkillState

app = typer.Typer()


@app.command(cls=Verb)
def skills(
    ctx: typer.Context,
    agent: Agent,
    state: Annotated[SkillState | None, choice(help="Only learned skills in this state.")] = None,
    usage: Annotated[
        bool, typer.Option("--usage", help="Add how often each was used, and when last.")
    ] = False,
    since: Since = None,
    limit: Limit = 0,
) -> None:
    """List an agent's skills, as its runtime would find them.

    $ agentctl skills self
    $ agentctl skills self --usage
    """
    run_verb(ctx, "skills", agent, state=state, usage=usage, since=since, limit=limit)
