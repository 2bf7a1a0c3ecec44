"""Carrying out a spec in the home of the user that this runs as. Root starts it as the agent."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from agentctl.apply import crontab
from agentctl.apply.library.run import install
from agentctl.apply.library.writing import ChangedSincePlan
from agentctl.apply.plan import PlannedChange
from agentctl.apply.result import ApplyResult, Change, describe
from agentctl.apply.rules import DENY_NOT_ENFORCED
from agentctl.apply.spec import Spec, own_view
from agentctl.apply.survey import plan_of, read_present
from agentctl.core.errors import AgentctlError
from agentctl.core.home import Home
from agentctl.core.locks import locked
from agentctl.core.problems import Problems
from agentctl.core.scratch import clear_scratch
from agentctl.core.writes import replace_file, storing
from agentctl.fleet.local import home_of
from agentctl.runtimes.knowledge import SKILL_FILE

_LOCK_SECONDS = 20


def carry_out(spec: Spec) -> ApplyResult:
    """`changes` holds what was written before any error."""
    name = spec.member.name
    problems, result = Problems(name), ApplyResult()
    # Each by itself, so that a broken settings file cannot keep a bad copy in a home.
    for part in (_set_up, install):
        try:
            caller = Home.of_caller()
            home = home_of(spec.member, caller if name == "self" else own_view(caller))
            for change in part(spec, home, problems):
                result.changes.append(change)
        except AgentctlError as error:
            problems.error(error)
    result.warnings, result.errors = problems.warnings, problems.errors
    result.agents = [] if result.errors else [name]
    return result


def _set_up(spec: Spec, home: Home, problems: Problems) -> Iterator[Change]:
    if spec.is_library_only:
        return
    name, plan = spec.member.name, plan_of(spec, home)
    for finding in plan.findings:
        if finding.code == DENY_NOT_ENFORCED:
            problems.add(finding)
        else:
            problems.warn(finding.code, "; ".join(filter(None, [finding.message, finding.hint])))
    if spec.dry_run:
        yield from (describe(name, change) for change in plan.changes)
    elif plan.changes:
        with locked(home.path, "apply", _LOCK_SECONDS):
            yield from (describe(name, change) for change in execute(plan.changes, home.path))


def execute(changes: Sequence[PlannedChange], home: Path) -> Iterator[PlannedChange]:
    """Yields each change once it is made."""
    for change in changes:
        _check_unchanged(change, home)
    for change in changes:
        if change.meanwhile:
            _make(change._replace(after=change.meanwhile), home)
    for change in changes:
        _make(change._replace(before=change.meanwhile or change.before), home)
        yield change


def _make(change: PlannedChange, home: Path) -> None:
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
        if change.path.name == SKILL_FILE:
            # Litter may keep it.
            with suppress(OSError):
                change.path.parent.rmdir()


def _check_unchanged(change: PlannedChange, home: Path) -> None:
    # The agent may edit a file after planning; refuse rather than lose that edit.
    if (read_present(change.path) if change.path else crontab.read(home)) != change.before:
        raise ChangedSincePlan(change.path or "the crontab")
