"""`pause` and `unpause`: the brake."""

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from agentctl.cli.commands import Printing
from agentctl.cli.options import Agent, Labels, parse_labels
from agentctl.cli.output import format_of, print_value, tell_problems
from agentctl.cli.streams import escape, tell
from agentctl.core.errors import EXIT_DENIED, EXIT_FAILED, EXIT_PARTIAL, AgentctlError, Denied
from agentctl.store.pauses import described

if TYPE_CHECKING:
    from agentctl.admin.pausing import Outcome

app = typer.Typer()
unpause_app = typer.Typer()


@app.command(cls=Printing)
def pause(
    ctx: typer.Context,
    agent: Agent,
    reason: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Why, for `status` to show.")
    ] = None,
    label: Labels = None,
) -> None:
    """Stop every model call and every write of a lesson, at once, until `unpause`.

    Jobs, verbs and `curate` go on. Each agent that was missed is named: run it again for those.

    $ agentctl pause
    $ sudo agentctl pause all -l team=billing --reason 'a bad skill is spreading'
    """
    _report(ctx, True, agent, reason, label)


@unpause_app.command(cls=Printing)
def unpause(ctx: typer.Context, agent: Agent, label: Labels = None) -> None:
    """Let an agent learn again. Only root can end root's pause.

    Root's `unpause all` leaves the pauses that agents' own users asked for.

    $ agentctl unpause
    $ sudo agentctl unpause all
    """
    _report(ctx, False, agent, None, label)


def _report(
    ctx: typer.Context, pauses: bool, agent: str, reason: str | None, label: Labels
) -> None:
    from agentctl.admin import pausing

    try:
        outcome = pausing.carry_out(pauses, agent, parse_labels(label), reason)
        is_denied = all(error.code == Denied.code for error in outcome.errors)
        status = EXIT_PARTIAL if outcome.items else EXIT_DENIED if is_denied else EXIT_FAILED
    except AgentctlError as error:
        outcome, status = pausing.missed([agent], error), error.exit_status
    print_value(outcome, format_of(ctx), lambda: _lines(outcome, pauses))
    if agent == "self" and not os.geteuid() and os.environ.get("SUDO_USER"):
        tell("warning", "under sudo, `self` is root; for your own home, run it without sudo")
    tell_problems("warning", outcome.warnings)
    tell_problems("error", outcome.errors)
    if outcome.errors:
        ctx.exit(status)


def _lines(outcome: "Outcome", pauses: bool) -> Iterator[str]:
    for it in outcome.items:
        state = described(it.by, it.at or "", it.reason) if it.paused else "no pause is left"
        yield escape(f"{it.agent}: {state}")
        if it.paused and not pauses:
            yield escape(f"  That is its own pause: `sudo agentctl unpause {it.agent}` ends it.")
    if outcome.errors:
        yield escape(f"Missed: {', '.join(dict.fromkeys(it.agent for it in outcome.errors))}.")
