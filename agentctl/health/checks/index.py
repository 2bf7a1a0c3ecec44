"""Whether recall's index is sound."""

from agentctl.core.errors import AgentctlError
from agentctl.health.checks import Chart
from agentctl.recall import sqlite

SECONDS_TO_LOOK = 2


def check_index(chart: Chart) -> None:
    """Its rows go under `journal`, since 0.1.0's client refuses a check that it does not know."""
    home = chart.facts.home
    try:
        with sqlite.reading(home.path, home.agent) as index:
            is_checked = not index or index.check(SECONDS_TO_LOOK)
    except sqlite.Damaged as error:
        rebuild = chart.facts.command("index update AGENT --rebuild")
        fix = f"run {rebuild}, which keeps every message that can be read; do not delete the file"
        chart.rows[:] = [it for it in chart.rows if (it.check, it.result) != ("journal", "ok")]
        chart.add("journal", "fail", f"recall's index is corrupt: {error.message}", fix)
    except AgentctlError as error:
        chart.add("journal", "warn", f"recall's index is unchecked: {error.message}", error.hint)
    else:
        if not is_checked:
            said = f"recall's index is too large to check whole in {SECONDS_TO_LOOK} seconds"
            chart.add("journal", "skip", f"{said}; no damage was met")
