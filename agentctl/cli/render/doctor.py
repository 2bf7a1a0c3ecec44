"""`doctor` for a person: every check of one agent, or a line for each of many; then the fixes."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import get_args

from agentctl.cli.render.status import advice
from agentctl.cli.render.table import Cell, Column, Screen, table
from agentctl.cli.streams import BOLD, DIM, GREEN, MATCH, YELLOW
from agentctl.core.figures import counted
from agentctl.core.problems import Problem
from agentctl.health.alerts import Alert, unanswered
from agentctl.verbs.health_rows import CheckRow, Result

_ORDER = get_args(Result)
_STYLES = {"fail": MATCH, "warn": YELLOW, "ok": GREEN, "skip": DIM}
_OF_THE_FLEET = ("proxy", "host")


def columns(rows: Sequence[CheckRow]) -> list[Column]:
    return [
        Column("check", [row.check for row in rows]),
        Column("result", [_cell(row.result) for row in rows]),
        Column("finding", [row.message for row in rows], least=24),
    ]


def lines(rows: Sequence[CheckRow], errors: Sequence[Problem], screen: Screen) -> Iterator[str]:
    by_agent: dict[str, list[CheckRow]] = defaultdict(list)
    for row in rows:
        if row.check not in _OF_THE_FLEET:
            by_agent[row.agent].append(row)
    if len(by_agent) > 1:
        yield from table(_overview(by_agent), screen)
        yield ""
        yield from table(columns([row for row in rows if row.check in _OF_THE_FLEET]), screen)
    else:
        yield from table(columns(rows), screen)
    for result, alert in _fixes(rows):
        yield from advice(alert, _STYLES[result], screen)
    said = [row.message for row in rows if row.check in _OF_THE_FLEET]
    for alert in unanswered(errors):
        if not any(alert.message in message for message in said):
            yield from advice(alert, MATCH, screen)
    results = Counter(row.result for row in rows)
    parts = [f"{results['ok']} passed", f"{results['fail']} failed"]
    parts += [counted(results["warn"], "warning")] * bool(results["warn"])
    if silent := {error.agent for error in errors} - by_agent.keys() - {"self"}:
        parts.append(f"{counted(len(silent), 'agent')} not checked")
    yield from ("", screen.paint(f"{', '.join(parts)}.", BOLD))


def _fixes(rows: Sequence[CheckRow]) -> Iterator[tuple[Result, Alert]]:
    """Failures first. A finding that agents share is said once, with the fix for the first."""
    alike: dict[tuple[Result, str], list[CheckRow]] = defaultdict(list)
    for row in sorted((it for it in rows if it.fix), key=lambda it: _ORDER.index(it.result)):
        alike[row.result, row.message].append(row)
    for (result, message), [first, *others] in alike.items():
        fix = f"{first.fix}; likewise for the rest" if others else str(first.fix)
        yield result, Alert(first.check, [it.agent for it in (first, *others)], message, fix)


def _cell(result: Result) -> Cell:
    return Cell(result.upper() if result == "fail" else result, _STYLES[result])


def _overview(by_agent: dict[str, list[CheckRow]]) -> list[Column]:
    worst = {
        name: min((it.result for it in rows), key=_ORDER.index) for name, rows in by_agent.items()
    }
    names = sorted(by_agent, key=lambda name: _ORDER.index(worst[name]))
    amiss = (dict.fromkeys(row.check for row in by_agent[name] if row.fix) for name in names)
    return [
        Column("agent", names, least=12, style=BOLD),
        Column("result", [_cell(worst[name]) for name in names]),
        Column("checks", [", ".join(checks) for checks in amiss], least=12),
    ]
