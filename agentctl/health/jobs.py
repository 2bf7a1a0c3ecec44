"""How each job stands: whether its last runs failed, and whether one that was due has started."""

import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime, tzinfo
from itertools import takewhile
from zoneinfo import ZoneInfo

from agentctl.core.errors import BadInput
from agentctl.core.times import from_epoch, horizon, to_epoch
from agentctl.health.facts import Facts
from agentctl.learn.schedule import last_scheduled
from agentctl.store.heartbeats import last_beat
from agentctl.store.job_runs import JobRun, cause_in, run_log, runs_in
from agentctl.store.jobs import DEFAULT_SECONDS, AppliedJob, applied_jobs, jobs_path
from agentctl.store.journal.lanes import lane_log
from agentctl.verbs.health_rows import JobState
from agentctl.verbs.job_rows import BY_CRON
from agentctl.verbs.jobs import errors_shown, own_jobs

# A loaded machine may take a while to start one.
GRACE_SECONDS = 300
# Of an error, its end: a runtime prints the cause last.
_CAUSE_CHARS = 240


def job_states(facts: Facts) -> Iterator[JobState]:
    """Of the jobs that are in effect. One that was taken out or paused is no longer a worry."""
    home, problems = facts.home, facts.problems
    error_of = errors_shown(home, problems, facts.shown)

    def state_of(
        name: str, scheduler: str, schedule: str, runs: Iterable[JobRun], hung_before: str = ""
    ) -> JobState:
        state = JobState(job=facts.shown(name), scheduler=scheduler, schedule=facts.shown(schedule))
        latest = horizon()
        for run in (it for it in runs if it.started < latest):
            # Runs were skipped while that one was under way, and their lines come before its end.
            if state.last_ok and run.at < state.last_ok:
                break
            # A run that outlives its limit is no excuse for those that it keeps from starting.
            is_hung = run.status == "running" and run.started < hung_before
            if is_hung or run.started > (state.last_started or ""):
                state.last_started, state.last_status = run.started, run.status
            if run.status == "ok":
                state.last_ok = state.last_ok or run.started
            elif run.has_failed and not state.last_ok:
                if not state.failures:
                    state.error, state.session_id = _end_of(error_of(run) or ""), run.session_id
                state.failures, state.failing_since = state.failures + 1 + run.folded, run.started
        return state

    for job in applied_jobs(home.path, problems):
        runs = (it for it in runs_in(run_log(home.path, job.name), problems) if it.job == job.name)
        state = state_of(
            job.name, BY_CRON, job.schedule, runs, _late_by(job.timeout or DEFAULT_SECONDS)
        )
        state.overdue_since = _missed(facts, job, state.last_started)
        yield state
    for own in own_jobs(home, problems):
        if due := own.job.next_due:
            state = state_of(own.job.name, own.runtime, own.job.schedule, own.runs)
            state.id = facts.shown(own.job.id)
            # A scheduler that dies leaves its run as running, until it is started again.
            is_busy = state.last_status == "running" and str(state.last_started) > _late_by(
                DEFAULT_SECONDS
            )
            state.overdue_since = due if due < _late_by(0) and not is_busy else None
            yield state


def _late_by(seconds: int) -> str:
    return from_epoch(time.time() - seconds - GRACE_SECONDS)


def _end_of(error: str) -> str:
    cause = " ".join(cause_in(error).split())
    return cause if len(cause) <= _CAUSE_CHARS else f"…{cause[-_CAUSE_CHARS:].partition(' ')[2]}"


def _missed(facts: Facts, job: AppliedJob, last_started: str | None) -> str | None:
    """The latest time at which it was due, if it has not started since."""
    home = facts.home.path
    try:
        due = last_scheduled(job.schedule, time.time() - GRACE_SECONDS, _crons_zone())
    except BadInput:
        # `apply` writes no such schedule, so `doctor` has it as drift.
        return None
    if not due or due <= (last_beat(jobs_path(home)) or ""):
        return None
    # A clock that is being slewed may start a run just before its minute.
    since = from_epoch(to_epoch(due) - 5)
    if (last_started or "") >= since:
        return None
    if last_started is None:
        # 0.1.0 journaled only a run's session.
        lanes = takewhile(lambda it: it.at >= since, lane_log(home).newest_first(facts.problems))
        if any(it.job == job.name for it in lanes):
            return None
    return due


def _crons_zone() -> tzinfo | None:
    """The machine's, whatever TZ the caller's shell has."""
    with suppress(OSError, ValueError), open("/etc/localtime", "rb") as file:
        return ZoneInfo.from_file(file)
    return datetime.now().astimezone().tzinfo
