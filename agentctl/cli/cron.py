"""`cron run`: what a job's line in the crontab calls."""

from pathlib import Path
from typing import Annotated

import typer

from agentctl.apply.job import run_job
from agentctl.cli.commands import Printing
from agentctl.cli.output import format_of, print_value, tell_problems
from agentctl.cli.streams import escape
from agentctl.core.problems import Problems

app = typer.Typer()


@app.callback()
def cron() -> None:
    """Run the scheduled jobs that `apply` has put in effect.

    $ agentctl cron run triage
    """


@app.command(cls=Printing)
def run(
    ctx: typer.Context,
    job: Annotated[str, typer.Argument(metavar="JOB", help="The name of one of your `crons`.")],
) -> None:
    """Run one of your own jobs now, in lane `cron`, and print its reply.

    When the runtime fails, this exits with the runtime's status.

    $ agentctl cron run triage
    $ sudo -iu ada agentctl cron run triage
    """
    done = run_job(Path.home(), job, problems := Problems("self"))
    print_value(done, format_of(ctx), lambda: map(escape, done.output.expandtabs().splitlines()))
    tell_problems("warning", problems.warnings)
