"""`candidates`: ideas for skills and memories."""

from typing import Annotated

import typer

from agentctl.cli.options import AGENT, Limit, Since, choice
from agentctl.cli.verb import Verb, run_verb
from agentctl.verbs.queries import CandidateKind, CandidateStatus

app = typer.Typer()


@app.command(cls=Verb)
def candidates(
    ctx: typer.Context,
    agent: Annotated[str | None, AGENT] = None,
    kind: Annotated[CandidateKind | None, choice(help="Only ideas of this kind.")] = None,
    status: Annotated[CandidateStatus | None, choice(help="Only ideas with this status.")] = None,
    since: Since = None,
    limit: Limit = 0,
) -> None:
    """List ideas for skills and memories, with their evidence.

    With no agent, it asks every agent that you may read.

    $ agentctl candidates
    $ agentctl candidates self --kind skill --status pending
    """
    run_verb(ctx, "candidates", agent, kind=kind, status=status, since=since, limit=limit)
