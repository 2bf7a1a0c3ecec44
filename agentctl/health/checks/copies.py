"""Whether the library's copies are as the last apply left them. Only `diff` sees the library."""

from agentctl.core.errors import AgentctlError
from agentctl.health.checks import Chart
from agentctl.runtimes import RUNTIMES
from agentctl.runtimes.copies import StateNow, state_now
from agentctl.store.library.installed import read_held

_WRONG: dict[StateNow, str] = {
    "missing": "is missing",
    "partial": "is incomplete",
    "edited": "was changed",
    "theirs": "is left out for the home's own",
    "no_place": "is left out, as the runtime would not load it",
}


def check_copies(chart: Chart) -> None:
    try:
        record = read_held(chart.facts.home.path)
    except AgentctlError as error:
        chart.add("drift", "fail", error.message, error.hint)
        return
    for held in record.copies:
        if held.runtime in RUNTIMES and (wrong := _WRONG.get(state_now(held))):
            message = f"the library's {held.kind} {held.name!r} {wrong}: {held.path}"
            fix = f"run {chart.apply}, which puts it back or says what is in the way"
            chart.add("drift", "warn", message, fix)
