"""Holding a home against an order, for `apply`, `diff` and `doctor`. Nothing here writes."""

from pathlib import Path
from typing import NamedTuple

from agentctl.apply import crontab
from agentctl.apply.checks import check_integrations, check_unattended
from agentctl.apply.order import Order
from agentctl.apply.plan import Files, Wanted, Write, paths_to_read, plan_crontab, plan_files
from agentctl.apply.record import read_record, record_path
from agentctl.apply.wanted import settings_for, wanted_of
from agentctl.core.errors import Unreadable
from agentctl.core.files import read_bytes
from agentctl.core.home import Home
from agentctl.core.problems import Problem, Problems
from agentctl.runtimes.settings import MAX_SETTINGS_BYTES


class Survey(NamedTuple):
    settings: dict[str, str]
    wanted: Wanted
    found: Files
    writes: list[Write]
    # What would be amiss even after the writes.
    findings: list[Problem]


def survey_of(order: Order, home: Home, may_start_runtime: bool = True) -> Survey:
    """A runtime that may not be asked is taken to know the events that it did at last apply."""
    problems = Problems(home.agent)
    settings = settings_for(order, home)
    events = None if may_start_runtime else {it.runtime: it.events for it in read_record(home.path)}
    wanted = wanted_of(order, home, settings, problems, events)
    record = read_present(record_path(home.path))
    found = {path: read_present(path) for path in paths_to_read(wanted, record)}
    writes = plan_files(wanted, {**found, record_path(home.path): record})
    if order.runtimes:
        check_integrations(wanted, found | {w.path: w.after for w in writes if w.path}, problems)
        check_unattended(order, home, settings, problems)
    # Last, so that no line can fire before the files that it needs are there.
    writes += _plan_crontab(order, wanted, problems)
    return Survey(settings, wanted, found, writes, problems.all)


def read_present(path: Path) -> bytes | None:
    try:
        return read_bytes(path, MAX_SETTINGS_BYTES)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise Unreadable.because(path, error) from error


def _plan_crontab(order: Order, wanted: Wanted, problems: Problems) -> list[Write]:
    try:
        return plan_crontab(wanted, crontab.read(wanted.home))
    except crontab.NoCrontab as error:
        if wanted.cron_lines or not order.runtimes:
            problems.warn(error.code, error.message)
        return []
