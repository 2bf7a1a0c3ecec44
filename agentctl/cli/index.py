"""`index ...`: the upkeep of what `recall` searches."""

import os
import sys
from typing import Annotated

import typer

from agentctl.cli.commands import Printing
from agentctl.cli.options import OneAgent, agent_argument
from agentctl.cli.output import format_of, print_value, progress_bar, tell_problems
from agentctl.cli.streams import escape
from agentctl.core.errors import EXIT_PARTIAL, BadInput, Denied
from agentctl.operations.base import Watcher
from agentctl.operations.routing import operate
from agentctl.operations.table import ForgetSession, NameInFleet, SetRecallUrl, UpdateIndex

app = typer.Typer()

_MAX_URL_CHARS = 1 << 16

Whose = Annotated[str | None, agent_argument("`self`, or as root an agent of any host.")]
Agentd = Annotated[
    bool, typer.Option("--agentd", help="In place of an agent: the one role that reads them all.")
]


@app.callback()
def index() -> None:
    """Keep up the index that `recall` searches.

    $ agentctl index update
    $ agentctl index forget 488eb15a
    """


@app.command(cls=Printing)
def update(
    ctx: typer.Context,
    agent: OneAgent,
    rebuild: Annotated[
        bool,
        typer.Option(
            "--rebuild", help="Build it anew, from the transcripts and all that can be read of it."
        ),
    ] = False,
) -> None:
    """Index what is new, now. Each night does so too, and so does an agent's own `recall`.

    $ sudo agentctl index update ada
    """
    _run(ctx, agent, UpdateIndex(rebuild))


@app.command(cls=Printing)
def forget(
    ctx: typer.Context,
    agent: OneAgent,
    session: Annotated[
        str, typer.Argument(metavar="SESSION", help="The session's id, or the start of it.")
    ],
) -> None:
    """Erase a session from the index, for good. Its transcript is left alone.

    $ agentctl index forget 488eb15a
    """
    _run(ctx, agent, ForgetSession(session))


@app.command(cls=Printing)
def connect(ctx: typer.Context, agent: Whose = None, agentd: Agentd = False) -> None:
    """Give an agent, or agentd, a role in PostgreSQL, and its URL.

    It reads an administrator's URL from standard input, and does not keep it. Run it again for a
    new password.

    $ sudo agentctl index connect ada < admin.url
    $ sudo agentctl index connect --agentd < admin.url
    """
    from agentctl.recall.roles import grant

    name = _name(agent, agentd)
    path = _keep(agent, grant(_admin_url(), name))
    said = f"Connected {name or 'agentd'}. Its URL is in {path}."
    document = {"schema": 1, "agent": agent, "path": path}
    print_value(document, format_of(ctx), lambda: [escape(said)])


@app.command(cls=Printing)
def disconnect(ctx: typer.Context, agent: Whose = None, agentd: Agentd = False) -> None:
    """Drop an agent's role and rows from PostgreSQL. The index in its home stays.

    It reads an administrator's URL from standard input.

    $ sudo agentctl index disconnect ada < admin.url
    """
    from agentctl.recall.roles import revoke

    name = _name(agent, agentd)
    changed = revoke(_admin_url(), name)
    _keep(agent, None)
    said = f"Disconnected {name or 'agentd'}." if changed else "It had no role in that database."
    document = {"schema": 1, "agent": agent, "changed": changed}
    print_value(document, format_of(ctx), lambda: [escape(said)])


def _run(ctx: typer.Context, agent: str, operation: UpdateIndex | ForgetSession) -> None:
    with progress_bar() as progress:
        done = operate(agent, operation, Watcher(on_progress=progress))
    said = f"Forgot {done.session_id}. " if done.session_id else ""
    said += "" if done.salvaged is None else f"Kept {done.salvaged:,} from the old index. "
    said += (
        f"The index has {done.messages:,} messages: {done.added:,} new, {done.removed:,} erased."
    )
    said += "" if done.sent is None else f" Sent {done.sent:,} to PostgreSQL."
    print_value(done, format_of(ctx), lambda: [escape(said)])
    tell_problems("warning", done.warnings)
    tell_problems("error", done.errors)
    ctx.exit(EXIT_PARTIAL if done.errors else 0)


def _name(agent: str | None, agentd: bool) -> str | None:
    """None for agentd. Raises now if the URL could not be kept, before a password has changed."""
    if bool(agent) == agentd:
        raise BadInput("give an agent or --agentd, but not both", hint="run it once for each")
    if not agent:
        if os.geteuid():
            raise Denied("only root may do this for agentd", hint="run it with sudo")
        return None
    name = operate(agent, NameInFleet())
    # A worker's word is not taken for whose role it gets.
    return name if agent == "self" else agent


def _keep(agent: str | None, url: str | None) -> str:
    from agentctl.recall.settings import URL_FILE, keep_url
    from agentctl.store.places import config_dir

    if agent:
        return operate(agent, SetRecallUrl(url))
    return keep_url(config_dir() / URL_FILE, url)


def _admin_url() -> str:
    """Never an argument, which `ps` would show."""
    if sys.stdin.isatty():
        return str(typer.prompt("An administrator's URL", hide_input=True, err=True)).strip()
    if not (url := sys.stdin.buffer.read(_MAX_URL_CHARS).decode("utf-8-sig", "replace").strip()):
        raise BadInput(
            "there is no URL on standard input",
            hint="give one such as postgresql://USER:PASSWORD@HOST/DATABASE, with `< FILE`",
        )
    return url
