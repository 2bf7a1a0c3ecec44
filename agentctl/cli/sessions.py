"""`sessions AGENT ...`: an agent's transcripts."""

from typing import Annotated, Any, get_args

import typer

from agentctl.cli.options import (
    MARKDOWN,
    Agent,
    Format,
    Limit,
    OfSession,
    Roles,
    Since,
    choice,
    setting,
)
from agentctl.cli.typer_private import Context, TyperChoice
from agentctl.cli.verb import NarrowedVerb, VerbGroup, run_verb
from agentctl.core.events import Lane
from agentctl.verbs.queries import DEFAULT_SEARCH_LIMIT, MAX_CONTEXT, GapKind


class AgentFirst(VerbGroup):
    """The agent comes before the subcommand."""

    def parse_args(self, ctx: Context, args: list[str]) -> list[str]:
        if args[:1] not in (["self"], ["all"]):
            from agentctl.cli import implied

            if implied.lacks_agent_before(args, self.members):
                args = ["self", *args]
                if not ctx.resilient_parsing:
                    implied.note_a_doubt(ctx)
        return super().parse_args(ctx, args)


app = typer.Typer(cls=AgentFirst)

OfLane = Annotated[Lane | None, choice(help="Only sessions that started this way.")]
ContextLines = Annotated[
    int,
    typer.Option(
        "-C", "--context", min=0, max=MAX_CONTEXT, metavar="N", help="Add N events on each side."
    ),
]


@app.callback()
def sessions(agent: Agent) -> None:
    """Search and read an agent's sessions.

    $ agentctl sessions list
    $ agentctl sessions grep -i migration
    """


@app.command("list", cls=NarrowedVerb)
def list_sessions(
    ctx: typer.Context, since: Since = None, lane: OfLane = None, limit: Limit = 0
) -> None:
    """List sessions, the latest first.

    $ agentctl sessions list
    $ agentctl sessions list --since yesterday --lane headless
    """
    run_verb(ctx, "sessions.list", setting(ctx, "agent"), since=since, lane=lane, limit=limit)


@app.command(cls=NarrowedVerb)
def grep(
    ctx: typer.Context,
    pattern: Annotated[
        str,
        typer.Argument(
            metavar="PATTERN", help="A regular expression. If it starts with `-`, put `--` first."
        ),
    ],
    ignore_case: Annotated[
        bool, typer.Option("-i", "--ignore-case", help="Ignore letter case.")
    ] = False,
    fixed_strings: Annotated[
        bool, typer.Option("-F", "--fixed-strings", help="Take the pattern as plain text.")
    ] = False,
    role: Roles = None,
    tool: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Only this tool's calls and results. `shell`, `read`, `edit` and `web` match "
            "that kind of tool in every runtime.",
        ),
    ] = None,
    session: OfSession = None,
    since: Since = None,
    lane: OfLane = None,
    context: ContextLines = 0,
    count: Annotated[bool, typer.Option("--count", help="Only count the matching events.")] = False,
    limit: Limit = DEFAULT_SEARCH_LIMIT,
) -> None:
    """Search what was said and done, the latest first.

    The pattern is matched against the text of messages, thinking, tool calls and tool results,
    with `^` and `$` at each line. Each matching event is one item. As JSON, the default 200 can
    be over 100 kB, so a model should ask for `-o compact`.

    $ agentctl sessions grep -i migration
    $ agentctl sessions grep 'error|failed' --role tool --since 30d -C 1
    $ agentctl sessions grep -F -- --force
    """
    run_verb(
        ctx,
        "sessions.grep",
        setting(ctx, "agent"),
        pattern=pattern,
        ignore_case=ignore_case,
        fixed_strings=fixed_strings,
        role=role,
        tool=tool,
        session=session,
        since=since,
        lane=lane,
        context=context,
        count=count,
        limit=limit,
    )


class Show(NarrowedVerb):
    """Its `-o` takes `markdown` too."""

    def __init__(self, name: str | None, **attributes: Any) -> None:
        super().__init__(name, **attributes)
        [output] = (it for it in self.params if it.name == "output")
        output.type = TyperChoice([*get_args(Format), MARKDOWN], case_sensitive=False)


@app.command(cls=Show)
def show(
    ctx: typer.Context,
    session: Annotated[
        str,
        typer.Argument(metavar="SESSION", help="The session's id, the start of it, or `last`."),
    ],
    brief: Annotated[
        bool, typer.Option("--brief", help="Only the conversation, with tool calls folded.")
    ] = False,
    follow: Annotated[
        bool,
        typer.Option(
            "-f",
            "--follow",
            help="Go on with new events as they come. --limit N starts with the last N.",
        ),
    ] = False,
    event: Annotated[
        str | None, typer.Option(metavar="ID", help="Only this event, and those that -C adds.")
    ] = None,
    context: ContextLines = 0,
    since: Since = None,
    limit: Limit = 0,
) -> None:
    """Read a session, with nothing cut from its text.

    `-o markdown` gives a page to share, which is always redacted.

    $ agentctl sessions show 488eb15a
    $ agentctl sessions show last --brief
    """
    from agentctl.cli.show import show_as_it_grows, show_whole

    agent = setting(ctx, "agent")
    options = {"session": session, "brief": brief, "since": since, "limit": limit}
    if follow:
        show_as_it_grows(ctx, agent, options)
    else:
        show_whole(ctx, agent, options | {"event": event, "context": context})


@app.command(cls=NarrowedVerb)
def perms(
    ctx: typer.Context,
    all: Annotated[
        bool, typer.Option("--all", help="List each recorded decision, allowed or denied.")
    ] = False,
    approved: Annotated[
        bool, typer.Option("--approved", help="Rank what a person was asked and approved.")
    ] = False,
    since: Since = None,
    lane: OfLane = None,
    limit: Limit = 0,
) -> None:
    """List what the agent was refused, or what a person keeps approving.

    Calls are grouped by tool, command or path, lane and cause. A suggested rule is never
    applied: the table gives the command that adds it.

    $ agentctl sessions perms
    $ agentctl sessions perms --approved
    $ agentctl sessions perms --all --lane headless
    """
    agent = setting(ctx, "agent")
    run_verb(
        ctx,
        "sessions.perms",
        agent,
        all=all,
        approved=approved,
        since=since,
        lane=lane,
        limit=limit,
    )


@app.command(cls=NarrowedVerb)
def secrets(
    ctx: typer.Context, session: OfSession = None, since: Since = None, limit: Limit = 0
) -> None:
    """List the kinds of secret that each session holds.

    No value is shown, even with --no-redact.

    $ agentctl sessions secrets
    $ agentctl sessions secrets --since 30d
    """
    agent = setting(ctx, "agent")
    run_verb(ctx, "sessions.secrets", agent, session=session, since=since, limit=limit)


@app.command(cls=NarrowedVerb)
def gaps(
    ctx: typer.Context,
    kind: Annotated[GapKind | None, choice(help="Only gaps of this kind.")] = None,
    cron: Annotated[
        bool | None,
        typer.Option(help="Read scheduled sessions, or not. The default depends on the runtime."),
    ] = None,
    since: Since = None,
    limit: Limit = 50,
) -> None:
    """List failures and their fixes, corrections, repeated refusals, slow steps and wins.

    What came up in the most sessions is first. No model is called.

    $ agentctl sessions gaps --since 90d
    $ agentctl sessions gaps --kind correction
    """
    agent = setting(ctx, "agent")
    run_verb(ctx, "sessions.gaps", agent, kind=kind, cron=cron, since=since, limit=limit)
