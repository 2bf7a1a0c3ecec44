"""What is wrong with an agent's own work, whether it learns or not, and what to do about each."""

import os
import pwd
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from agentctl.core.figures import counted
from agentctl.health.facts import Facts
from agentctl.health.faults import to_the_minute
from agentctl.health.tails import Refused, Stuck, Tails, text_of
from agentctl.runtimes.providers import Refusal, refusal_in
from agentctl.store.withdrawn import HIDDEN
from agentctl.verbs.health_rows import MAX_NAMED, JobState, WorkFault
from agentctl.verbs.job_rows import BY_CRON

_REMEDIES: Mapping[Refusal, str] = {
    "credit": "add credit to its account or give it another key",
    "login": "log it in again or give it a new key",
    "rate_limit": "wait, run less at once or raise the account's limit",
    "model": "choose a model that its account has",
}
_QUOTED_CHARS = 200
# Far more than is quoted, so that the cut cannot leave half a secret showing.
_REDACTED_CHARS = 20_000


def work_faults(facts: Facts, jobs: Sequence[JobState]) -> list[WorkFault]:
    tails = Tails(facts.history)
    # A fork repeats its parent's failures, and a subagent has its parent's id.
    stuck = {it.session_id: it for it in tails.stuck}.values()
    return [
        *(_refused(facts, it) for it in tails.refusals()),
        *(fault for job in jobs for fault in _of_a_job(facts, job)),
        *(_stuck(facts, it) for it in list(stuck)[:MAX_NAMED]),
    ]


def _refused(facts: Facts, refused: Refused) -> WorkFault:
    runtime, cause, error = refused
    said = _quoted(facts, error.session_id, text_of(error))
    return WorkFault(
        code="provider_refusing",
        message=f"{runtime}'s provider refused its last request, at "
        f"{to_the_minute(error.timestamp)}: {said}",
        fix=f"{_REMEDIES[cause]}, and the next answer clears this; "
        f"see {_show(facts, error.session_id)}",
        since=error.timestamp,
        session_id=facts.shown(error.session_id),
        runtime=runtime,
        cause=cause,
    )


def _of_a_job(facts: Facts, job: JobState) -> Iterator[WorkFault]:
    agent, is_ours = facts.home.agent, job.scheduler == BY_CRON
    name = f"job {job.job!r}" if is_ours else f"{job.scheduler}'s own job {job.job!r}"
    run = _as_agent(
        facts, "agentctl" if is_ours else job.scheduler, "cron", "run", job.id or job.job
    )
    if job.failing_since:
        since = to_the_minute(job.failing_since)
        times = f"{counted(job.failures, 'time')} since" if job.failures > 1 else "at"
        cause = refusal_in(job.error or "")
        see = f"see `agentctl jobs {agent} --failed --job {shlex.quote(job.job)}`"
        yield WorkFault(
            code="job_failing",
            message=f"{name} failed {times} {since}: {job.error or 'no cause was recorded'}",
            fix=f"{_REMEDIES[cause] if cause else see}; a run that succeeds clears this, and {run} "
            "starts one",
            since=job.failing_since,
            job=job.job,
            session_id=job.session_id,
            cause=cause,
        )
    if job.overdue_since:
        last = f"last started at {to_the_minute(job.last_started)}" if job.last_started else ""
        check = (
            f"`agentctl doctor {agent}` checks cron and the disk, and "
            f"{facts.command('apply AGENT')} restores its line"
            if is_ours
            else f"{_as_agent(facts, job.scheduler, 'cron', 'status')} checks its scheduler"
        )
        fix = f"{run} makes up for it; unless the machine was asleep, {check}"
        if job.last_status == "running":
            last += ", in a run that has not ended"
            fix = f"end that run's `agentctl cron run {job.job}`" if is_ours else check
        yield WorkFault(
            code="job_overdue",
            message=f"{name} was due at {to_the_minute(job.overdue_since)}, and "
            + (last or "has never started"),
            fix=fix,
            since=job.overdue_since,
            job=job.job,
        )


def _stuck(facts: Facts, it: Stuck) -> WorkFault:
    call, error = (_quoted(facts, it.session_id, text) for text in (it.call, it.error))
    return WorkFault(
        code="session_stuck",
        message=f"a session of {it.runtime} has repeated one failure {it.times} times since "
        f"{to_the_minute(it.since)}: {call} → {error}",
        fix=f"read {_show(facts, it.session_id)}; then remove the cause, or stop the session, or "
        "tell it another way",
        since=it.since,
        session_id=facts.shown(it.session_id),
        runtime=it.runtime,
    )


def _show(facts: Facts, session: str) -> str:
    return f"`agentctl sessions {facts.home.agent} show {shlex.quote(facts.shown(session))}`"


def _quoted(facts: Facts, session: str, text: str) -> str:
    if session in facts.withdrawn.sessions:
        return HIDDEN
    line = " ".join(facts.shown(text[:_REDACTED_CHARS]).split())
    return line if len(line) <= _QUOTED_CHARS else f"{line[:_QUOTED_CHARS]}…"


def _as_agent(facts: Facts, *words: str) -> str:
    login = facts.home.agent
    with suppress(KeyError):
        login = pwd.getpwuid(os.geteuid()).pw_name
    sudo = [] if facts.home.agent == "self" else ["sudo", "-iu", login]
    return f"`{shlex.join([*sudo, *words])}`"
