"""`dream tasks` and `dream tune`."""

import os
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from msgspec.structs import asdict

from agentctl.cli.options import OneAgent, Since
from agentctl.cli.output import format_of, print_items, print_value, tell_problems
from agentctl.cli.streams import STDERR, escape, tell, write_stderr
from agentctl.core.errors import EXIT_FAILED, BadInput, Unreadable
from agentctl.core.figures import counted
from agentctl.core.times import parse_since

if TYPE_CHECKING:
    from agentctl.learn.results import Estimate, Tuned
    from agentctl.store.tasks import TuningTask

Reviewed = Annotated[
    bool, typer.Option("--reviewed", help="You have read the file, and it may go to the model.")
]


def tasks(
    ctx: typer.Context,
    agent: OneAgent,
    since: Since = None,
    export: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write them to a new file, to review.")
    ] = None,
    import_: Annotated[
        Path | None,
        typer.Option("--import", metavar="FILE", help="From now on, use this file's tasks."),
    ] = None,
    for_: Annotated[
        str | None,
        typer.Option("--for", metavar="NAME", help="The skill or memory that the import is for."),
    ] = None,
    reviewed: Reviewed = False,
    forget: Annotated[
        bool, typer.Option("--forget", help="Take back every import, or that --for one.")
    ] = False,
) -> None:
    """List the tasks that edits are tested on: those imported, else requests that recur.

    Requests are taken from the last 30 days, unless you give --since.

    $ agentctl dream tasks --since 90d --export tasks.jsonl
    $ agentctl dream tasks --import tasks.jsonl --for write-brief
    """
    from agentctl.operations.routing import operate
    from agentctl.operations.table import ImportTasks, ListTasks

    if sum(map(bool, (export, import_, forget))) > 1 or (for_ and not (import_ or forget)):
        raise BadInput(
            "cannot use those options together",
            hint="give one of --export, --import and --forget; --for goes with the last two",
        )
    if import_ or forget:
        given = _read(import_, reviewed) if import_ else []
        found = operate(agent, ImportTasks(given, name=for_))
        tell("note", f"imported {len(given)} tasks" if import_ else "the import is forgotten")
    else:
        found = operate(agent, ListTasks(since and parse_since(since)))
    if export and found.tasks:
        _export(export, found.tasks)
    elif export:
        tell("warning", f"there are no tasks, so {export} was not written")
    items = [{"agent": agent, **asdict(task)} for task in found.tasks]
    print_items(ctx, items, lambda: _table(found.tasks), warnings=found.warnings)


def tune(
    ctx: typer.Context,
    agent: OneAgent,
    name: Annotated[
        str,
        typer.Argument(
            metavar="NAME",
            help="Any skill, a learned memory, or the path of a SKILL.md, AGENTS.md or CLAUDE.md.",
        ),
    ],
    file: Annotated[
        Path | None, typer.Option("--tasks", metavar="FILE", help="Use this file's tasks.")
    ] = None,
    reviewed: Reviewed = False,
    since: Since = None,
    runtime: Annotated[
        str | None, typer.Option(metavar="NAME", help="If two runtimes have one of that name.")
    ] = None,
    project: Annotated[
        str | None,
        typer.Option(metavar="FOLDER", help="Look in its skills, and harvest only its sessions."),
    ] = None,
    backend: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The runtime to call the model through, or `command`."),
    ] = None,
    model_command: Annotated[
        str | None, typer.Option(metavar="COMMAND", help="A program to call in place of a runtime.")
    ] = None,
    model: Annotated[
        str | None, typer.Option(metavar="NAME", help="In place of `cron_model`.")
    ] = None,
    preferences: Annotated[
        str | None,
        typer.Option(metavar="TEXT", help="What the edit must respect, in place of the ledger's."),
    ] = None,
    no_regression: Annotated[
        bool, typer.Option("--no-regression", help="Refuse an edit that makes any task worse.")
    ] = False,
    estimate: Annotated[
        bool, typer.Option("--estimate", help="Only say what it needs: tasks, calls and tokens.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Call the model, but stage nothing.")
    ] = False,
    yes: Annotated[bool, typer.Option("-y", "--yes", help="On a terminal, do not ask.")] = False,
) -> None:
    """Look for a small edit to a skill or instructions, and stage it if it wins on held-out tasks.

    An edit of what a person wrote always waits for `curate adopt`, and the file stays theirs.

    $ agentctl dream tune write-brief --estimate
    $ agentctl dream tune write-brief --tasks tasks.jsonl --no-regression
    $ agentctl dream tune ./AGENTS.md --tasks tasks.jsonl --backend pi --model local/qwen
    """
    from agentctl.learn.results import Choices
    from agentctl.operations.base import Watcher
    from agentctl.operations.routing import folder_for, name_or_path_for, operate
    from agentctl.operations.table import EstimateTuning, Tune, TuningSubject

    since = since and parse_since(since)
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
    chosen = choices if choices != Choices() else None
    given = _read(file, reviewed) if file else None
    subject = TuningSubject(name_or_path_for(agent, name), runtime, since, given)
    cost = operate(agent, EstimateTuning(subject, chosen))
    plan = _plan(cost)
    _warn_of_too_few(cost)
    if estimate:
        document = {"schema": 1, "agent": agent, **asdict(cost)}
        print_value(document, format_of(ctx), lambda: [escape(f"{plan}.")])
        return
    tell("note", plan)
    if not yes and os.isatty(0) and os.isatty(STDERR) and not typer.confirm("Go on?", err=True):
        return
    watcher = Watcher(on_model_call=_progress(cost.most_calls))
    done = operate(agent, Tune(subject, dry_run, no_regression, chosen), watcher)
    write_stderr(b"\r\x1b[K" * os.isatty(STDERR))
    sizes = {"training": cost.training, "held_out": cost.held_out}
    sizes |= {"more_tasks_needed": cost.more_tasks_needed or 0}
    document = asdict(done.trial) | sizes | asdict(done) | {"agent": agent, "dry_run": dry_run}
    del document["trial"]
    print_value(document, format_of(ctx), lambda: _report(agent, done, dry_run))
    tell_problems("warning", done.warnings)
    tell_problems("error", done.errors)
    ctx.exit(EXIT_FAILED if done.errors else 0)


def _read(path: Path, is_vouched_for: bool) -> "list[TuningTask]":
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


def _export(path: Path, tasks: "Sequence[TuningTask]") -> None:
    from agentctl.core.writes import replace_file
    from agentctl.store.tasks import render_tasks

    if os.path.lexists(path):
        raise BadInput(f"{path} exists, and may hold your edits", hint="name a new file")
    if not _created_by_the_person(path, content := render_tasks(tasks)):
        replace_file(path, content)
    tell("note", f"wrote {len(tasks)} tasks to {path}; mark it reviewed, then --import it")


def _created_by_the_person(path: Path, content: bytes) -> bool:
    """Under sudo it is they who must read and edit it, unless only root may write there."""
    import subprocess

    from agentctl.fleet.ssh.login import as_operator

    if not (person := as_operator()):
        return False
    command = ["/bin/sh", "-Cc", 'cat > "$1"', "sh", str(path)]
    done = subprocess.run(command, input=content, capture_output=True, umask=0o077, **person)
    return not done.returncode


def _command_for(agent: str, line: str) -> str:
    """Its program is relative to this folder, which the agent's worker is not in."""
    from agentctl.operations.routing import folder_for

    # The worker says what is wrong with a line that cannot be split.
    with suppress(ValueError):
        program, *arguments = shlex.split(line)
        return shlex.join([folder_for(agent, program) if "/" in program else program, *arguments])
    return line


def _plan(cost: "Estimate") -> str:
    plan = (
        f"{cost.training} training and {cost.held_out} held-out tasks: "
        f"at most {cost.most_calls} model calls"
    )
    if cost.tokens is None:
        return plan
    through = "the model command" if cost.backend == "command" else cost.backend
    return (
        f"{plan} of the {cost.calls_left:,} left today, and about {cost.tokens:,} tokens of "
        f"{cost.tokens_left:,}, through {through}" + (f" on {cost.model}" if cost.model else "")
    )


def _warn_of_too_few(cost: "Estimate") -> None:
    from agentctl.learn.tune.gate import LEAST_HELD_OUT

    if cost.held_out < LEAST_HELD_OUT:
        lacking = cost.more_tasks_needed
        how_many = counted(lacking, "more task is", "more tasks are") if lacking else "more are"
        tell(
            "warning",
            f"{how_many} needed: with fewer than {LEAST_HELD_OUT} held-out tasks no edit can pass, "
            "and the result is at best `unverified`",
        )


def _progress(most: int) -> Callable[[], None]:
    numbers = count(1)

    def show() -> None:
        line = f"model call {(number := next(numbers))} of at most {most}"
        if os.isatty(STDERR):
            write_stderr(f"\r{line}".encode())
        elif number % 10 == 0:
            tell("note", line)

    return show


def _table(tasks: "Sequence[TuningTask]") -> Iterator[str]:
    from agentctl.cli.render.table import Column, Screen, table

    judges = [", ".join(f"{c.op} {c.arg}" for c in it.judge.checks) or "rubric" for it in tasks]
    columns = [
        Column("task id", [str(task.task_id) for task in tasks], least=12, drop=2),
        Column("sessions", [len(task.sessions) or None for task in tasks]),
        Column("for", [task.skill for task in tasks], least=14, drop=1),
        Column("judge", judges, least=16),
        Column("request", [task.task for task in tasks], least=30),
    ]
    return table(columns, Screen.of_stdout())


def _report(agent: str, done: "Tuned", dry_run: bool) -> Iterator[str]:
    from agentctl.cli.render.curating import diff_lines

    trial = done.trial
    yield from [*diff_lines(done.diff), ""] if done.diff else []
    yield escape(f"{trial.name}: {trial.reason}. {counted(trial.calls, 'model call')}.")
    if trial.status == "composed":
        yield escape(f"Adopted. To undo it: agentctl curate rollback {agent} {trial.name}")
    elif trial.candidate:
        yield escape(f"To apply it: agentctl curate adopt {agent} {trial.candidate}")
    else:
        yield f"{'Dry run: nothing' if dry_run else 'Nothing'} was staged."
