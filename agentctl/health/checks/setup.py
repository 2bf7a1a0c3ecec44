"""Whether a home is as `apply` would leave it, judged by the plan that `diff` shows."""

from collections.abc import Mapping

from agentctl.apply import syntax
from agentctl.apply.checks import runs_unattended
from agentctl.apply.order import Order
from agentctl.apply.survey import Survey
from agentctl.core.figures import ago, counted
from agentctl.health.checks import Chart
from agentctl.health.silence import last_turn
from agentctl.runtimes.protocol import ReadOnlyRuntime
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


def check_fitting(chart: Chart, order: Order, survey: Survey) -> None:
    _check_drift(chart, survey)
    if not order.fitted_runtimes:
        chart.add("hook", "skip", ReadOnlyRuntime(order.runtimes[0]).message)
        return
    _check_hooks(chart, survey)
    for finding in survey.findings:
        if finding.code not in _SAID_ELSEWHERE + _HARMLESS:
            check = _CHECK_OF.get(finding.code)
            fix = finding.hint or f"see to that, and run {chart.apply}"
            chart.add(check or "runtime", "fail" if check else "warn", finding.message, fix)
    names = " and ".join(order.fitted_runtimes)
    if runs_unattended(order, survey.settings):
        chart.otherwise("runtime", "ok", f"cron would find {names}")
        chart.otherwise("login", "ok", f"there is a login for {names}, which was not tried")
    for skipped in ("runtime", "login"):
        chart.otherwise(skipped, "skip", f"nothing that is scheduled starts {names}")


def say_hooks_are_well(chart: Chart) -> None:
    for runtime in chart.facts.hooked if all(it.check != "hook" for it in chart.rows) else ():
        last = last_turn(chart.facts, runtime)
        fired = f"fired {ago(last)}" if last else "has yet to see a turn"
        chart.add("hook", "ok", f"the hook of {runtime} is installed, and {fired}")


def _check_drift(chart: Chart, survey: Survey) -> None:
    paths = [str(write.path) for write in survey.writes if write.path]
    if paths and not chart.facts.settings_at:
        chart.add(
            "drift", "fail", "it has not been applied, so learning is off", f"run {chart.apply}"
        )
    elif paths:
        differ = counted(len(paths), "file differs", "files differ")
        fix = f"see how with {chart.facts.command('diff AGENT')}, and run {chart.apply}"
        chart.add("drift", "fail", f"{differ} from its entry: {', '.join(paths)}", fix)
    chart.otherwise("drift", "ok", "its files match its entry")


def _check_hooks(chart: Chart, survey: Survey) -> None:
    if not chart.facts.settings_at:
        chart.add("hook", "skip", "apply installs it")
        return
    changed = {write.path for write in survey.writes}
    for place, integration in survey.wanted.integrations.items():
        files = place.setup.own_files(place.root, integration)
        found = {path: syntax.parse(path, survey.found[path]) for path in place.settings_files}
        if changed & files.keys() or any(
            place.setup.with_hooks(path, settings, integration) != settings
            for path, settings in found.items()
        ):
            message = f"the hook of {place.runtime} is missing, or is not the one that apply writes"
            chart.add("hook", "fail", message, f"run {chart.apply}")
