"""The runs of Hermes's own scheduler, which keeps its latest 1,000 in `cron/executions.db`."""

import os
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import closing

from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.core.times import recorded_time, to_epoch
from agentctl.runtimes.database import Database, text_of
from agentctl.runtimes.hermes import CRON_SESSION, root
from agentctl.runtimes.hermes.sessions import HermesSessions
from agentctl.store.job_runs import JobRun
from agentctl.store.run_status import JobStatus

_MOST_RUNS = 10_000
# `unknown` is for a run whose process is proved gone.
_STATUSES: Mapping[str, JobStatus] = {"completed": "ok", "failed": "failed", "unknown": "killed"}


def runs(home: Home, problems: Problems) -> Iterator[JobRun]:
    """Newest first. `job` is the job's id, and no error is redacted."""
    if not os.path.exists(path := str(root(home) / "cron/executions.db")):
        return
    rows = []
    with problems.reading(path), closing(Database(path, ["executions"], problems)) as database:
        if not database.is_empty():
            rows = database.rows(
                "SELECT id, job_id, status, claimed_at, finished_at, error FROM executions "
                f"ORDER BY rowid DESC LIMIT {_MOST_RUNS}"
            )
    stamps = _session_stamps(home, problems) if rows else {}
    for row in rows:
        id, job, status, claimed, finished, error = map(text_of, row)
        if not (started := recorded_time(claimed)):
            continue
        ended, known = recorded_time(finished), stamps.get(job, [])
        place = bisect_left(known, _stamp(claimed))
        is_its = place < len(known) and (not ended or known[place] <= _stamp(finished))
        yield JobRun(
            at=ended or started,
            id=id,
            job=job,
            started=started,
            status=_STATUSES.get(status, "running"),
            seconds=round(to_epoch(ended) - to_epoch(started), 3) if ended else None,
            error=error or None,
            session_id=f"cron_{job}_{known[place]}" if is_its else None,
        )


def _stamp(time: str) -> str:
    """As a session's id spells it. Both are in the zone of Hermes's settings."""
    return re.sub("[-:]", "", time[:19]).replace("T", "_")


def _session_stamps(home: Home, problems: Problems) -> Mapping[str, list[str]]:
    """By job. A run does not name its session, whose id holds the job and the time."""
    stamps = defaultdict(list)
    for transcript in HermesSessions().transcripts(home, problems):
        if found := re.fullmatch(CRON_SESSION, transcript.session_id):
            stamps[found[1]].append(found[2])
    return {job: sorted(each) for job, each in stamps.items()}
