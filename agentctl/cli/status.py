"""`status`: whether agents work and learn, what it costs, and what needs a person."""

from typing import Annotated

import typer

from agentctl.cli.options import AGENT, Limit, Since, setting
from agentctl.cli.output import exit_status, format_of, tell_problems
from agentctl.cli.streams import write_lines
from agentctl.cli.verb import Verb, ask_verb, finish_verb, old_places
from agentctl.core.errors import BadInput

app = typer.Typer()


@app.command(cls=Verb)
def status(
    ctx: typer.Context,
    agent: Annotated[str | None, AGENT] = None,
    since: Since = None,
    prometheus: Annotated[
        bool, typer.Option("--prometheus", help="Print metrics, in Prometheus's text format.")
    ] = False,
    limit: Limit = 0,
) -> None:
    """Show whether each agent is working and learning, and what waits for a person.

    An agent is broken if a job fails or is overdue, a session repeats one failure, its provider
    refuses it, or its learning fails. With no agent, it asks every agent that you may read. The
    funnel is that of the last 30 days, unless `--since` is given.

    $ agentctl status
    $ agentctl status all --since 7d
    """
    if prometheus:
        if setting(ctx, "output"):
            raise BadInput("--prometheus is a format of its own", hint="leave out -o")
        # Or a failure would print its JSON document where the metrics are expected.
        ctx.params["output"] = "table"
    answer = ask_verb(ctx, "status", agent, {"since": since, "limit": limit})
    answer.warnings += old_places(ctx, agent)
    if prometheus:
        from agentctl.cli.render import prometheus as metrics
        from agentctl.health.places import places

        # An agent that did not answer is in the metrics, which are whole: hence exit 0.
        write_lines(metrics.lines(answer, places(is_sample=bool(setting(ctx, "sample")))))
    elif answer.items and format_of(ctx) == "table":
        from agentctl.cli.render.status import lines
        from agentctl.cli.render.table import Screen

        write_lines(lines(answer.items, answer.errors, Screen.of_stdout()))
        tell_problems("warning", answer.warnings)
        ctx.exit(exit_status(answer))
    else:
        finish_verb(ctx, answer)
