"""The items of `jobs`."""

from typing import Annotated

from agentctl.store.run_status import JobStatus
from agentctl.verbs.rows import Row, doc

BY_CRON = "cron"

JobName = Annotated[str, doc("The job's name.")]
Scheduler = Annotated[str, doc("`cron` for a job of the ledger, else the runtime that starts it.")]


class JobRow(Row, kw_only=True):
    """One run of a job."""

    job: JobName
    started: Annotated[str, doc("When it began.")]
    status: Annotated[JobStatus, doc("`skipped`: the run before it had not ended.")]
    seconds: Annotated[float | None, doc("How long it took. Null if no end is known.")]
    exit: Annotated[int | None, doc("The exit status of `cron run`. Null if none is known.")]
    error: Annotated[str | None, doc("Why it did not succeed.")]
    session_id: Annotated[str | None, doc("Its session. Null if none is known to have begun.")]
    runtime: Annotated[str | None, doc("The runtime that ran it.")]
    scheduler: Scheduler
    count: Annotated[int, doc("1; for an old run, all of its day and status that it stands for.")]
