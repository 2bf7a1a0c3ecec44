"""Carrying out a spec in the home of the user that this runs as. Root starts it as the agent."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from agentctl.apply import crontab
from agentctl.apply.plan import PlannedChange
from agentctl.apply.result import ApplyResult, describe
from agentctl.apply.spec import Spec, own_view
from agentctl.apply.survey import plan_of, read_present
from agentctl.core.errors import AgentctlError
from agentctl.core.home import Home
from agentctl.core.locks import locked
from agentctl.core.problems import Problems
from agentctl.core.scratch import clear_scratch
from agentctl.core.writes import replace_file, storing
from agentctl.fleet.local import home_of

_LOCK_SECONDS = 20


def carry_out(spec: Spec) -> ApplyResult:
    """`changes` holds what was written before any error."""
    name = spec.member.name
    problems, result = Problems(name), ApplyResult()
    try:
        caller = Home.of_caller()
        home = home_of(spec.member, caller if name == "self" else own_view(caller))
        plan = plan_of(spec, home)
        for finding in plan.findings:
            problems.warn(finding.code, "; ".join(filter(None, [finding.message, finding.hint])))
        if spec.dry_run:
            result.changes = [describe(name, change) for change in plan.changes]
        elif plan.changes:
            with locked(home.path, "apply", _LOCK_SECONDS):
                for change in execute(plan.changes, home.path):
                    result.changes.append(describe(name, change))
        result.agents.append(name)
    except AgentctlError as error:
        problems.error(error)
    result.warnings, result.errors = problems.warnings, problems.errors
    return result


def execute(changes: Sequence[PlannedChange], home: Path) -> Iterator[PlannedChange]:
    """Yields each change once it is made."""
    for change in changes:
        _check_unchanged(change, home)
    for change in changes:
        _check_unchanged(change, home)
        if change.path is None:
            crontab.write(change.after)
        elif change.after is not None:
            target = change.path.resolve()
            clear_scratch(target.parent, target.name, is_only_writer=True)
            replace_file(change.path, change.after, check=partial(_check_unchanged, change, home))
        else:
            with storing(change.path):
                change.path.unlink()
        yield change


def _check_unchanged(change: PlannedChange, home: Path) -> None:
    # The agent may edit a file after planning; refuse rather than lose that edit.
    if (read_present(change.path) if change.path else crontab.read(home)) != change.before:
        raise AgentctlError(
            f"left {change.path or 'the crontab'} alone: it changed after the plan was made",
            hint="apply again",
            code="changed_since_plan",
        )
