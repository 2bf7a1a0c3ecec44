"""Which job a session was a run of."""

from functools import cached_property

from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.runtimes import RUNTIMES, folders_of
from agentctl.store.journal.lanes import journaled_jobs


class SessionJobs:
    """Nothing is read until it is asked. Names are not redacted."""

    def __init__(self, home: Home, problems: Problems) -> None:
        self._home, self._problems = home, problems
        self._own_names: dict[str, dict[str, str]] = {}

    def of(self, runtime: str, session_id: str) -> str | None:
        if job := self._journaled.get((runtime, session_id)):
            return job
        from agentctl.runtimes.schedulers import job_id_in, scheduled_jobs

        if not (job_id := job_id_in(runtime, session_id)):
            return None
        if runtime not in self._own_names:
            # A job that is gone, or whose file cannot be read, goes by its id.
            quiet = self._problems.aside()
            folders = folders_of(RUNTIMES[runtime], self._home, quiet)
            jobs = (job for it in folders for job in scheduled_jobs(runtime, it, quiet))
            self._own_names[runtime] = {job.id: job.name for job in jobs}
        return self._own_names[runtime].get(job_id, job_id)

    @cached_property
    def _journaled(self) -> dict[tuple[str, str], str]:
        return journaled_jobs(self._home.path, self._problems)
