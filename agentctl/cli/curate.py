"""`curate ...`: a person's say in what was learned."""

import os
from collections.abc import Callable, Sequence
from typing import Annotated

import typer
from msgspec.structs import asdict

from agentctl.cli.commands import Printing
from agentctl.cli.options import AGENT, Agent, Labels, Limit, OneAgent, parse_labels
from agentctl.cli.output import exit_status, format_of, print_items, print_value, tell_problems
from agentctl.cli.verb import Verb, ask_verb, finish_verb, run_verb
from agentctl.core.errors import BadInput
from agentctl.core.problems import Problem
from agentctl.core.projects import Scope
from agentctl.learn.results import Done
from agentctl.operations import table as operations
from agentctl.operations.base import Operation
from agentctl.operations.routing import folder_for, name_or_path_for, operate, operate_each
from agentctl.verbs.queries import DEFAULT_TIMEOUT, MAX_TIMEOUT

app = typer.Typer()

Id = Annotated[str, typer.Argument(metavar="CANDIDATE", help="Its id, from `candidates`.")]
Ids = Annotated[
    list[str], typer.Argument(metavar="CANDIDATE...", help="One id or more, from `candidates`.")
]
Name = Annotated[str, typer.Argument(metavar="NAME", help="A learned skill or memory.")]
NameOrPath = Annotated[
    str,
    typer.Argument(
        metavar="NAME", help="A learned skill or memory, or a skill or a path that was tuned."
    ),
]
Runtime = Annotated[
    str | None, typer.Option(metavar="NAME", help="Where two runtimes have one of that name.")
]


@app.callback()
def curate() -> None:
    """Review, keep or take back what an agent has learned. It is for its own user, or root.

    $ agentctl curate show c-7f3a91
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

    $ agentctl curate show c-7f3a91
    """
    answer = ask_verb(ctx, "curate.show", agent, {"id": id, "limit": limit})
    if format_of(ctx) in ("json", "jsonl") and answer.items:
        # 0.1.0 printed just those fields, on one line.
        print_value(asdict(answer.items[0]) | asdict(answer), "json", list)
        tell_problems("error", answer.errors)
        ctx.exit(exit_status(answer))
    finish_verb(ctx, answer)


@app.command(cls=Printing)
def adopt(
    ctx: typer.Context,
    agent: OneAgent,
    ids: Ids,
    name: Annotated[str | None, typer.Option("--name", metavar="NAME", help="Rename it.")] = None,
    scope: Annotated[
        Scope | None, typer.Option(help="Have it load in one project, or in all.")
    ] = None,
    project: Annotated[
        str | None, typer.Option(metavar="FOLDER", help="The project that it is for.")
    ] = None,
) -> None:
    """Put staged or held drafts in effect. One that fails does not stop the rest.

    $ agentctl curate adopt c-7f3a91
    $ sudo agentctl curate adopt ada c-7f3a91 c-02be44
    $ agentctl curate adopt c-7f3a91 --project ~/src/billing
    """
    if project is not None and scope == "everywhere":
        raise BadInput("a lesson for every project takes no --project", hint="give one of the two")
    if name is not None and len(ids) > 1:
        raise BadInput("--name is for one candidate", hint="adopt that one by itself")
    folder = project and folder_for(agent, project)
    _decide(ctx, agent, ids, lambda id: operations.Adopt(id, name, scope, folder))


@app.command(cls=Printing)
def reject(
    ctx: typer.Context,
    agent: OneAgent,
    ids: Ids,
    reason: Annotated[str | None, typer.Option(metavar="TEXT", help="For the record.")] = None,
) -> None:
    """Turn candidates down, so that their ideas are not proposed again.

    $ agentctl curate reject c-7f3a91 --reason "only true of the old cluster"
    """
    _decide(ctx, agent, ids, lambda id: operations.Reject(id, reason))


@app.command(cls=Printing)
def retry(ctx: typer.Context, agent: OneAgent, id: Id) -> None:
    """Make a candidate pending again, for the next dream-cycle.

    $ agentctl curate retry c-7f3a91
    """
    _print(ctx, agent, [operate(agent, operations.Retry(id))])


@app.command(cls=Printing)
def pin(ctx: typer.Context, agent: OneAgent, name: Name, runtime: Runtime = None) -> None:
    """Exempt a skill from ageing.

    $ agentctl curate pin restore-backup
    """
    _print(ctx, agent, [operate(agent, operations.Pin(name, runtime, pinned=True))])


@app.command(cls=Printing)
def unpin(ctx: typer.Context, agent: OneAgent, name: Name, runtime: Runtime = None) -> None:
    """Let a skill age again.

    $ agentctl curate unpin restore-backup
    """
    _print(ctx, agent, [operate(agent, operations.Pin(name, runtime, pinned=False))])


@app.command(cls=Printing)
def archive(ctx: typer.Context, agent: OneAgent, name: Name, runtime: Runtime = None) -> None:
    """Move a skill or memory to where no runtime loads it.

    $ agentctl curate archive add-migration
    """
    _print(ctx, agent, [operate(agent, operations.Archive(name, runtime))])


@app.command(cls=Printing)
def restore(ctx: typer.Context, agent: OneAgent, name: Name, runtime: Runtime = None) -> None:
    """Bring an archived skill or memory back.

    $ agentctl curate restore add-migration
    """
    _print(ctx, agent, [operate(agent, operations.Restore(name, runtime))])


@app.command(cls=Verb)
def history(
    ctx: typer.Context, agent: Agent, name: NameOrPath, runtime: Runtime = None, limit: Limit = 0
) -> None:
    """List each change to a skill or memory, the latest first. The JSON has the diffs.

    It is a read, so an operator needs no root.

    $ agentctl curate history add-migration
    """
    name = name_or_path_for(agent, name)
    run_verb(ctx, "curate.history", agent, name=name, runtime=runtime, limit=limit)


@app.command(cls=Printing)
def rollback(
    ctx: typer.Context,
    agent: OneAgent,
    name: NameOrPath,
    to: Annotated[str | None, typer.Option(metavar="CHANGE", help="An id from `history`.")] = None,
    runtime: Runtime = None,
) -> None:
    """Go back to the version before. A lesson with no earlier one is archived.

    $ agentctl curate rollback add-migration
    $ agentctl curate rollback ./AGENTS.md
    """
    name = name_or_path_for(agent, name)
    _print(ctx, agent, [operate(agent, operations.Rollback(name, runtime, to))])


@app.command(cls=Printing)
def share(
    ctx: typer.Context,
    agent: OneAgent,
    name: Name,
    to: Annotated[
        list[str] | None,
        typer.Option(
            metavar="AGENT",
            help="Of any host; repeatable. By default, every other agent of this host.",
        ),
    ] = None,
    runtime: Runtime = None,
) -> None:
    """Stage one agent's skill for others, each to adopt or reject. It needs root.

    Sharing it again after a change stages an update of each copy that nobody has changed.

    $ sudo agentctl curate share ada add-migration --to grace
    """
    from agentctl.store.ledger.roster import Roster

    if agent in (to or ()):
        raise BadInput(f"{agent!r} has the skill already", hint="name other agents with --to")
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
    offer = operations.ReceiveSkill(skill, sender=agent)
    replies = operate_each((other, offer) for other in to or neighbours)
    done = [it.result() for it in replies if not it.error or len(replies) == 1]
    _print(ctx, agent, done, [it.problem for it in replies if it.problem])


@app.command(cls=Printing)
def withdraw(
    ctx: typer.Context,
    agent: Agent,
    session: Annotated[str, typer.Option(metavar="ID", help="The session, or its id's start.")],
    erase: Annotated[
        bool,
        typer.Option("--erase", help="Also delete its words and its lessons' history, for good."),
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="List what would go, and change nothing.")
    ] = False,
    label: Labels = None,
) -> None:
    """Take back all that came from one session, and learn no more from it.

    `all` finds its lessons and their copies on every host, and in the library.

    $ agentctl curate withdraw --session 488eb15a
    $ agentctl curate withdraw --session 488eb15a --erase --dry-run
    $ sudo agentctl curate withdraw all --session 488eb15a
    """
    from agentctl.admin import withdrawing
    from agentctl.cli.render.curating import withdrawal_lines

    request = operations.Withdraw(session, erase, dry_run)
    done, errors, warnings = withdrawing.withdraw(agent, parse_labels(label), request)
    mark = {"dry_run": True} if dry_run else {}
    print_items(
        ctx,
        [{"agent": whose, **asdict(each), **mark} for whose, each in done],
        lambda: withdrawal_lines(done, dry_run, names_agents=agent == "all"),
        errors=errors,
        warnings=warnings,
    )


def _decide(
    ctx: typer.Context, agent: str, ids: Sequence[str], decision: Callable[[str], Operation[Done]]
) -> None:
    from agentctl.cli.render.curating import done_lines

    if len(ids) == 1:
        _print(ctx, agent, [operate(agent, decision(ids[0]))])
        return
    ids = list(dict.fromkeys(ids))
    replies = dict(zip(ids, operate_each((agent, decision(id)) for id in ids), strict=True))
    failed = {id: it.error for id, it in replies.items() if it.error}
    # One cause for them all is the agent's or its host's, and has its own exit status.
    if len(failed) == len(replies) and len({it.message for it in failed.values()}) == 1:
        raise failed[ids[0]]
    done = {id: it.result() for id, it in replies.items() if id not in failed}
    print_items(
        ctx,
        [{"agent": agent, "candidate": id, **asdict(each)} for id, each in done.items()],
        lambda: done_lines(list(done.values())),
        errors=[
            Problem(agent, it.code, f"{id}: {it.message}", it.hint) for id, it in failed.items()
        ],
    )


def _print(
    ctx: typer.Context, agent: str, done: Sequence[Done], errors: Sequence[Problem] = ()
) -> None:
    from agentctl.cli.render.curating import done_lines

    items = [{"agent": agent, **asdict(each)} for each in done]
    print_items(ctx, items, lambda: done_lines(done), errors=errors)
