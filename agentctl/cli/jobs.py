"""`jobs`: the runs of scheduled jobs."""

from typing import Annotated

import typer

from agentctl.cli.options import AGENT, Limit, Since
from agentctl.cli.verb import Verb, run_verb
from agentctl.verbs.queries import DEFAULT_SEARCH_LIMIT

app = typer.Typer()


@app.command(cls=Verb)
def jobs(
    ctx: typer.Context,
    agent: Annotated[str | None, AGENT] = None,
    failed: Annotated[
        bool, typer.Option("--failed", help="Only runs that failed, were stopped or were skipped.")
    ] = False,
    job: Annotated[str | None, typer.Option(metavar="NAME", help="Only this job's runs.")] = None,
    since: Since = None,
    limit: Limit = DEFAULT_SEARCH_LIMIT,
) -> None:
    """List the runs of scheduled jobs, newest first, each with its error and its session.

    With no agent, it asks every agent that you may read. A job that did not start at all is
    `overdue` in `status`.

    $ agentctl jobs
    $ agentctl jobs all --failed --since 24h
    """
    run_verb(ctx, "jobs", agent, failed=failed, job=job, since=since, limit=limit)
