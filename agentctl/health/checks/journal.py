"""Whether the journal can be read whole, and written."""

import os
import shlex
import shutil
import stat
from pathlib import Path
from typing import Any

from agentctl.core.files import MIB, list_folder
from agentctl.core.problems import Problems
from agentctl.health.checks import Chart
from agentctl.runtimes.checkup import edit
from agentctl.store.candidates import candidates_path, noticed_log, read_candidates
from agentctl.store.job_runs import run_logs
from agentctl.store.journal import JournalEntry, Log
from agentctl.store.journal.changes import change_log
from agentctl.store.journal.diary import diary
from agentctl.store.journal.reviews import backlog_log, review_ends
from agentctl.store.journal.skill_states import mark_log, project_day_log, watch_log
from agentctl.store.journal.spend import spend_log
from agentctl.store.journal.usage import usage_logs
from agentctl.store.journal.verdicts import verdict_log
from agentctl.store.places import state_dir

LEAST_FREE_BYTES = 20 * MIB
_LINES_AT_ONCE = 50
# Any other file of the journal is checked only for being whole lines of JSON.
_TYPED = (
    noticed_log,
    change_log,
    diary,
    review_ends,
    backlog_log,
    mark_log,
    watch_log,
    project_day_log,
    spend_log,
    verdict_log,
)


def check_journal(chart: Chart) -> None:
    home = chart.facts.home
    folder, met = state_dir(home.path) / "journal", Problems(home.agent)
    typed: dict[Path, Log[Any]] = {log.path: log for log in (make(home.path) for make in _TYPED)}
    paths = sorted(Path(it.path) for it in list_folder(folder, met) if it.name.endswith(".jsonl"))
    of_jobs = {log.path: log for log in run_logs(home.path, met)}
    typed |= of_jobs | {log.path: log for log in usage_logs(home.path, met).values()}
    paths += of_jobs
    for path in paths:
        _check_lines(chart, typed.get(path) or Log(path, JournalEntry), met)
    _check_copy(chart, met)
    for error in met.errors:
        chart.add("journal", "fail", error.message, error.hint)
    for warning in met.warnings:
        chart.add("journal", "fail", warning.message, "upgrade it; see `agentctl --version`")
    _check_writable(chart, [state_dir(home.path), folder, *paths])
    chart.otherwise("journal", "ok", "every line can be read, and there is room for more")


def _check_lines(chart: Chart, log: Log[Any], problems: Problems) -> None:
    numbers = [number for number, entry in log.lines(problems) if isinstance(entry, Exception)]
    if numbers := numbers[:_LINES_AT_ONCE]:
        # Emptied and not deleted, so that the command does no harm if it is run twice.
        script = ";".join(f"{number}s/.*//" for number in numbers)
        words = ["env", "LC_ALL=C", "sed", "-i.bak", script, str(log.path)]
        chart.add(
            "journal",
            "warn",
            f"{log.path} is damaged at line {', '.join(map(str, numbers))}; only that is skipped",
            f"while the agent is idle, blank it with {chart.as_agent(shlex.join(words))}",
        )


def _check_copy(chart: Chart, problems: Problems) -> None:
    """Other programs append to it, so a line that is skipped may be worth fixing."""
    path, met = candidates_path(chart.facts.home.path), Problems(problems.agent)
    with problems.reading(path):
        for _ in read_candidates(path, met):
            pass
    for warning in met.warnings[:1]:
        chart.add("journal", "warn", warning.message, f"correct or delete it, with {edit(path)}")


def _check_writable(chart: Chart, paths: list[Path]) -> None:
    """By owner and mode: agentd's workers see every home as read-only."""
    folder, home = shlex.quote(str(paths[0])), chart.facts.home.path
    for path in filter(os.path.exists, paths):
        if (status := path.stat()).st_uid != os.geteuid():
            fix = f"run `sudo chown -hR {os.geteuid()}:{os.getegid()} {folder}`"
            chart.add("journal", "fail", f"{path} is another user's", fix)
            break
        if not status.st_mode & stat.S_IWUSR:
            fix = f"run {chart.as_agent(f'chmod -R u+w {folder}')}"
            chart.add("journal", "fail", f"{path} is read-only", fix)
            break
    place = next(filter(os.path.exists, [paths[0], home, *home.parents]))
    if (free := shutil.disk_usage(place).free) < LEAST_FREE_BYTES:
        largest = chart.as_agent(f"du -xhd1 {shlex.quote(str(home))}")
        message = f"the disk of {place} has only {free / MIB:.0f} MiB free"
        chart.add("journal", "fail", message, f"free some; {largest} shows what is large")
