"""What `dream tasks` and `dream tune` share: the choices for one run, and the task file."""

import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from agentctl.cli.streams import STDERR, tell, write_stderr
from agentctl.core.errors import BadInput, Unreadable

if TYPE_CHECKING:
    from agentctl.learn.results import Choices
    from agentctl.operations.base import Watcher
    from agentctl.store.tasks import TuningTask

Reviewed = Annotated[
    bool, typer.Option("--reviewed", help="You have read the file, and it may go to the model.")
]
OfRuntime = Annotated[
    str | None, typer.Option(metavar="NAME", help="If two runtimes have one of that name.")
]
Project = Annotated[
    str | None,
    typer.Option(metavar="FOLDER", help="Look in its skills, and harvest only its sessions."),
]
Backend = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="The runtime to call the model through, or `command`."),
]
ModelCommand = Annotated[
    str | None, typer.Option(metavar="COMMAND", help="A program to call in place of a runtime.")
]
Model = Annotated[str | None, typer.Option(metavar="NAME", help="In place of `cron_model`.")]
Preferences = Annotated[
    str | None,
    typer.Option(metavar="TEXT", help="What you want of it, in place of the ledger's."),
]


def choices_of(
    agent: str,
    project: str | None,
    backend: str | None,
    model_command: str | None,
    model: str | None,
    preferences: str | None,
) -> "Choices | None":
    from agentctl.learn.results import Choices
    from agentctl.operations.routing import folder_for

    if model_command is not None and (backend or "command").lower() != "command":
        raise BadInput("--model-command is a back end of its own", hint="leave out --backend")
    choices = Choices(
        project=project and folder_for(agent, project),
        backend=backend,
        model_command=model_command and _command_for(agent, model_command),
        model=model,
        preferences=preferences,
    )
    # An older host takes a request that has none.
    return choices if choices != Choices() else None


def _command_for(agent: str, line: str) -> str:
    """Its program is relative to this folder, which the agent's worker is not in."""
    from agentctl.operations.routing import folder_for

    # The worker says what is wrong with a line that cannot be split.
    with suppress(ValueError):
        program, *arguments = shlex.split(line)
        return shlex.join([folder_for(agent, program) if "/" in program else program, *arguments])
    return line


def read_tasks(path: Path, is_vouched_for: bool) -> "list[TuningTask]":
    from agentctl.core.files import read_text
    from agentctl.store.tasks import MAX_FILE_BYTES, parse_tasks

    try:
        tasks, is_reviewed = parse_tasks(read_text(path, MAX_FILE_BYTES), str(path))
    except (OSError, Unreadable) as error:
        known = Unreadable.because(path, error) if isinstance(error, OSError) else error
        raise BadInput(known.message, hint=known.hint, code="bad_tasks") from error
    if not tasks:
        raise BadInput(f"{path} holds no task", hint="see docs/tuning.md", code="bad_tasks")
    if not (is_reviewed or is_vouched_for):
        raise BadInput(
            f"{path} is not marked reviewed, so it goes to no model",
            hint='read it, then make its first line {"reviewed": true}, or pass --reviewed',
            code="not_reviewed",
        )
    return tasks


@contextmanager
def counting_calls(most: int) -> "Iterator[Watcher]":
    from agentctl.operations.base import Watcher

    numbers = count(1)

    def show() -> None:
        line = f"model call {(number := next(numbers))} of at most {most}"
        if os.isatty(STDERR):
            write_stderr(f"\r{line}".encode())
        elif number % 10 == 0:
            tell("note", line)

    try:
        yield Watcher(on_model_call=show)
    finally:
        write_stderr(b"\r\x1b[K" * os.isatty(STDERR))
