"""`usage`: tokens and dollars."""

from typing import Annotated

import typer

from agentctl.cli.options import AGENT, Limit, Since
from agentctl.cli.output import format_of
from agentctl.cli.verb import NarrowedVerb, ask_verb, finish_verb
from agentctl.verbs.usage_keys import KEYS

app = typer.Typer()


@app.command(cls=NarrowedVerb)
def usage(
    ctx: typer.Context,
    agent: Annotated[str | None, AGENT] = None,
    by: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KEY",
            autocompletion=lambda: [it.removesuffix("KEY") for it in KEYS],
            help=f"Group by {', '.join(KEYS[:-1])} or {KEYS[-1]}; by default, model. Repeatable.",
        ),
    ] = None,
    since: Since = None,
    limit: Limit = 0,
) -> None:
    """Add up the tokens that sessions used, and what they cost.

    With no agent, it asks every agent that you may read. Days are those of your own time zone.
    It shows no conversation.

    $ agentctl usage
    $ agentctl usage --by day --by model
    $ agentctl usage self --by session --limit 3
    """
    is_for_people = format_of(ctx) == "table"
    asked = 0 if is_for_people else limit
    answer = ask_verb(ctx, "usage", agent, {"by": by or None, "since": since, "limit": asked})
    if is_for_people and 0 < limit < len(answer.items):
        from agentctl.cli.render.usage import rest_of

        # So that the table's total is still that of everything.
        answer.items[limit:] = [rest_of(answer.items[limit:])]
    finish_verb(ctx, answer)
