"""`doctor`, in one home. It calls no model and starts no runtime."""

from collections.abc import Mapping
from typing import get_args

from agentctl.apply.spec import fingerprint_of, own_view, spec_of
from agentctl.apply.survey import plan_of
from agentctl.apply.variables import backfilled
from agentctl.core.errors import AgentctlError
from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.health.alerts import pause_alert
from agentctl.health.checks import Chart
from agentctl.health.checks.copies import check_copies
from agentctl.health.checks.index import check_index
from agentctl.health.checks.journal import check_journal
from agentctl.health.checks.runtimes import check_retention, check_skills
from agentctl.health.checks.scheduler import check_scheduler
from agentctl.health.checks.setup import check_setup, say_hooks_are_well
from agentctl.health.facts import Facts
from agentctl.health.faults import faults_of
from agentctl.health.jobs import job_states
from agentctl.health.work import work_faults
from agentctl.store.ledger.entries import AgentEntry
from agentctl.store.ledger.files import Ledger
from agentctl.verbs.health_rows import Check, CheckRow, Fault, WorkFault
from agentctl.verbs.queries import Doctor

_CHECK_OF: Mapping[str, Check] = {
    "provider_refusing": "model",
    "job_failing": "scheduler",
    "job_overdue": "scheduler",
    "session_stuck": "runtime",
    "hook_silent": "hook",
    "night_missed": "scheduler",
    "model_failing": "model",
    "over_budget": "loop",
    "review_failing": "loop",
    "dream_failing": "loop",
    "bad_settings": "drift",
}


def run(home: Home, query: Doctor, problems: Problems) -> list[CheckRow]:
    entry = Ledger(home=home.path).agent(home.agent)
    facts = Facts(home, Problems(home.agent, problems.seconds_left()), query.redact)
    chart = Chart(facts, entry.user or home.agent)
    with problems.until_timeout():
        faults: list[Fault | WorkFault] = [*work_faults(facts, list(job_states(facts)))]
        for fault in (*faults, *faults_of(facts)):
            chart.add(_CHECK_OF[fault.code], "fail", fault.message, fault.fix)
            chart.rows[-1].code = fault.code
        if facts.pause:
            alert = pause_alert(facts.pause, [home.agent])
            chart.add("loop", "warn", alert.message, alert.fix)
        _check_against_entry(chart, backfilled(entry), home)
        check_copies(chart)
        check_retention(chart)
        check_skills(chart)
        check_journal(chart)
        check_index(chart)
        _say_the_rest_is_well(chart)
    # A check that could not read all its evidence must not pass in silence.
    said = {row.message for row in chart.rows}
    for error in facts.problems.errors:
        if facts.shown(error.message) not in said:
            problems.add(error)
    for row in chart.rows:
        if row.check == "drift":
            row.entry = fingerprint_of(entry)
    return sorted(chart.rows, key=lambda row: get_args(Check).index(row.check))


def _check_against_entry(chart: Chart, entry: AgentEntry, home: Home) -> None:
    if home.agent != "self":
        home = own_view(home)
    try:
        spec = spec_of(home.agent, entry, home, dry_run=True, as_applied=True)
        plan = plan_of(spec, home, may_start_runtime=False)
    except AgentctlError as error:
        chart.add("drift", "fail", error.message, f"{error.hint}; then run {chart.apply}")
        return
    check_setup(chart, spec, plan)
    check_scheduler(chart, spec, plan)
    say_hooks_are_well(chart)


def _say_the_rest_is_well(chart: Chart) -> None:
    facts = chart.facts
    if not facts.hooked or facts.pause:
        return
    if any(call.phase == "answered" for call in facts.calls):
        chart.otherwise("model", "ok", "it has answered lately, and is not failing now")
    chart.otherwise("model", "skip", "no call was answered lately; `--call-model` tries one")
    if facts.has_budget:
        chart.otherwise("loop", "ok", "no review or dream-cycle is failing, and budget is left")
    else:
        key = "daily_tokens" if facts.settings.daily_calls else "daily_calls"
        fix = f"run {facts.command(f'agents unset AGENT {key}')} and {chart.apply}"
        chart.add("loop", "warn", f"learning is off, as `{key}` is 0", fix)
