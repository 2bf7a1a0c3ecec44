"""`dream tune`."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from msgspec.structs import asdict

from agentctl.cli.options import OneAgent, Since
from agentctl.cli.output import format_of, print_value, tell_problems
from agentctl.cli.streams import STDERR, escape, tell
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
from agentctl.core.errors import EXIT_FAILED
from agentctl.core.figures import counted
from agentctl.core.times import parse_since

if TYPE_CHECKING:
    from agentctl.learn.results import Estimate, Tuned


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
    runtime: OfRuntime = None,
    project: Project = None,
    backend: Backend = None,
    model_command: ModelCommand = None,
    model: Model = None,
    preferences: Preferences = None,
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
    from agentctl.operations.routing import name_or_path_for, operate
    from agentctl.operations.table import EstimateTuning, Tune, TuningSubject

    since = since and parse_since(since)
    chosen = choices_of(agent, project, backend, model_command, model, preferences)
    given = read_tasks(file, reviewed) if file else None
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
    with counting_calls(cost.most_calls) as watcher:
        done = operate(agent, Tune(subject, dry_run, no_regression, chosen), watcher)
    sizes = {"training": cost.training, "held_out": cost.held_out}
    sizes |= {"more_tasks_needed": cost.more_tasks_needed or 0}
    document = asdict(done.trial) | sizes | asdict(done) | {"agent": agent, "dry_run": dry_run}
    del document["trial"]
    print_value(document, format_of(ctx), lambda: _report(agent, done, dry_run))
    tell_problems("warning", done.warnings)
    tell_problems("error", done.errors)
    ctx.exit(EXIT_FAILED if done.errors else 0)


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
    from agentctl.learn.tune.gate import LEAST_HELD_OUT, LEAST_TASKS

    if cost.held_out < LEAST_HELD_OUT:
        lacking = cost.more_tasks_needed
        how_many = counted(lacking, "more task is", "more tasks are") if lacking else "more are"
        tell(
            "warning",
            f"{how_many} needed: with fewer than {LEAST_HELD_OUT} held-out tasks no edit can pass, "
            "and the result is at best `unverified`; see `dream tasks --draft`",
        )
        if cost.harvested:
            tell(
                "note",
                f"an import takes the place of the {counted(cost.harvested, 'harvested task')}, so "
                f"import {LEAST_TASKS} new ones, or also what `dream tasks --export` gives",
            )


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
