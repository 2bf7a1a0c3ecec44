"""Runs a program's root command, and turns every failure into a message and an exit status."""

import atexit
import os
import sys
from contextlib import suppress
from typing import NoReturn

import typer

from agentctl.cli.commands import Documented, Group
from agentctl.cli.options import BAD_USAGE, Format, setting
from agentctl.cli.output import for_this_user, format_of, print_answer
from agentctl.cli.streams import CannotWrite, ReaderLeft, tell, write_stderr
from agentctl.cli.typer_private import Context, NoArgsIsHelpError, UsageError
from agentctl.core.errors import EXIT_BAD_INPUT, AgentctlError
from agentctl.core.problems import Problem
from agentctl.verbs.answer import Answer

EXIT_INTERRUPTED = 130


def run_and_exit(root: Group) -> NoReturn:
    trail: list[Context] = []
    status: int | None = None
    # Registered first, so that it runs after the libraries' own.
    atexit.register(lambda: _leave_threads(status))
    status = run(root, sys.argv[1:], trail)
    if trail and _prints_document(trail[-1]):
        # A verb holds nothing unwritten, and taking the interpreter apart costs milliseconds.
        os._exit(status)
    sys.exit(status)


def _leave_threads(status: int | None) -> None:
    """Python would end a daemon thread by unwinding it, which aborts inside a Rust library."""
    import threading

    if status is not None and threading.active_count() > 1:
        os._exit(status)


def run(root: Group, words: list[str], trail: list[Context]) -> int:
    """The exit status. `trail` gains the context of each command that was reached."""
    name = str(root.name)
    try:
        if os.getenv(f"_{name.upper()}_COMPLETE"):
            from agentctl.cli.completion import complete

            return complete(root)
        with root.make_context(name, list(words), obj=trail) as ctx:
            root.invoke(ctx)
    except typer.Exit as done:
        return done.exit_code
    except (KeyboardInterrupt, typer.Abort):
        return EXIT_INTERRUPTED
    except ReaderLeft:
        return 0
    except NoArgsIsHelpError as error:
        write_stderr(f"{error.message}\n".encode())
        return EXIT_BAD_INPUT
    except UsageError as error:
        from agentctl.cli.mistakes import explain, format_in

        return _report(explain(error, trail[-1], words), trail[-1], format_in(words))
    except Exception as error:
        if os.getenv("AGENTCTL_DEBUG") == "1":
            raise
        reached = trail[-1] if trail else None
        return _report(AgentctlError.unexpected(error), reached, format_of(reached))
    return 0


def _report(error: AgentctlError, ctx: Context | None, format: Format) -> int:
    if _prints_document(ctx) and format != "table" and not isinstance(error, CannotWrite):
        # On a line that could not be parsed, the word in the agent's place may be anything.
        agent = None if error.code == BAD_USAGE else setting(ctx, "agent")
        problem = Problem(agent or "self", error.code, error.message, error.hint)
        with suppress(ReaderLeft, CannotWrite):
            print_answer(Answer.of_failure(problem), format)
            return error.exit_status
    tell("error", error.message)
    tell("hint", for_this_user(error.hint))
    return error.exit_status


def _prints_document(ctx: Context | None) -> bool:
    return bool(ctx and isinstance(ctx.command, Documented) and ctx.command.prints_document)
