"""`mem`, `skills`, `candidates` and `lessons`: what an agent knows, and what it may learn."""

from typing import Annotated

import typer

from agentctl.cli.options import AGENT, Agent, Limit, Since, choice
from agentctl.cli.verb import NarrowedVerb, Verb, run_verb
from agentctl.verbs.queries import CandidateKind, CandidateStatus, LessonState, Outcome, SkillState

mem_app = typer.Typer()
skills_app = typer.Typer()
candidates_app = typer.Typer()
lessons_app = typer.Typer()

Grouped = Annotated[
    bool,
    typer.Option("--group", help="Join those that are alike; what most agents found comes first."),
]


@mem_app.command(cls=Verb)
def mem(
    ctx: typer.Context,
    agent: Agent,
    type: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Only this type: user, feedback, project, reference, instructions, index, "
            "or any that a file names.",
        ),
    ] = None,
    grep: Annotated[
        str | None,
        typer.Option(metavar="PATTERN", help="Only those that match this regular expression."),
    ] = None,
    since: Since = None,
    limit: Limit = 0,
) -> None:
    """List what an agent remembers: its memory and instruction files.

    The JSON has each file's whole body.

    $ agentctl mem
    $ agentctl mem --type feedback --grep migration -o json
    """
    run_verb(ctx, "mem", agent, type=type, grep=grep, since=since, limit=limit)


@skills_app.command(cls=NarrowedVerb)
def skills(
    ctx: typer.Context,
    agent: Agent,
    state: Annotated[SkillState | None, choice(help="Only learned skills in this state.")] = None,
    usage: Annotated[
        bool, typer.Option("--usage", help="Add each one's uses, and what it costs in context.")
    ] = False,
    since: Since = None,
    limit: Limit = 0,
) -> None:
    """List an agent's skills, as its runtime would find them.

    --usage estimates tokens, at 3 bytes each: of a skill's listing, which is in every session, of
    its body, and of that times its uses. --project and --until imply it, and count only those uses.

    $ agentctl skills
    $ agentctl skills --usage
    """
    run_verb(ctx, "skills", agent, state=state, usage=usage, since=since, limit=limit)


@candidates_app.command(cls=Verb)
def candidates(
    ctx: typer.Context,
    agent: Annotated[str | None, AGENT] = None,
    kind: Annotated[CandidateKind | None, choice(help="Only ideas of this kind.")] = None,
    status: Annotated[CandidateStatus | None, choice(help="Only ideas with this status.")] = None,
    group: Grouped = False,
    since: Since = None,
    limit: Limit = 0,
) -> None:
    """List ideas for skills and memories, with their evidence.

    With no agent, it asks every agent that you may read.

    $ agentctl candidates
    $ agentctl candidates self --kind skill --status pending
    $ agentctl candidates --group --limit 10
    """
    run_verb(ctx, "candidates", agent, kind=kind, status=status, since=since, limit=limit)


@lessons_app.command(cls=NarrowedVerb)
def lessons(
    ctx: typer.Context,
    agent: Annotated[str | None, AGENT] = None,
    kind: Annotated[CandidateKind | None, choice(help="Only lessons of this kind.")] = None,
    state: Annotated[LessonState | None, choice(help="Only lessons in this state.")] = None,
    outcome: Annotated[Outcome | None, choice(help="Only lessons with this outcome.")] = None,
    group: Grouped = False,
    since: Since = None,
    limit: Limit = 0,
) -> None:
    """List learned skills and memories, with how often their trouble came back.

    With no agent, it asks every agent that you may read. The figures are observations, and show
    no cause. --project keeps the lessons that hold there, and counts only its sessions.

    $ agentctl lessons
    $ agentctl lessons self --outcome recurred
    $ agentctl lessons --group --state active
    """
    run_verb(
        ctx, "lessons", agent, kind=kind, state=state, outcome=outcome, since=since, limit=limit
    )
