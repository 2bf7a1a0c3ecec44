"""`resume`: back into a session, in its runtime and its folder."""

import os
import shlex
import signal
from typing import Annotated, NoReturn

import typer

from agentctl.cli.options import OfProject, OfRuntime, setting
from agentctl.cli.streams import escape, tell, write_lines
from agentctl.core.errors import AgentctlError, BadInput
from agentctl.core.programs import Programs
from agentctl.fleet.way_back import WayBack, way_back
from agentctl.runtimes.variables import without_session

app = typer.Typer()


@app.command()
def resume(
    ctx: typer.Context,
    session: Annotated[
        str,
        typer.Argument(metavar="SESSION", help="The session's id, the start of it, or `last`."),
    ],
    more: Annotated[
        list[str] | None,
        typer.Argument(metavar="[-- ARGUMENT...]", help="More arguments for the runtime."),
    ] = None,
    project: OfProject = None,
    runtime: OfRuntime = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only print the command, as a shell would take it.")
    ] = False,
) -> None:
    """Go on with one of your sessions, in its runtime and its folder.

    For another agent's session, it says what to run, as whom and where.

    $ agentctl resume 488eb15a
    $ agentctl resume last --project .
    $ agentctl resume 488eb15a -- --fork-session
    """
    if setting(ctx, "sample"):
        raise BadInput("the sample's sessions cannot be resumed", hint="leave out --sample")
    way = way_back(session, project, runtime)
    way.resume.words.extend(more or ())
    if dry_run:
        write_lines([escape(str(way))])
    else:
        _become(way)


def _become(way: WayBack) -> NoReturn:
    name, *arguments = way.resume.words
    if not (program := Programs(way.home.path, way.home.env).command(name)):
        raise AgentctlError(
            f"cannot resume session {way.session_id}: {name} is not installed, or not on the PATH",
            hint=f"install it, then run this again or `{way}`",
            code="no_runtime",
        )
    env = without_session(way.home.env) | way.resume.variables
    try:
        if way.cwd:
            os.chdir(way.cwd)
            env["PWD"] = way.cwd
        tell("note", f"running {way}")
        # Python ignores these, and the runtime's own commands would inherit that.
        for number in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        os.execve(program[0], [*program, *arguments], env)
    except OSError as error:
        raise AgentctlError(
            f"cannot run {shlex.join(program)} in {way.cwd or 'this folder'}: {error.strerror}",
            hint=f"check the owner and mode of {error.filename} with `ls -ld`",
        ) from error
