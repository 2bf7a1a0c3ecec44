"""`think ...`: background reasoning on a hard question."""

import sys
from collections.abc import Iterator
from typing import Annotated

import typer
from msgspec.structs import asdict

from agentctl.cli.commands import Printing
from agentctl.cli.options import AGENT, Agent, Limit, OneAgent, Since, choice
from agentctl.cli.output import format_of, print_value
from agentctl.cli.streams import tell
from agentctl.cli.verb import Verb, run_verb
from agentctl.core.errors import EXIT_FAILED, BadInput
from agentctl.store.run_status import Status
from agentctl.verbs.run_rows import ThinkTreeRow

app = typer.Typer()

# Far above the limit on a question, which is checked later.
_MOST_BYTES_READ = 1 << 20


@app.callback()
def think() -> None:
    """Have an agent's model reason about a hard question in the background.

    $ agentctl think start 'Why does the backfill deadlock only under load?'
    $ agentctl think list self
    """


@app.command(cls=Printing)
def start(
    ctx: typer.Context,
    agent: OneAgent,
    question: Annotated[
        str | None,
        typer.Argument(metavar="QUESTION", help="With the facts that bear on it. `-` reads stdin."),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Do not ask the gate.")] = False,
    wait: Annotated[bool, typer.Option("--wait", help="Return when the run has ended.")] = False,
    resume: Annotated[
        str | None, typer.Option(metavar="RUN", help="Go on with a run that was killed or failed.")
    ] = None,
    session: Annotated[
        str | None, typer.Option(metavar="ID", help="The session that should get the insights.")
    ] = None,
    runtime: Annotated[
        str | None, typer.Option(metavar="NAME", help="Whose model, if the home has several.")
    ] = None,
) -> None:
    """Start a run, if the gate finds the question hard enough. For the agent's own user, or root.

    It prints the run as `think show` does, and exits 1 if that has failed.

    $ agentctl think start 'Why does the backfill deadlock only under load?'
    $ agentctl think start --force --wait - < question.txt
    $ sudo agentctl think start ada --resume t-5f0c2a91
    """
    from agentctl.operations.routing import operate
    from agentctl.operations.table import ResumeThinking, StartThinking

    if (question is None) == (resume is None) or (resume and (session or runtime)):
        raise BadInput(
            "give a question, or else --resume with no --session or --runtime",
            hint="run `agentctl think start --help` for examples",
        )
    if question is None:
        run = operate(agent, ResumeThinking(resume or "", force=force, wait=wait))
    else:
        text = _decoded(sys.stdin.buffer.read(_MOST_BYTES_READ) if question == "-" else question)
        session = session and session.strip()
        run = operate(agent, StartThinking(text, force, wait, runtime, session))
    run.agent = agent
    print_value({"schema": 1, **asdict(run)}, format_of(ctx), lambda: _drawn(run))
    again = f"agentctl think start {agent} --resume {run.id}"
    if run.status == "running":
        tell("note", f"it goes on in the background; see `agentctl think show {agent} {run.id}`")
    elif run.status == "declined":
        tell("note", f"the gate found it too simple; to think anyway, run `{again} --force`")
    elif run.status != "done":
        tell("error", run.error or "the run was killed")
        fix = f"{run.failures[-1].hint}; then " if run.error else ""
        tell("hint", f"{fix}run `{again}`")
        ctx.exit(EXIT_FAILED)


@app.command("list", cls=Verb)
def list_runs(
    ctx: typer.Context,
    agent: Annotated[str | None, AGENT] = None,
    status: Annotated[Status | None, choice(help="Only runs with this status.")] = None,
    since: Since = None,
    limit: Limit = 0,
) -> None:
    """List the runs, the latest first. With no agent, it asks every agent that you may read.

    $ agentctl think list self
    $ agentctl think list all --status failed --since 7d
    """
    run_verb(ctx, "think.list", agent, status=status, since=since, limit=limit)


@app.command(cls=Verb)
def show(
    ctx: typer.Context,
    agent: Agent,
    run: Annotated[str, typer.Argument(metavar="RUN", help="A run's id, or the start of one.")],
    limit: Limit = 0,
) -> None:
    """Draw a run's tree, with its insights, open questions and errors.

    $ agentctl think show t-5f0c2a91
    """
    run_verb(ctx, "think.show", agent, run=run, limit=limit)


def _decoded(text: str | bytes) -> str:
    try:
        return (text if isinstance(text, bytes) else text.encode()).decode("utf-8-sig")
    except UnicodeError as error:
        raise BadInput(
            "the question is not UTF-8 text",
            hint="convert it, for example with `iconv -t utf-8`",
            code="not_utf8",
        ) from error


def _drawn(run: ThinkTreeRow) -> Iterator[str]:
    from agentctl.cli.render.table import Screen
    from agentctl.cli.render.thinking import drawn

    return drawn([run], Screen.of_stdout())
