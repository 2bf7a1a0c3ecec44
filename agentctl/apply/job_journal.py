"""Journaling a job's run, however it ends, and keeping what a frequent job journals in bounds."""

import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from agentctl.core.errors import AgentctlError, TimedOut
from agentctl.core.home import Home
from agentctl.core.locks import Locked
from agentctl.core.problems import Problems
from agentctl.core.redaction import redact
from agentctl.core.times import from_epoch, now
from agentctl.core.writes import CannotStore
from agentctl.store.job_runs import MAX_ERROR, JobRun, living, run_log, thin
from agentctl.store.journal import SCHEMA
from agentctl.store.journal.lanes import SessionLane, lane_log
from agentctl.store.journal.rewriting import rewrite_lines
from agentctl.store.run_status import JobStatus

# A transcript that is missing for less long may only have been moved for a while.
_LANE_SECONDS = 30 * 86400
_SIGNALLED = range(129, 129 + 64)


class Recorder:
    def __init__(self, home: Path, job: str, held: ExitStack) -> None:
        self._home, self._log, self._held = home, run_log(home, job), held
        self._began = time.monotonic()
        self._run = JobRun(id=uuid.uuid4().hex[:16], job=job, started=now(), status="running")
        self._place: Home | None = None
        self.runtime: str | None = None

    def note_session(self, session_id: str) -> None:
        runtime, job = str(self.runtime), self._run.job
        lane = SessionLane(runtime=runtime, session_id=session_id, lane="cron", job=job)
        lane_log(self._home).append(lane)
        self._run = replace(self._run, session_id=session_id)

    def start(self, place: Home) -> None:
        self._place = place
        self._held.enter_context(living(self._log))
        self._log.append(replace(self._run, at=now(), runtime=self.runtime))

    def end(self, error: AgentctlError | None) -> None:
        ended = replace(
            self._run,
            at=now(),
            runtime=self.runtime,
            status=_status_of(error),
            seconds=round(time.monotonic() - self._began, 3),
            exit=error.exit_status if error else 0,
            error=redact(error.message)[:MAX_ERROR] if error else None,
        )
        if error and error.code == "no_runtime":
            ended = replace(ended, session_id=None)
        self._log.append(ended)
        self._held.close()
        # Tidying that fails is no failure of the job. `doctor` says what ails the journal.
        with suppress(AgentctlError, OSError):
            if thin(self._log) and self._place:
                _forget_gone_sessions(self._place)


@contextmanager
def journaled(home: Path, job: str, problems: Problems) -> Iterator[Recorder]:
    with ExitStack() as held:
        record = Recorder(home, job, held)
        try:
            yield record
        except Exception as raised:
            error = AgentctlError.unexpected(raised)
            # A mistyped name is no job. And a journal that fails must not hide why the job did.
            if error.code != "unknown_job":
                with suppress(AgentctlError):
                    record.end(error)
            raise
        try:
            record.end(None)
        except CannotStore as error:
            # The work is done, and its reply must not be lost with the line.
            problems.warn(
                error.code, f"job {job!r} succeeded, but will show as killed: {error.message}"
            )


def _status_of(error: AgentctlError | None) -> JobStatus:
    if error is None:
        return "ok"
    if isinstance(error, Locked):
        return "skipped"
    if isinstance(error, TimedOut):
        return "timeout"
    return "killed" if error.exit_status in _SIGNALLED else "failed"


def _forget_gone_sessions(place: Home) -> None:
    """Every search reads the lanes, so those of jobs stay only while their transcripts do."""
    from agentctl.search.history import History

    problems = Problems(place.agent)
    history = History(place, problems)
    kept = set(map(history.session_id, history.transcripts))
    if problems.errors:
        return
    before, decode = from_epoch(time.time() - _LANE_SECONDS), msgspec.json.Decoder(SessionLane)

    def rewritten(line: bytes) -> bytes:
        with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            it = decode.decode(line)
            is_old = it.schema <= SCHEMA and it.job and it.at < before
            if is_old and it.runtime == place.runtime and it.session_id not in kept:
                return b""
        return line

    rewrite_lines(lane_log(place.path).path, rewritten)
