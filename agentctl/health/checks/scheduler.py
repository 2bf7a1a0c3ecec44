"""Whether nights and jobs will be started: by cron, or for nights by the turn hook."""

import shutil
import sys
import time

from agentctl.apply.crontab import BY_THE_HOOK, is_daemon_running
from agentctl.apply.plan import Plan
from agentctl.apply.spec import Spec
from agentctl.apply.survey import may_do_without_cron
from agentctl.core.figures import age, ago
from agentctl.core.times import from_epoch, horizon
from agentctl.fleet.confine import is_confined
from agentctl.health.checks import Chart
from agentctl.store.heartbeats import HEARTBEAT_SECONDS, last_beat, scheduler_heartbeat


def check_scheduler(chart: Chart, spec: Spec, plan: Plan) -> None:
    unread = next((it.message for it in plan.findings if it.code == "no_crontab"), None)
    if not chart.facts.settings_at:
        chart.otherwise("scheduler", "skip", "apply writes the crontab")
    elif any(change.path is None for change in plan.changes):
        chart.add("scheduler", "fail", "the crontab differs from its entry", f"run {chart.apply}")
    elif not plan.desired.cron_lines:
        chart.otherwise("scheduler", "skip", "nothing is scheduled")
    elif not (absence := _why_no_cron(chart, unread)):
        _check_heartbeat(chart, is_table_right=not unread)
    elif may_do_without_cron(spec):
        cause = absence[0] if BY_THE_HOOK in absence[0] else f"{absence[0]}; {BY_THE_HOOK}"
        chart.otherwise("scheduler", "ok", cause)
    else:
        chart.add("scheduler", "fail", *absence)


def _why_no_cron(chart: Chart, unread: str | None) -> tuple[str, str] | None:
    """The cause, and its fix."""
    if not shutil.which("crontab"):
        install = "put /usr/bin on the PATH" if _is_a_mac() else "run `sudo apt install cron`"
        return "cron is not installed", f"{install}, and run {chart.apply}"
    # `crontab` needs its group to read the table, and a worker may gain nothing.
    if unread and not is_confined():
        works = f"{chart.as_agent('crontab -l')} works and HOME is the account's"
        return unread, f"see that {works}, and run {chart.apply}"
    if not is_daemon_running(chart.facts.home.path):
        return "cron's daemon is not running", "run `sudo systemctl enable --now cron`"
    return None


def _check_heartbeat(chart: Chart, is_table_right: bool) -> None:
    facts, lately = chart.facts, from_epoch(time.time() - HEARTBEAT_SECONDS)
    heartbeat = last_beat(scheduler_heartbeat(facts.home.path))
    is_expected = (
        facts.settings.dream_schedule != "off" and not lately <= facts.settings_at < horizon()
    )
    if is_expected and (heartbeat or "") <= lately:
        when = f"for {age(heartbeat)}" if heartbeat else "since apply"
        log = "`mail`" if _is_a_mac() else "`journalctl -u cron`"
        # With all else in order, a machine that was asleep is the likeliest cause.
        chart.add(
            "scheduler",
            "warn" if is_table_right else "fail",
            f"cron has not started its hourly line {when}",
            f"unless the machine was asleep, run {chart.apply}, and read {log}",
        )
    table = "the crontab matches" if is_table_right else "only `diff` can compare the crontab"
    # Nothing there shows the daemon until it has started a line.
    unheard = "has yet to start agentctl" if _is_a_mac() else "is running"
    last = f"last started agentctl {ago(heartbeat)}" if heartbeat else unheard
    chart.otherwise("scheduler", "ok", f"cron {last}; {table}")


def _is_a_mac() -> bool:
    return sys.platform == "darwin"
