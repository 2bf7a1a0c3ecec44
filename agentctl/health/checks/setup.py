"""Whether a home is as `apply` would leave it, by the plan that `diff` shows."""

import shlex
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from msgspec import UNSET
from msgspec.structs import replace

from agentctl.apply.desired import Place
from agentctl.apply.plan import Plan
from agentctl.apply.rules import DENY_IS_NARROWER, DENY_NOT_ENFORCED
from agentctl.apply.spec import Spec
from agentctl.apply.survey import runs_unattended
from agentctl.core.errors import AgentctlError
from agentctl.core.figures import ago, counted
from agentctl.health.checks import Chart
from agentctl.health.faults import last_turn
from agentctl.runtimes.knowledge import SKILL_FILE
from agentctl.runtimes.needs import NO_MODEL_COMMAND, NO_OWNER
from agentctl.runtimes.rules import without
from agentctl.runtimes.setup import command_of, command_variable, is_released_script
from agentctl.runtimes.table import ReadOnlyRuntime
from agentctl.store.applied import parse_record, record_path
from agentctl.store.environment import SCHEMA, VERSION_VARIABLE, applied_variables, env_path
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
    NO_MODEL_COMMAND: "model",
    NO_OWNER: "loop",
}
# Another check has its own words for these.
_SAID_ELSEWHERE = ("no_crontab", "no_cron_daemon", "read_only_runtime", DENY_NOT_ENFORCED)
# Nothing is wrong until it is used, and then it is drift.
_HARMLESS = (
    DENY_IS_NARROWER,
    "unused_runtime",
)


def check_setup(chart: Chart, spec: Spec, plan: Plan) -> None:
    _check_drift(chart, spec, plan)
    for finding in (it for it in plan.findings if it.code == DENY_NOT_ENFORCED):
        chart.add("runtime", "fail", finding.message, finding.hint)
    if not spec.writable_runtimes:
        chart.add("hook", "skip", ReadOnlyRuntime(spec.runtimes[0]).message)
        return
    _check_hooks(chart, plan)
    # A fault may have said it already.
    said = {row.message for row in chart.rows}
    for finding in (it for it in plan.findings if chart.facts.shown(it.message) not in said):
        if finding.code == "model_not_available":
            chart.add("model", "warn", finding.message, finding.hint)
        elif finding.code not in _SAID_ELSEWHERE + _HARMLESS:
            check = _CHECK_OF.get(finding.code)
            fix = finding.hint or f"see to that, and run {chart.apply}"
            if finding.code == "no_login" and sys.platform == "darwin" and not spec.jobs:
                unseen = "one in the keychain is not seen, and serves the nights that a turn starts"
                chart.add("login", "warn", f"{finding.message}; {unseen}", fix)
            else:
                chart.add(check or "runtime", "fail" if check else "warn", finding.message, fix)
    names = " and ".join(spec.writable_runtimes)
    if runs_unattended(spec, plan.desired.variables):
        chart.otherwise("runtime", "ok", f"a night or a job would find {names}")
        chart.otherwise("login", "ok", f"there is a login for {names}, which was not tried")
    for skipped in ("runtime", "login"):
        chart.otherwise(skipped, "skip", f"nothing that is scheduled starts {names}")


def say_hooks_are_well(chart: Chart) -> None:
    for runtime in chart.facts.hooked if all(it.check != "hook" for it in chart.rows) else ():
        last = last_turn(chart.facts, runtime)
        fired = f"fired {ago(last)}" if last else "has yet to see a turn"
        chart.add("hook", "ok", f"the hook of {runtime} is installed, and {fired}")


def _check_drift(chart: Chart, spec: Spec, plan: Plan) -> None:
    outdated, unready = _outdated_scripts(plan), _outdated_servers(spec, plan)
    skills = {it.path for it in plan.changes if it.path and it.path.name == SKILL_FILE and it.after}
    harmless = outdated | unready | skills
    paths = [str(it.path) for it in plan.changes if it.path and it.path not in harmless]
    if _has_only_moved(chart, plan):
        paths = [path for path in paths if path != str(env_path(plan.desired.home))]
    if paths and not chart.facts.settings_at:
        chart.add(
            "drift", "fail", "it has not been applied, so learning is off", f"run {chart.apply}"
        )
    elif paths:
        differ = counted(len(paths), "file differs", "files differ")
        fix = f"see how with {chart.facts.command('diff AGENT')}, and run {chart.apply}"
        chart.add("drift", "fail", f"{differ} from its entry: {', '.join(paths)}", fix)
    elif outdated:
        names = ", ".join(map(str, sorted(outdated)))
        why = "an earlier release's extension works, but loads other projects' lessons too"
        chart.add("drift", "warn", f"{why}: {names}", f"run {chart.apply}")
    elif unready:
        why = "an earlier release registered the MCP server, but a job may not get its tools"
        chart.add("drift", "warn", why, f"run {chart.apply}")
    elif skills:
        why = "the skill that leads to the MCP tools is missing, or is an earlier release's"
        chart.add("drift", "warn", why, f"run {chart.apply}")
    chart.otherwise("drift", "ok", "its files match its entry")


def _outdated_scripts(plan: Plan) -> set[Path]:
    return {
        path
        for place, ours in plan.desired.integrations.items()
        for path in place.setup.own_files(place.root, ours)
        if ours.hook and is_released_script(plan.found.get(path) or b"", ours.hook)
    }


def _outdated_servers(spec: Spec, plan: Plan) -> set[Path]:
    """The files that lack only what `mcp: true` has come to put in since 0.1.0."""
    home, changes = plan.desired.home, {it.path: it for it in plan.changes if it.path}
    found, added = set(), {}
    if (record := changes.get(record_path(home))) and not (spec.allow or spec.deny):
        before, after = parse_record(home, record.before), parse_record(home, record.after)
        if before == [replace(it, rules=UNSET) for it in after]:
            found.add(record_path(home))
            added = {Place(it.runtime, Path(it.root)): it.rules or [] for it in after}
    for place in plan.desired.integrations:
        if change := changes.get(path := place.settings_files[0]):
            old, new = place.parse(path, change.before), place.parse(path, change.after)
            if old != new and old == place.setup.with_released_server(
                without(new, added.get(place, []))
            ):
                found.add(path)
    return found


def _has_only_moved(chart: Chart, plan: Plan) -> bool:
    """Whether the variables differ only in where a runtime was, which is found again anyway."""
    wanted = plan.desired.variables
    with suppress(AgentctlError):
        applied = applied_variables(plan.desired.home)
        for name in {place.runtime for place in plan.desired.integrations}:
            if (key := command_variable(name)) in applied and applied[key] != wanted.get(key):
                applied[key] = shlex.join(command_of(name, {**chart.facts.home.env, **applied}))
        return applied == {VERSION_VARIABLE: str(SCHEMA), **wanted}
    return False


def _check_hooks(chart: Chart, plan: Plan) -> None:
    if not chart.facts.settings_at:
        chart.add("hook", "skip", "apply installs it")
        return
    changed = {change.path for change in plan.changes} - _outdated_scripts(plan)
    for place, integration in plan.desired.integrations.items():
        files = place.own_files(plan.desired.home, integration)
        found = {path: place.parse(path, plan.found[path]) for path in place.settings_files}
        if changed & files.keys() or any(
            place.setup.with_hooks(path, settings, integration) != settings
            for path, settings in found.items()
        ):
            message = f"the hook of {place.runtime} is missing, or is not the one that apply writes"
            chart.add("hook", "fail", message, f"run {chart.apply}")
