"""`doctor`: what would keep an agent from learning, and the command that fixes it."""

from typing import Annotated

import typer

from agentctl.cli.options import AGENT, Limit, setting
from agentctl.cli.output import exit_status, format_of, print_answer, tell_problems
from agentctl.cli.streams import write_lines
from agentctl.cli.verb import Verb, ask_verb, old_places
from agentctl.core.errors import EXIT_DIFFERS, AgentctlError, BadInput
from agentctl.core.problems import Problem
from agentctl.fleet.proxy import NoProxy
from agentctl.verbs.answer import Answer
from agentctl.verbs.health_rows import CheckRow

app = typer.Typer()


@app.command(cls=Verb)
def doctor(
    ctx: typer.Context,
    agent: Annotated[str | None, AGENT] = None,
    call_model: Annotated[
        bool,
        typer.Option("--call-model", help="Also try its models, with two small calls a runtime."),
    ] = False,
    limit: Limit = 0,
) -> None:
    """Check all that learning depends on. Each failure names its fix, and gives exit status 5.

    With no agent, it asks every agent that you may read. Only `--call-model` spends or writes
    anything, and that is for the agent's own user, or root.

    $ agentctl doctor
    $ agentctl doctor self
    """
    is_sample = setting(ctx, "sample")
    if call_model and is_sample:
        raise BadInput("the sample has no model to call", hint="leave out --call-model")
    try:
        answer = ask_verb(ctx, "doctor", agent, {"limit": limit})
    except NoProxy as error:
        answer = Answer.of_failure(Problem("self", error.code, error.message, error.hint))
    if call_model:
        answer.items = _with_calls(answer.items)
    if agent != "self" and not is_sample:
        from agentctl.health.from_outside import add_fleet_checks

        add_fleet_checks(answer)
    answer.items += [
        CheckRow(agent=it.agent, check="old_place", result="warn", message=it.message, fix=it.hint)
        for it in old_places(ctx, agent)
    ]
    if answer.items and format_of(ctx) == "table":
        from agentctl.cli.render.doctor import lines
        from agentctl.cli.render.table import Screen

        write_lines(lines(answer.items, answer.errors, Screen.of_stdout()))
        tell_problems("warning", answer.warnings)
    else:
        print_answer(answer, format_of(ctx))
    has_failed = any(row.result == "fail" for row in answer.items)
    ctx.exit(exit_status(answer) or (EXIT_DIFFERS if has_failed else 0))


def _with_calls(rows: list[CheckRow]) -> list[CheckRow]:
    for agent in dict.fromkeys(row.agent for row in rows):
        called = _call_models(agent)
        # What was just tried outranks what the journal said.
        if any(row.result != "warn" for row in called):
            rows = [it for it in rows if it.agent != agent or not _is_about_past_calls(it)]
        rows += called
    return sorted(rows, key=lambda row: row.agent)


def _call_models(agent: str) -> list[CheckRow]:
    from agentctl.operations.routing import operate
    from agentctl.operations.table import CallModels

    try:
        rows = operate(agent, CallModels())
    except AgentctlError as error:
        message = f"no model was called: {error.message}"
        return [
            CheckRow(agent=agent, check="model", result="warn", message=message, fix=error.hint)
        ]
    for row in rows:
        row.agent = agent
    return rows


def _is_about_past_calls(row: CheckRow) -> bool:
    """A model that the runtime ignores is still ignored, though another has answered."""
    return row.check == "model" and (not row.fix or "--call-model" in row.fix)
