"""`jobs`: the runs of an agent's jobs, from its journal and from its runtime's own scheduler."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from heapq import nlargest
from typing import NamedTuple

from msgspec.structs import replace

from agentctl.core.home import Home
from agentctl.core.problems import OUTSIDE_RETENTION, Problems
from agentctl.core.redaction import redact
from agentctl.runtimes import folders_of, runtimes_of
from agentctl.runtimes.schedulers import Job, watched_jobs
from agentctl.store.job_runs import MAX_ERROR, JobRun, run_logs, runs_in
from agentctl.store.journal.withdrawals import withdrawn_sessions
from agentctl.store.withdrawn import HIDDEN
from agentctl.verbs.job_rows import BY_CRON, JobRow
from agentctl.verbs.queries import ListJobs


class OwnJob(NamedTuple):
    """One of a runtime's own scheduler."""

    runtime: str
    job: Job
    # Newest first.
    runs: list[JobRun]


def run(home: Home, query: ListJobs, problems: Problems) -> list[JobRow]:
    found: list[tuple[str, JobRun]] = []
    with problems.until_timeout():
        for scheduler, it in all_runs(home, problems):
            if (
                it.started >= (query.since or "")
                and query.job in (None, it.job)
                and not (query.failed and it.status in ("ok", "running"))
            ):
                found.append((scheduler, it))
    if query.limit:
        found = nlargest(query.limit + 1, found, key=lambda each: each[1].started)
    if thinned := max((it.started for _, it in found if it.folded), default=None):
        problems.warn(
            OUTSIDE_RETENTION,
            f"up to {thinned[:10]}, a frequent job has one run for each day and status; "
            "`count` is how many there were",
        )
    shown = cache(redact) if query.redact else str
    error_of = errors_shown(home, problems, shown)
    return [
        JobRow(
            agent=home.agent,
            job=shown(it.job),
            started=it.started,
            status=it.status,
            seconds=it.seconds,
            exit=it.exit,
            error=error_of(it),
            session_id=it.session_id,
            runtime=it.runtime,
            scheduler=scheduler,
            count=1 + it.folded,
        )
        for scheduler, it in found
    ]


def all_runs(home: Home, problems: Problems) -> Iterator[tuple[str, JobRun]]:
    """Each with its scheduler, in no order, and not redacted."""
    for log in run_logs(home.path, problems):
        problems.check_deadline()
        yield from ((BY_CRON, it) for it in runs_in(log, problems))
    for own in own_jobs(home, problems):
        yield from ((own.runtime, it) for it in own.runs)


def own_jobs(home: Home, problems: Problems) -> Iterator[OwnJob]:
    for runtime in runtimes_of(home):
        for folder in folders_of(runtime, home):
            jobs, runs = watched_jobs(runtime.name, folder, problems)
            by_id = _by_job(runs)
            # One that was deleted, or has had its last run, is known only by its id.
            known = {id: Job(id, "", id) for id in by_id} | {job.id: job for job in jobs}
            for id, job in known.items():
                named = (
                    replace(it, job=job.name, runtime=runtime.name) for it in by_id.get(id, ())
                )
                yield OwnJob(runtime.name, job, list(named))


def _by_job(runs: Iterable[JobRun]) -> dict[str, list[JobRun]]:
    by_job = defaultdict(list)
    for it in runs:
        by_job[it.job].append(it)
    return by_job


def errors_shown(
    home: Home, problems: Problems, shown: Callable[[str], str]
) -> Callable[[JobRun], str | None]:
    """An error may end in a session's last words, which go when it is withdrawn."""
    withdrawn = withdrawn_sessions(home.path, problems)

    def error_of(it: JobRun) -> str | None:
        return it.error and (HIDDEN if it.session_id in withdrawn else shown(it.error)[:MAX_ERROR])

    return error_of
