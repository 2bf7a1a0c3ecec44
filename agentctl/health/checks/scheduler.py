"""Whether cron will start the dream-cycle and the jobs."""

import os
import shutil
import time
from pathlib import Path

from agentctl.apply.survey import Survey
from agentctl.core.figures import age, ago
from agentctl.core.times import from_epoch
from agentctl.fleet.confine import is_confined
from agentctl.health.checks import Chart
from agentctl.store.heartbeats import changed_at, scheduler_heartbeat

# The hourly line, and some time for it to start.
HEARTBEAT_SECONDS = 70 * 60
# Debian's cron and cronie both keep it here.
_PID_FILE = Path("/run/crond.pid")


def check_scheduler(chart: Chart, survey: Survey) -> None:
    facts = chart.facts
    unread = next((it for it in survey.findings if it.code == "no_crontab"), None)
    if not facts.settings_at:
        chart.otherwise("scheduler", "skip", "apply writes the crontab")
    elif any(write.path is None for write in survey.writes):
        chart.add("scheduler", "fail", "the crontab differs from its entry", f"run {chart.apply}")
    elif not survey.wanted.cron_lines:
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
