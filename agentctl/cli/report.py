"""`report`: the page."""

from pathlib import Path
from typing import Annotated

import typer

from agentctl.cli.options import AGENT, Limit, Since
from agentctl.cli.output import exit_status, format_of, tell_problems
from agentctl.cli.streams import escape, tell, write_lines
from agentctl.cli.verb import Verb, ask_verb, finish_verb

app = typer.Typer()


@app.command(cls=Verb)
def report(
    ctx: typer.Context,
    agent: Annotated[str | None, AGENT] = None,
    file: Annotated[
        Path, typer.Option("-f", "--file", metavar="PATH", help="Where to write the page.")
    ] = Path("agentctl-report.html"),
    since: Since = None,
    limit: Limit = 0,
) -> None:
    """Write one HTML page: spend, jobs, lessons, each skill's life, refusals and errors.

    With no agent, it asks every agent that you may read. It covers 120 days, unless `--since` is
    given. Only you can read the file. Off a terminal, the page's data is printed too.

    $ agentctl report
    $ agentctl report all --since 30d --file month.html
    """
    from agentctl.report import write_report

    answer = ask_verb(ctx, "report", agent, {"since": since, "limit": limit})
    write_report(file, answer)
    if format_of(ctx) != "table":
        if format_of(ctx) != "jsonl":
            tell("note", f"wrote {file}")
        finish_verb(ctx, answer)
    write_lines([escape(f"Wrote {file.absolute().as_uri()}")])
    tell_problems("error", answer.errors)
    ctx.exit(exit_status(answer))
