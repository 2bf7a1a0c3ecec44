"""`dream tasks`."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from msgspec.structs import asdict

from agentctl.cli.options import OneAgent, Since
from agentctl.cli.output import print_items
from agentctl.cli.streams import tell
from agentctl.cli.tuning_options import (
    Backend,
    Model,
    ModelCommand,
    OfRuntime,
    Preferences,
    Project,
    Reviewed,
    choices_of,
    counting_calls,
    read_tasks,
)
from agentctl.core.errors import BadInput
from agentctl.core.figures import counted
from agentctl.core.times import parse_since

if TYPE_CHECKING:
    from agentctl.learn.results import Choices, Listing
    from agentctl.store.tasks import TuningTask


def tasks(
    ctx: typer.Context,
    agent: OneAgent,
    since: Since = None,
    export: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write them to a new file, to review.")
    ] = None,
    draft: Annotated[
        int | None,
        typer.Option(metavar="N", help="Have a model draft N tasks, with --for and --export."),
    ] = None,
    import_: Annotated[
        Path | None,
        typer.Option("--import", metavar="FILE", help="Add this file's tasks to those in use."),
    ] = None,
    for_: Annotated[
        str | None,
        typer.Option(
            "--for",
            metavar="NAME",
            help="The skill or memory that they are for, or the path of a SKILL.md, AGENTS.md or "
            "CLAUDE.md.",
        ),
    ] = None,
    runtime: OfRuntime = None,
    project: Project = None,
    backend: Backend = None,
    model_command: ModelCommand = None,
    model: Model = None,
    preferences: Preferences = None,
    reviewed: Reviewed = False,
    replace: Annotated[
        bool, typer.Option("--replace", help="Import in place of the same skill's earlier tasks.")
    ] = False,
    forget: Annotated[
        bool, typer.Option("--forget", help="Take back every import, or those --for one.")
    ] = False,
) -> None:
    """List, draft or import the tasks that edits are tested on.

    Those imported are used, or else the requests that recur in the last 30 days, or --since.

    $ agentctl dream tasks --since 90d --export tasks.jsonl
    $ agentctl dream tasks --draft 40 --for write-brief --export drafts.jsonl
    $ agentctl dream tasks --import tasks.jsonl --for write-brief
    """
    from agentctl.operations.routing import name_or_path_for, operate
    from agentctl.operations.table import ImportTasks, ListTasks

    if sum(map(bool, (export, import_, forget))) > 1 or (replace and not import_):
        raise BadInput(
            "cannot use those options together",
            hint="give one of --export, --import and --forget; --replace goes with --import",
        )
    if draft is None and (backend or model_command or model or preferences):
        raise BadInput("no model is called without --draft", hint="leave out the model's options")
    if export:
        _check_is_new(export)
    name = for_ and name_or_path_for(agent, for_)
    choices = choices_of(agent, project, backend, model_command, model, preferences)
    if draft is not None:
        found = _draft(agent, draft, name, runtime, export, choices)
    elif import_ or forget:
        given = read_tasks(import_, reviewed) if import_ else []
        found = operate(agent, ImportTasks(given, name, runtime, choices, replace))
        tell("note", found.summary)
    else:
        found = operate(agent, ListTasks(since and parse_since(since), name, runtime, choices))
    if export and found.tasks:
        _export(export, found.tasks)
    elif export:
        tell("warning", f"there are no tasks, so {export} was not written")
    items = [{"agent": agent, **asdict(task)} for task in found.tasks]
    print_items(
        ctx, items, lambda: _table(found.tasks), errors=found.errors, warnings=found.warnings
    )


def _draft(
    agent: str,
    number: int,
    name: str | None,
    runtime: str | None,
    export: Path | None,
    choices: "Choices | None",
) -> "Listing":
    from agentctl.learn.tune.draft_replies import most_calls
    from agentctl.operations.routing import operate
    from agentctl.operations.table import DraftTasks
    from agentctl.store.tasks import MAX_TASKS

    if not (name and export and 0 < number <= MAX_TASKS):
        raise BadInput(
            f"--draft needs a number from 1 to {MAX_TASKS}, --for, and --export",
            hint=f"run `agentctl dream tasks {agent} --draft 40 --for NAME --export drafts.jsonl`",
        )
    with counting_calls(most_calls(number)) as watcher:
        found = operate(agent, DraftTasks(name, runtime, number, choices), watcher)
    tell("note", found.summary)
    return found


def _check_is_new(path: Path) -> None:
    """Before any model call too, since what it gives is kept nowhere else."""
    if os.path.lexists(path):
        raise BadInput(f"{path} exists, and may hold your edits", hint="name a new file")
    folder = next(it for it in path.absolute().parents if os.path.lexists(it))
    if not (os.path.isdir(folder) and os.access(folder, os.W_OK | os.X_OK)):
        raise BadInput(f"cannot write in {folder}", hint="name a file in a folder of yours")


def _export(path: Path, tasks: "Sequence[TuningTask]") -> None:
    from agentctl.core.writes import replace_file
    from agentctl.store.tasks import render_tasks

    _check_is_new(path)
    if not _created_by_the_person(path, content := render_tasks(tasks)):
        replace_file(path, content)
    wrote = f"wrote {counted(len(tasks), 'task')} to {path}"
    tell("note", f"{wrote}; read it, mark it reviewed, then --import it")


def _created_by_the_person(path: Path, content: bytes) -> bool:
    """Under sudo it is they who must read and edit it, unless only root may write there."""
    import subprocess

    from agentctl.fleet.ssh.login import as_operator

    if not (person := as_operator()):
        return False
    command = ["/bin/sh", "-Cc", 'cat > "$1"', "sh", str(path)]
    done = subprocess.run(command, input=content, capture_output=True, umask=0o077, **person)
    return not done.returncode


def _table(tasks: "Sequence[TuningTask]") -> Iterator[str]:
    from agentctl.cli.render.table import Column, Screen, table

    judges = [", ".join(f"{c.op} {c.arg}" for c in it.judge.checks) or "rubric" for it in tasks]
    columns = [
        Column("task id", [str(task.task_id) for task in tasks], least=12, drop=2),
        Column("sessions", [len(task.sessions) or None for task in tasks]),
        Column("for", [task.skill for task in tasks], least=14, drop=1, keep_end=True),
        Column("origin", ["drafted" if task.drafted else None for task in tasks]),
        Column("judge", judges, least=16),
        Column("request", [task.task for task in tasks], least=30),
    ]
    return table(columns, Screen.of_stdout())
