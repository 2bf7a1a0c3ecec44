"""How sessions were started, where no transcript says."""

from pathlib import Path

from agentctl.core.events import Lane
from agentctl.core.problems import Problems
from agentctl.store.journal import JournalEntry, Log, journal

Lanes = dict[tuple[str, str], Lane]


class SessionLane(JournalEntry, frozen=True, kw_only=True):
    runtime: str
    session_id: str
    lane: Lane
    job: str | None = None


def lane_log(home: Path) -> Log[SessionLane]:
    return journal(home, "lanes", SessionLane)


def journaled_lanes(home: Path, problems: Problems) -> Lanes:
    """By runtime and session. The first word counts: resuming does not change how one started."""
    lanes: Lanes = {}
    for entry in lane_log(home).read(problems):
        lanes.setdefault((entry.runtime, entry.session_id), entry.lane)
    return lanes


def journaled_jobs(home: Path, problems: Problems) -> dict[tuple[str, str], str]:
    """By runtime and session, the job that `cron run` started it for."""
    return {(it.runtime, it.session_id): it.job for it in lane_log(home).read(problems) if it.job}
