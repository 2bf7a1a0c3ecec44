"""`apply` and `diff`: making homes match the ledger."""

import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated

import typer

from agentctl.apply.result import ApplyResult
from agentctl.cli.commands import Printing
from agentctl.cli.options import AGENT, Agent, Labels, parse_labels
from agentctl.cli.output import format_of, print_value, tell_problems
from agentctl.cli.streams import BOLD, GREEN, RED, STDOUT, escape, has_colour, paint
from agentctl.core.errors import (
    EXIT_DENIED,
    EXIT_DIFFERS,
    EXIT_FAILED,
    EXIT_PARTIAL,
    AgentctlError,
    BadInput,
    Denied,
)
from agentctl.core.figures import counted

app = typer.Typer()
diff_app = typer.Typer()


@app.command(cls=Printing)
def apply(
    ctx: typer.Context,
    agent: Annotated[str | None, AGENT] = None,
    file: Annotated[
        Path | None,
        typer.Option("-f", "--file", metavar="MANIFEST", help="Write it to the ledger first."),
    ] = None,
    label: Labels = None,
    prune: Annotated[
        bool, typer.Option("--prune", help="With -f, remove the agents that it does not name.")
    ] = False,
    remove: Annotated[
        bool,
        typer.Option("--remove", help="Take out all that apply put in. What was learned stays."),
    ] = False,
    abandon: Annotated[
        bool, typer.Option("--abandon", help="Only give up on cleaning the places it has left.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the plan; write nothing.")
    ] = False,
    handover: Annotated[
        bool,
        typer.Option("--handover", help="Used by the control host, to send a host its entries."),
    ] = False,
) -> None:
    """Make an agent's home match its entry: settings, model, hook, crontab and library.

    It first cleans any place that the agent was moved or removed from. `self` needs no root and
    no ledger. A second apply changes nothing.

    $ agentctl apply self
    $ sudo agentctl apply all -l team=billing --dry-run
    $ sudo agentctl apply -f manifests/one-host.yaml
    $ sudo agentctl apply -f manifests/three-hosts.yaml -l team=billing
    $ agentctl apply self --remove
    """

    def work() -> ApplyResult:
        from agentctl.admin import requests
        from agentctl.store.ledger.manifest import read_manifest

        if [agent is not None, file is not None, handover].count(True) != 1:
            raise _bad_usage("name either an agent, such as `self`, or a manifest with -f")
        if prune and not file:
            raise _bad_usage("--prune goes with -f")
        if abandon:
            if agent is None or label or remove or dry_run:
                raise _bad_usage("--abandon goes with an agent or `all`, and nothing else")
            return requests.abandon(agent)
        if agent is not None:
            return requests.apply_agents(agent, parse_labels(label), remove, dry_run)
        if remove or (label and not file):
            raise _bad_usage("--remove goes with an agent or `all`, and -l with `all` or -f")
        if file:
            return requests.apply_manifest(read_manifest(file), parse_labels(label), prune, dry_run)
        return requests.apply_handover(sys.stdin.buffer.read(), dry_run)

    _report(ctx, agent, dry_run, work)


@diff_app.command(cls=Printing)
def diff(ctx: typer.Context, agent: Agent, label: Labels = None) -> None:
    """Show what `apply` would change. Exits 0 when there is nothing, and 5 when there is.

    $ agentctl diff self
    $ sudo agentctl diff all
    """
    from agentctl.admin.requests import apply_agents

    result = _report(
        ctx, agent, True, lambda: apply_agents(agent, parse_labels(label), False, True)
    )
    ctx.exit(EXIT_DIFFERS if result.changes or result.drift else 0)


def _bad_usage(message: str) -> BadInput:
    return BadInput(message, hint="see `agentctl apply --help`", code="bad_usage")


def _report(
    ctx: typer.Context, agent: str | None, dry_run: bool, work: Callable[[], ApplyResult]
) -> ApplyResult:
    """Exits if there are errors."""
    try:
        result = work()
        is_denied = all(error.code == Denied.code for error in result.errors)
        status = EXIT_PARTIAL if result.agents else EXIT_DENIED if is_denied else EXIT_FAILED
    except AgentctlError as error:
        result, status = ApplyResult.of_failure(agent or "self", error), error.exit_status
    result.dry_run = dry_run
    print_value(result, format_of(ctx), lambda: _lines(result))
    tell_problems("warning", result.warnings)
    tell_problems("error", result.errors)
    if result.errors:
        ctx.exit(status)
    return result


def _lines(result: ApplyResult) -> Iterator[str]:
    colour = has_colour(STDOUT)
    for change in result.changes:
        whose = f"{change.agent}: " if change.agent not in (None, "self") else ""
        where = f"{change.host}:" if change.host else ""
        heading = escape(f"{whose}{change.action} {where}{change.target}")
        yield paint(heading, BOLD, colour and result.dry_run)
        for line in change.diff if result.dry_run else ():
            yield "  " + paint(escape(line), GREEN if line.startswith("+") else RED, colour)
    if count := len(result.changes):
        done = "to make; nothing was written" if result.dry_run else "made"
        yield f"{counted(count, 'change')} {done}."
    elif not (result.errors or result.drift):
        yield "Nothing to change."
    if count := len(result.drift):
        yield f"{counted(count, 'library copy', 'library copies')} left out of line."
