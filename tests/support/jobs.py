"""Jobs that were applied some time ago, and runs that are written straight into their journal."""

import itertools
import time

from agentctl.core.times import from_epoch
from agentctl.store.job_runs import JobRun, run_log
from agentctl.store.jobs import AppliedJob, jobs_path, render_jobs
from tests.support.history import Past
from tests.support.transcripts import ago, call, reply, result, user, write_claude

NO_CREDIT = "Credit balance is too low"
_numbers = itertools.count(1)


def schedule(home, days=1, **schedules):
    jobs = [
        AppliedJob(name=name, schedule=when, prompt="Work.", runtime="claude", workspace=str(home))
        for name, when in schedules.items()
    ]
    Past(home).write(jobs_path(home), render_jobs(jobs), days)


def ran(home, job, minutes, status="ok", error=None, ended=None):
    started, at = (from_epoch(time.time() - 60 * it) for it in (minutes, ended or minutes))
    run = JobRun(
        at=at, id=str(next(_numbers)), job=job, started=started, status=status, error=error
    )
    Past(home).add(run_log(home, job), run)


def step(command, output="Exit code 1\nconnection refused", fails=True, tool="Bash", **fields):
    id, at = f"t{next(_numbers)}", {"timestamp": ago(minutes=2), **fields}
    arguments = {"command": command, "description": id} if tool == "Bash" else command
    return [call(id, tool, arguments, **at), result(id, output, fails, **at)]


def get_stuck(box, command="make deploy", times=5):
    write_claude(box, *(it for _ in range(times) for it in step(command)), session="stuck")


def be_refused(box, error=NO_CREDIT, minutes=1, session="refused"):
    at = {"timestamp": ago(minutes=minutes)}
    write_claude(box, user("Go", **at), reply(error, isApiErrorMessage=True, **at), session=session)
