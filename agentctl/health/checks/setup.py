"""Whether a home is as `apply` would leave it, by the plan that `diff` shows, and cron runs."""

import os
import shutil
import time
from collections.abc import Mapping
from pathlib import Path

from agentctl.apply import syntax
from agentctl.apply.plan import Plan
from agentctl.apply.spec import Spec
from agentctl.apply.survey import runs_unattended
from agentctl.core.figures import age, ago, counted
from agentctl.core.times import from_epoch
from agentctl.fleet.confine import is_confined
from agentctl.health.checks import Chart
from agentctl.health.faults import last_turn
from agentctl.runtimes.table import ReadOnlyRuntime
from agentctl.store.heartbeats import changed_at, scheduler_heartbeat
from agentctl.verbs.health_rows import Check

# Any other finding is about an extra, without which learning goes on.
_CHECK_OF: Mapping[str, Check] = {
    "no_runtime": "runtime",
    "no_login": "login",
    "bad_env_file": "login",
    "no_workspace": "scheduler",
    "interpreter_unreachable": "hook",
    "hook_disabled": "hook",
    "hook_not_trusted": "hook",
    "model_ignored": "model",
}
# Another check has its own words for these.
_SAID_ELSEWHERE = ("no_crontab", "read_only_runtime")
# Nothing is wrong until it is used, and then it is drift.
_HARMLESS = ("unused_runtime",)
# The hourly line, and some time for it to start.
HEARTBEAT_SECONDS = 70 * 60
# Debian's cron and cronie both keep it here.
_PID_FILE = Path("/run/crond.pid")


def check_setup(chart: Chart, spec: Spec, plan: Plan) -> None:
    _check_drift(chart, plan)
    if not spec.writable_runtimes:
        chart.add("hook", "skip", ReadOnlyRuntime(spec.runtimes[0]).message)
        return
    _check_hooks(chart, plan)
    for finding in plan.findings:
        if finding.code not in _SAID_ELSEWHERE + _HARMLESS:
            check = _CHECK_OF.get(finding.code)
            fix = finding.hint or f"see to that, and run {chart.apply}"
            chart.add(check or "runtime", "fail" if check else "warn", finding.message, fix)
    names = " and ".join(spec.writable_runtimes)
    if runs_unattended(spec, plan.desired.variables):
        chart.otherwise("runtime", "ok", f"cron would find {names}")
        chart.otherwise("login", "ok", f"there is a login for {names}, which was not tried")
    for skipped in ("runtime", "login"):
        chart.otherwise(skipped, "skip", f"nothing that is scheduled starts {names}")


def say_hooks_are_well(chart: Chart) -> None:
    for runtime in chart.facts.hooked if all(it.check != "hook" for it in chart.rows) else ():
        last = last_turn(chart.facts, runtime)
        fired = f"fired {ago(last)}" if last else "has yet to see a turn"
        chart.add("hook", "ok", f"the hook of {runtime} is installed, and {fired}")


def _check_drift(chart: Chart, plan: Plan) -> None:
    paths = [str(change.path) for change in plan.changes if change.path]
    if paths and not chart.facts.settings_at:
        chart.add(
            "drift", "fail", "it has not been applied, so learning is off", f"run {chart.apply}"
        )
    elif paths:
        differ = counted(len(paths), "file differs", "files differ")
        fix = f"see how with {chart.facts.command('diff AGENT')}, and run {chart.apply}"
        chart.add("drift", "fail", f"{differ} from its entry: {', '.join(paths)}", fix)
    chart.otherwise("drift", "ok", "its files match its entry")


def _check_hooks(chart: Chart, plan: Plan) -> None:
    if not chart.facts.settings_at:
        chart.add("hook", "skip", "apply installs it")
        return
    changed = {change.path for change in plan.changes}
    for place, integration in plan.desired.integrations.items():
        files = place.setup.own_files(place.root, integration)
        found = {path: syntax.parse(path, plan.found[path]) for path in place.settings_files}
        if changed & files.keys() or any(
            place.setup.with_hooks(path, settings, integration) != settings
            for path, settings in found.items()
        ):
            message = f"the hook of {place.runtime} is missing, or is not the one that apply writes"
            chart.add("hook", "fail", message, f"run {chart.apply}")


def check_scheduler(chart: Chart, plan: Plan) -> None:
    facts = chart.facts
    unread = next((it for it in plan.findings if it.code == "no_crontab"), None)
    if not facts.settings_at:
        chart.otherwise("scheduler", "skip", "apply writes the crontab")
    elif any(change.path is None for change in plan.changes):
        chart.add("scheduler", "fail", "the crontab differs from its entry", f"run {chart.apply}")
    elif not plan.desired.cron_lines:
        chart.otherwise("scheduler", "skip", "nothing is scheduled")
    elif not shutil.which("crontab"):
        fix = f"run `sudo apt install cron` and {chart.apply}"
        chart.add("scheduler", "fail", "cron is not installed", fix)
    # `crontab` needs its group to read the table, and a worker may gain nothing.
    elif unread and not is_confined():
        works = f"{chart.as_agent('crontab -l')} works and HOME is the account's"
        fix = f"see that {works}, and run {chart.apply}"
        chart.add("scheduler", "fail", unread.message, fix)
    else:
        _check_heartbeat(chart, is_table_right=not unread)


def _check_heartbeat(chart: Chart, is_table_right: bool) -> None:
    facts, lately = chart.facts, from_epoch(time.time() - HEARTBEAT_SECONDS)
    heartbeat = changed_at(scheduler_heartbeat(facts.home.path))
    is_beating = (heartbeat or "") > lately
    is_expected = facts.settings.dream_schedule != "off" and facts.settings_at < lately
    if not _is_cron_running(has_heartbeat=is_beating):
        fix = "run `sudo systemctl enable --now cron` on its host"
        chart.add("scheduler", "fail", "cron's daemon is not running", fix)
    elif is_expected and not is_beating:
        when = f"for {age(heartbeat)}" if heartbeat else "since apply"
        # With all else in order, a machine that was asleep is the likeliest cause.
        chart.add(
            "scheduler",
            "warn" if is_table_right else "fail",
            f"cron has not started its hourly line {when}",
            f"unless the machine was asleep, run {chart.apply}, and read `journalctl -u cron`",
        )
    table = "the crontab matches" if is_table_right else "only `diff` can compare the crontab"
    last = f"last started agentctl {ago(heartbeat)}" if heartbeat else "is running"
    chart.otherwise("scheduler", "ok", f"cron {last}; {table}")


def _is_cron_running(has_heartbeat: bool) -> bool:
    """A scheduler that keeps no pid file is known by its heartbeat alone."""
    try:
        os.kill(int(_PID_FILE.read_bytes()), 0)
    except PermissionError:
        return True
    except FileNotFoundError:
        return has_heartbeat
    except (ProcessLookupError, ValueError):
        return False
    return True
