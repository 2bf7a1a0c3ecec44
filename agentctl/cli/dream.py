"""`dream ...`: the nightly run, and its diary."""

from collections.abc import Iterator
from typing import Annotated

import typer
from msgspec.structs import asdict

from agentctl.cli import tasks, tuning
from agentctl.cli.commands import Printing
from agentctl.cli.options import AGENT, Limit, OfProject, OfRuntime, OneAgent, Since, Until
from agentctl.cli.output import format_of, print_value, progress_bar, tell_problems
from agentctl.cli.verb import Verb, run_verb
from agentctl.core.errors import EXIT_FAILED, EXIT_PARTIAL, BadInput
from agentctl.core.figures import counted
from agentctl.core.times import parse_since
from agentctl.store.journal.diary import Dream

app = typer.Typer()

_EXIT = {"ok": 0, "partial": EXIT_PARTIAL, "failed": EXIT_FAILED}


@app.callback()
def dream() -> None:
    """Turn candidates into skills and memory, and age out unused skills.

    $ agentctl dream run --dry-run
    $ agentctl dream log self
    """


@app.command(cls=Printing)
def run(
    ctx: typer.Context,
    agent: OneAgent,
    dry_run: Annotated[
        bool,
        typer.Option("--dry-run", help="Estimate the tokens; call no model, write nothing."),
    ] = False,
    if_due: Annotated[
        bool,
        typer.Option("--if-due", help="Only if a scheduled time has passed since the last run."),
    ] = False,
    retry: Annotated[
        bool, typer.Option("--retry", help="Call a model that has been failing, without waiting.")
    ] = False,
    since: Annotated[
        str | None,
        typer.Option(metavar="WHEN", help="Learn from history from this time on, such as 90d."),
    ] = None,
    until: Until = None,
    project: OfProject = None,
    runtime: OfRuntime = None,
) -> None:
    """Run the dream-cycle now. It is for the agent's own user, or root.

    With --project, --runtime or --until it only learns from that part. It ages nothing, and the
    next night still reads the rest.

    $ agentctl dream run --dry-run
    $ agentctl dream run --since 90d --project .
    $ sudo agentctl dream run ada
    """
    from agentctl.operations.base import Watcher
    from agentctl.operations.routing import operate
    from agentctl.operations.table import RunDream
    from agentctl.verbs.narrowing import settled

    since = since and parse_since(since)
    part = settled({"since": since, "until": until, "project": project, "runtime": runtime})
    if part and if_due:
        raise BadInput(
            f"--if-due runs a whole night, so it cannot take --{next(iter(part))}",
            hint="leave out one of the two",
        )
    operation = RunDream(dry_run=dry_run, if_due=if_due, retry=retry, since=since, **part)
    with progress_bar() as progress:
        done = operate(agent, operation, Watcher(on_progress=progress))
    fields = asdict(done) if done else {"schema": 1, "status": "not_due"}
    document = {**fields, "agent": agent, "dry_run": dry_run}
    document.pop("would_call", None)
    if done and dry_run:
        planned = done.would_call or ()
        document |= {"would_call": planned, "estimated_tokens": sum(it.tokens for it in planned)}
    print_value(document, format_of(ctx), lambda: _summary(done, dry_run))
    if done:
        tell_problems("warning", done.warnings)
        tell_problems("error", done.errors)
        ctx.exit(_EXIT[done.status])


@app.command(cls=Verb)
def log(
    ctx: typer.Context,
    agent: Annotated[str | None, AGENT] = None,
    since: Since = None,
    limit: Limit = 0,
) -> None:
    """Show the diary: what each run did, spent and met, the latest first.

    With no agent, it asks every agent that you may read.

    $ agentctl dream log self --since 7d
    """
    run_verb(ctx, "dream.log", agent, since=since, limit=limit)


app.command(cls=Printing)(tasks.tasks)
app.command(cls=Printing)(tuning.tune)


def _summary(done: Dream | None, dry_run: bool) -> Iterator[str]:
    from agentctl.cli.render.table import Column, Screen, table

    if done is None:
        yield "Not due."
        return
    columns = [
        Column("result", [each.result for each in done.outcomes]),
        Column("name", [each.name for each in done.outcomes], least=24),
        Column("candidate", [each.candidate for each in done.outcomes], drop=1),
        Column("reason", [each.reason for each in done.outcomes], least=30),
    ]
    yield from table(columns, Screen.of_stdout())
    did = done.summary
    yield f"{done.counts.in_words().capitalize()}."
    if done.turns_read or done.turns_left:
        read = f"{'Would read' if dry_run else 'Read'} {counted(done.turns_read, 'turn')} of yours."
        who = "The same command goes" if done.narrowed else "Later nights go"
        left = f" {who} on with the other {done.turns_left:,}."
        yield read + left * bool(done.turns_left)
    for it in done.would_call or ():
        model = it.model or "its default model"
        yield (
            f"Would call {model} through {it.via or 'the model command'} ({it.why}): "
            f"{counted(it.calls, f'{it.task} call')}, about {it.tokens:,} tokens of prompts."
        )
    if dry_run and not done.would_call:
        yield "No model would be called."
    spent = f"{counted(done.calls, 'model call')}, {done.tokens:,} tokens, {done.seconds:g} seconds"
    yield f"Dry run: {did}. Nothing was written." if dry_run else f"{did.capitalize()}. {spent}."
