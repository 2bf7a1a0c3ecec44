"""What each runtime does with transcripts, skills and models."""

import re
import time
from itertools import pairwise
from pathlib import Path

from agentctl.core.figures import counted
from agentctl.core.problems import Problems
from agentctl.core.times import to_epoch
from agentctl.health.checks import Chart
from agentctl.learn.schedule import last_scheduled
from agentctl.runtimes import folders_of, runtimes_of, writable_runtimes_of
from agentctl.runtimes.checkup import edit

DAY = 86400
# Time for a person to look at a held candidate while its evidence is still there.
ENOUGH_DAYS = 7
_RUNS_LOOKED_AT = 10


def check_retention(chart: Chart) -> None:
    whole, gap = chart.facts.home, _days_between_dreams(chart)
    kept = []
    folders = [(it, each) for it in writable_runtimes_of(whole) for each in folders_of(it, whole)]
    for runtime, home in folders:
        name = f"{runtime.name} in {home.runtime_home}" if home.is_one_folder else runtime.name
        days = runtime.authoring.retention_days(home, Problems(home.agent))
        if days is None:
            kept.append(f"{name} deletes no transcript")
            continue
        kept.append(said := f"{name} keeps a transcript for {days:g} day{'s' * (days != 1)}")
        settings = runtime.setup.settings_files(runtime.root(home))[0]
        fix = f"raise `{runtime.retention_setting}`, with {edit(settings)}"
        if managed := runtime.authoring.managed_retention(Problems(home.agent)):
            fix = f"ask an administrator to raise `{runtime.retention_setting}` in {managed}"
        if days <= gap:
            chart.add(
                "retention", "fail", f"{said}, so some go before a dream-cycle reads them", fix
            )
        elif days < ENOUGH_DAYS:
            chart.add(
                "retention", "warn", f"{said}, so a candidate that waits loses its evidence", fix
            )
    if kept:
        chart.otherwise("retention", "ok", "; ".join(kept))


def check_skills(chart: Chart) -> None:
    whole, problems, found = chart.facts.home, chart.facts.problems, set()
    folders = [(it, each) for it in runtimes_of(whole) for each in folders_of(it, whole)]
    for runtime, home in folders:
        met = Problems(home.agent, problems.seconds_left())
        skills = list(runtime.knowledge.skills(home, met))
        found |= {(runtime.name, skill.document.path) for skill in skills}
        for error in met.errors:
            chart.add("skills", "fail", error.message, error.hint)
        for warning in (it for it in met.warnings if it.code == "skill_dropped"):
            # It may be meant, as when a setting turns the skill off.
            chart.add("skills", "warn", warning.message, _fix_of_dropped(chart, warning.message))
        for concern in runtime.checkup.concerns(home, skills, met) if runtime.checkup else ():
            chart.add(concern.check, "warn", concern.message, concern.fix)
    chart.otherwise("skills", "ok", f"{counted(len(found), 'skill')}, and none is dropped or cut")


def _fix_of_dropped(chart: Chart, message: str) -> str:
    named = re.search(r" does not load (/.*?): ", message)
    listing = f"`agentctl skills {chart.facts.home.agent}`"
    return f"fix that, as with {edit(Path(named[1]))}" if named else f"see them all with {listing}"


def _days_between_dreams(chart: Chart) -> float:
    """The longest of late. 0 if none is scheduled."""
    if not chart.facts.due:
        return 0
    times = [time.time()]
    for _ in range(_RUNS_LOOKED_AT):
        if earlier := last_scheduled(chart.facts.settings.dream_schedule, times[-1] - 60):
            times.append(to_epoch(earlier))
    return max(later - earlier for later, earlier in pairwise(times)) / DAY
