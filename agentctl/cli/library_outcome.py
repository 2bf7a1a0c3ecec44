"""`library promote` and `library show`: from one agent's lesson to a team, and how it fares."""

import os
from typing import Annotated

import typer

from agentctl.cli.library_output import CanarySize, EntryName, fields_of, print_change
from agentctl.cli.options import BAD_USAGE, Labels, agent_argument, parse_labels
from agentctl.cli.output import format_of, print_value, tell_problems
from agentctl.core.errors import EXIT_PARTIAL, BadInput
from agentctl.core.projects import Scope
from agentctl.verbs.queries import DEFAULT_TIMEOUT, MAX_TIMEOUT


def promote(
    ctx: typer.Context,
    agent: Annotated[str, agent_argument("The agent that learned it, on any host.")],
    lesson: Annotated[str, typer.Argument(metavar="LESSON", help="Its name in `lessons`.")],
    label: Labels = None,
    canary: CanarySize = None,
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="Its name in the library.")
    ] = None,
    runtime: Annotated[
        str | None, typer.Option("--runtime", metavar="NAME", help="If several have that lesson.")
    ] = None,
    scope: Annotated[
        Scope | None, typer.Option(help="Have it load in one project, or in all.")
    ] = None,
    project: Annotated[
        str | None, typer.Option(metavar="FOLDER", help="Its project. `~` is each agent's home.")
    ] = None,
    description: Annotated[
        str | None, typer.Option(metavar="TEXT", help="In place of one that quotes a session.")
    ] = None,
    vouch: Annotated[
        list[str] | None,
        typer.Option(metavar="TEXT", help="A URL or command in it that you trust. Repeatable."),
    ] = None,
) -> None:
    """Put an agent's learned skill or memory in the library, without its evidence.

    With no label it is for every agent. Promoting it again makes a new version.

    $ sudo agentctl library promote scout add-migration -l team=billing --canary 2
    """
    from agentctl.admin.library import promotion

    if project is not None and scope == "everywhere":
        message = "a lesson for every project takes no --project"
        raise BadInput(message, hint="give one of the two", code=BAD_USAGE)
    if project:
        project = os.path.normpath(project) if project.startswith("~") else os.path.abspath(project)
    wishes = promotion.Wishes(name, runtime, scope, project, description, vouch or ())
    labels = parse_labels(label) if label else None
    print_change(ctx, promotion.promote(agent, lesson, wishes, labels, canary))


def show(
    ctx: typer.Context,
    name: EntryName,
    since: Annotated[
        str | None,
        typer.Option(metavar="WHEN", help="Count from then. By default, from its latest version."),
    ] = None,
    trouble: Annotated[
        list[str] | None,
        typer.Option(
            metavar="TEXT",
            help="Count this error line, or a correction in these words. Repeatable.",
        ),
    ] = None,
    label: Labels = None,
    timeout: Annotated[
        float,
        typer.Option(
            min=0.001, max=MAX_TIMEOUT, metavar="SECONDS", help="Then stop, with what was found."
        ),
    ] = DEFAULT_TIMEOUT,
) -> None:
    """Show who has which version of an entry, and how often its trouble recurs with and without it.

    It asks the homes of the agents that you may read, and calls no model.

    $ agentctl library show add-migration
    $ agentctl library show release-notes --since 30d --trouble "link each change to its ticket"
    """
    from agentctl.admin.library.outcome import outcome_of
    from agentctl.cli.render.library import outcome_page

    found = outcome_of(name, since, trouble or (), parse_labels(label), timeout)
    document = {
        "schema": 1,
        **fields_of(found.entry),
        "project": found.entry.latest.project,
        "history": found.entry.versions,
        "since": found.since,
        "agents": found.holders,
        "groups": found.groups,
        "notes": found.notes,
        "errors": found.errors,
        "warnings": found.warnings,
    }
    print_value(document, format_of(ctx), lambda: outcome_page(found))
    tell_problems("warning", found.warnings)
    tell_problems("error", found.errors)
    ctx.exit(EXIT_PARTIAL if found.errors else 0)
