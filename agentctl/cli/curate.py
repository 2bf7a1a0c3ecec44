"""`curate ...`: a person's say in what was learned."""

import os
from collections.abc import Sequence
from typing import Annotated

import typer
from msgspec.structs import asdict

from agentctl.cli.commands import Printing
from agentctl.cli.options import AGENT, Agent, Labels, Limit, OneAgent, parse_labels
from agentctl.cli.output import exit_status, format_of, print_items, print_value, tell_problems
from agentctl.cli.verb import Verb, ask_verb, finish_verb, run_verb
from agentctl.core.errors import AgentctlError, BadInput
from agentctl.core.problems import Problem
from agentctl.core.projects import Scope
from agentctl.learn.results import Done
from agentctl.operations import table as operations
from agentctl.operations.routing import operate
from agentctl.verbs.queries import DEFAULT_TIMEOUT, MAX_TIMEOUT

app = typer.Typer()

Id = Annotated[str, typer.Argument(metavar="CANDIDATE", help="Its id, from `candidates`.")]
Name = Annotated[str, typer.Argument(metavar="NAME", help="A learned skill or memory.")]
Runtime = Annotated[
    str | None, typer.Option(metavar="NAME", help="Where two runtimes have one of that name.")
]


@app.callback()
def curate() -> None:
    """Review, keep or take back what an agent has learned. It is for its own user, or root.

    $ agentctl curate show self c-7f3a91
    $ sudo agentctl curate rollback ada add-migration
    """


@app.command()
def review(
    ctx: typer.Context,
    agent: Annotated[str | None, AGENT] = None,
    label: Labels = None,
    timeout: Annotated[
        float,
        typer.Option(min=0.001, max=MAX_TIMEOUT, metavar="SECONDS", help="For each read."),
    ] = DEFAULT_TIMEOUT,
) -> None:
    """Walk the waiting lessons in the terminal, and adopt, reject, edit or skip each.

    With no agent, those of all that you may read. Deciding for another agent needs root.

    $ agentctl curate review
    $ sudo agentctl curate review -l team=billing
    """
    labels = parse_labels(label)
    if not (os.isatty(0) and os.isatty(1)) or os.getenv("TERM") in ("dumb", "unknown"):
        raise BadInput(
            "`curate review` needs a terminal",
            hint="in a script, list with `agentctl candidates --status staged`, then run "
            "`agentctl curate adopt AGENT ID...` or `agentctl curate reject AGENT ID...`",
            code="no_terminal",
        )
    from agentctl.cli.review.sitting import review

    ctx.exit(review(agent, labels, timeout))


@app.command(cls=Verb)
def show(ctx: typer.Context, agent: Agent, id: Id, limit: Limit = 0) -> None:
    """Show a candidate's idea, its evidence, and the diff that it makes.

    It is a read, so an operator needs no root. The JSON has its first item's fields at the top too.

    $ agentctl curate show self c-7f3a91
    """
    answer = ask_verb(ctx, "curate.show", agent, {"id": id, "limit": limit})
    if format_of(ctx) != "table" and answer.items:
        # 0.1.0 printed just those fields, on one line.
        print_value(asdict(answer.items[0]) | asdict(answer), "json", list)
        tell_problems("error", answer.errors)
        ctx.exit(exit_status(answer))
    finish_verb(ctx, answer)


@app.command(cls=Printing)
def adopt(
    ctx: typer.Context,
    agent: OneAgent,
    id: Id,
    name: Annotated[str | None, typer.Option("--name", metavar="NAME", help="Rename it.")] = None,
    scope: Annotated[
        Scope | None, typer.Option(help="Have it load in one project, or in all.")
    ] = None,
    project: Annotated[
        str | None, typer.Option(metavar="FOLDER", help="The project that it is for.")
    ] = None,
) -> None:
    """Put a staged or held draft in effect.

    $ agentctl curate adopt self c-7f3a91
    $ agentctl curate adopt self c-7f3a91 --project ~/src/billing
    """
    if project is not None and scope == "everywhere":
        raise BadInput("a lesson for every project takes no --project", hint="give one of the two")
    # `~` is the agent's home, which need not be the caller's.
    folder = os.path.abspath(project) if project and not project.startswith("~") else project
    _print(ctx, agent, [operate(agent, operations.Adopt(id, name, scope, folder))])


@app.command(cls=Printing)
def reject(
    ctx: typer.Context,
    agent: OneAgent,
    id: Id,
    reason: Annotated[str | None, typer.Option(metavar="TEXT", help="For the record.")] = None,
) -> None:
    """Turn a candidate down, so that its idea is not proposed again.

    $ agentctl curate reject self c-7f3a91 --reason "only true of the old cluster"
    """
    _print(ctx, agent, [operate(agent, operations.Reject(id, reason))])


@app.command(cls=Printing)
def retry(ctx: typer.Context, agent: OneAgent, id: Id) -> None:
    """Make a candidate pending again, for the next dream-cycle.

    $ agentctl curate retry self c-7f3a91
    """
    _print(ctx, agent, [operate(agent, operations.Retry(id))])


@app.command(cls=Printing)
def pin(ctx: typer.Context, agent: OneAgent, name: Name, runtime: Runtime = None) -> None:
    """Exempt a skill from ageing.

    $ agentctl curate pin self restore-backup
    """
    _print(ctx, agent, [operate(agent, operations.Pin(name, runtime, pinned=True))])


@app.command(cls=Printing)
def unpin(ctx: typer.Context, agent: OneAgent, name: Name, runtime: Runtime = None) -> None:
    """Let a skill age again.

    $ agentctl curate unpin self restore-backup
    """
    _print(ctx, agent, [operate(agent, operations.Pin(name, runtime, pinned=False))])


@app.command(cls=Printing)
def archive(ctx: typer.Context, agent: OneAgent, name: Name, runtime: Runtime = None) -> None:
    """Move a skill or memory to where no runtime loads it.

    $ agentctl curate archive self add-migration
    """
    _print(ctx, agent, [operate(agent, operations.Archive(name, runtime))])


@app.command(cls=Printing)
def restore(ctx: typer.Context, agent: OneAgent, name: Name, runtime: Runtime = None) -> None:
    """Bring an archived skill or memory back.

    $ agentctl curate restore self add-migration
    """
    _print(ctx, agent, [operate(agent, operations.Restore(name, runtime))])


@app.command(cls=Verb)
def history(
    ctx: typer.Context, agent: Agent, name: Name, runtime: Runtime = None, limit: Limit = 0
) -> None:
    """List each change to a skill or memory, the latest first. The JSON has the diffs.

    It is a read, so an operator needs no root.

    $ agentctl curate history self add-migration
    """
    run_verb(ctx, "curate.history", agent, name=name, runtime=runtime, limit=limit)


@app.command(cls=Printing)
def rollback(
    ctx: typer.Context,
    agent: OneAgent,
    name: Name,
    to: Annotated[str | None, typer.Option(metavar="CHANGE", help="An id from `history`.")] = None,
    runtime: Runtime = None,
) -> None:
    """Go back to the version before. With no earlier one, archive it.

    $ agentctl curate rollback self add-migration
    """
    _print(ctx, agent, [operate(agent, operations.Rollback(name, runtime, to))])


@app.command(cls=Printing)
def share(
    ctx: typer.Context,
    agent: OneAgent,
    name: Name,
    to: Annotated[
        list[str] | None,
        typer.Option(
            metavar="AGENT", help="Repeatable. By default, every other agent of this host."
        ),
    ] = None,
    runtime: Runtime = None,
) -> None:
    """Stage one agent's skill for others, each to adopt or reject. It needs root.

    $ sudo agentctl curate share ada add-migration --to grace
    """
    from agentctl.store.ledger.roster import Roster

    roster = Roster()
    skill = operate(agent, operations.ExportSkill(name, runtime))
    neighbours = [
        it.name for it in roster.members.values() if roster.is_local(it) and it.name != agent
    ]
    if not (to or neighbours):
        raise BadInput(
            "there is no other agent on this host to share with",
            hint="see `agentctl agents list`",
        )
    done, errors = [], []
    for other in to or neighbours:
        try:
            done.append(operate(other, operations.ReceiveSkill(skill, sender=agent)))
        except AgentctlError as error:
            if len(to or neighbours) == 1:
                raise
            errors.append(Problem(other, error.code, error.message, error.hint))
    _print(ctx, agent, done, errors)


@app.command(cls=Printing)
def withdraw(
    ctx: typer.Context,
    agent: OneAgent,
    session: Annotated[str, typer.Option(metavar="ID", help="The session, or its id's start.")],
    erase: Annotated[
        bool,
        typer.Option("--erase", help="Also delete its words and its lessons' history, for good."),
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="List what would go, and change nothing.")
    ] = False,
) -> None:
    """Take back all that came from one session, and learn no more from it.

    $ agentctl curate withdraw self --session 488eb15a
    $ agentctl curate withdraw self --session 488eb15a --erase --dry-run
    """
    done = operate(agent, operations.Withdraw(session, erase, dry_run))
    # After the first, an item about the session itself names a store that could not be reached.
    errors = [
        Problem(agent, "not_erased", it.note or "", "run the command again")
        for it in done[1:]
        if erase and it.kind == "session"
    ]
    _print(ctx, agent, done, errors, dry_run)


def _print(
    ctx: typer.Context,
    agent: str,
    done: Sequence[Done],
    errors: Sequence[Problem] = (),
    dry_run: bool = False,
) -> None:
    from agentctl.cli.render.curating import done_lines

    mark = {"dry_run": True} if dry_run else {}
    items = [{"agent": agent, **asdict(each), **mark} for each in done]
    print_items(ctx, items, lambda: done_lines(done, dry_run), errors=errors)
