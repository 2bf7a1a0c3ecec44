"""`ws`: an agent's workspace."""

from typing import Annotated

import typer

from agentctl.cli.options import Agent, Limit, Since
from agentctl.cli.verb import NarrowedVerb, Verb, VerbGroup, run_verb
from agentctl.verbs.queries import DEFAULT_SEARCH_LIMIT

app = typer.Typer(cls=VerbGroup)


@app.callback()
def ws() -> None:
    """Look into an agent's workspace.

    For `self` with no ledger entry, that is the current directory.

    $ agentctl ws changes
    $ agentctl ws search currency
    """


@app.command(cls=NarrowedVerb)
def changes(ctx: typer.Context, agent: Agent, since: Since = None, limit: Limit = 0) -> None:
    """List the files that changed, by default in the last 24 hours.

    Changes come from git where there is a repository, else from modification times. --project keeps
    the files of that folder, and --runtime those that one of its sessions edited.

    $ agentctl ws changes --since 2w
    """
    run_verb(ctx, "ws.changes", agent, since=since, limit=limit)


@app.command(cls=NarrowedVerb)
def blame(
    ctx: typer.Context,
    agent: Agent,
    path: Annotated[
        str,
        typer.Argument(
            metavar="PATH",
            help="The file, which may be gone. Relative to here, or to the workspace.",
        ),
    ],
    since: Since = None,
    limit: Limit = DEFAULT_SEARCH_LIMIT,
) -> None:
    """List each edit of a file, the latest first, with the request behind it.

    Edits in the repository's other worktrees count too. Those made by a shell command are not seen.

    $ agentctl ws blame /home/ada/code/billing_api.v2/migrations/0043_backfill.sql
    """
    run_verb(ctx, "ws.blame", agent, path=path, since=since, limit=limit)


@app.command(cls=Verb)
def search(
    ctx: typer.Context,
    agent: Agent,
    query: Annotated[
        str,
        typer.Argument(metavar="QUERY", help="Plain text. If it starts with `-`, put `--` first."),
    ],
    regex: Annotated[
        bool, typer.Option("--regex", help="Take the query as a regular expression.")
    ] = False,
    case_sensitive: Annotated[
        bool, typer.Option("-s", "--case-sensitive", help="Mind letter case.")
    ] = False,
    glob: Annotated[
        list[str] | None,
        typer.Option(metavar="PATTERN", help="Only files that match this glob. Repeatable."),
    ] = None,
    limit: Limit = DEFAULT_SEARCH_LIMIT,
) -> None:
    """Search the workspace's files, in any letter case.

    It honours ignore files, and skips binary files and links that lead outside.

    $ agentctl ws search currency
    $ agentctl ws search --regex 'alter +table' --glob '*.sql'
    """
    run_verb(
        ctx,
        "ws.search",
        agent,
        query=query,
        regex=regex,
        case_sensitive=case_sensitive,
        glob=glob,
        limit=limit,
    )
