"""Carrying out an order in the home of the user that this runs as. Root starts it as the agent."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path

from agentctl.apply import crontab
from agentctl.apply.describe import describe
from agentctl.apply.order import Order, Outcome
from agentctl.apply.ordering import own_view
from agentctl.apply.plan import Write
from agentctl.apply.survey import read_present, survey_of
from agentctl.core.errors import AgentctlError
from agentctl.core.home import Home
from agentctl.core.locks import locked
from agentctl.core.problems import Problems
from agentctl.core.writes import replace_file, storing
from agentctl.fleet.local import home_of

_LOCK_SECONDS = 20


def carry_out(order: Order) -> Outcome:
    """`changes` holds what was written before any error."""
    name = order.member.name
    problems, outcome = Problems(name), Outcome()
    try:
        caller = Home.of_caller()
        home = home_of(order.member, caller if name == "self" else own_view(caller))
        writes = plan(order, home, problems)
        is_idle = order.dry_run or not writes
        with nullcontext() if is_idle else locked(home.path, "apply", _LOCK_SECONDS):
            for write in writes if is_idle else execute(writes, home.path):
                outcome.changes.append(describe(name, write))
        outcome.agents.append(name)
    except AgentctlError as error:
        problems.error(error)
    outcome.warnings, outcome.errors = problems.warnings, problems.errors
    return outcome


def plan(order: Order, home: Home, problems: Problems) -> list[Write]:
    survey = survey_of(order, home)
    for finding in survey.findings:
        problems.warn(finding.code, "; ".join(filter(None, [finding.message, finding.hint])))
    return survey.writes


def execute(writes: Sequence[Write], home: Path) -> Iterator[Write]:
    """Yields each write once it is made."""
    for write in writes:
        _check_unchanged(write, home)
    for write in writes:
        _check_unchanged(write, home)
        if write.path is None:
            crontab.write(write.after)
        elif write.after is not None:
            replace_file(write.path, write.after)
        else:
            with storing(write.path):
                write.path.unlink()
        yield write


def _check_unchanged(write: Write, home: Path) -> None:
    # The agent may edit a file after planning; refuse rather than lose that edit.
    if (read_present(write.path) if write.path else crontab.read(home)) != write.before:
        raise AgentctlError(
            f"left {write.path or 'the crontab'} alone: it changed after the plan was made",
            hint="apply again",
            code="changed_since_plan",
        )
