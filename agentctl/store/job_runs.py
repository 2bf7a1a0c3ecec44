"""The journal of jobs' runs. Each job has a file, so that a frequent one crowds out no other."""

import fcntl
import re
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from urllib.parse import quote

import msgspec
from msgspec.structs import replace

from agentctl.core.errors import Unreadable
from agentctl.core.files import MIB, list_folder, open_regular
from agentctl.core.locks import hold
from agentctl.core.problems import Problems
from agentctl.core.writes import storing
from agentctl.store.journal import JournalEntry, Log
from agentctl.store.places import state_dir
from agentctl.store.run_status import JobStatus

# A file that passes this is thinned.
MAX_BYTES = 2 * MIB
MAX_ERROR = 1200
_NO_END = (
    "its end was not journaled: agentctl was killed, the machine went down or the disk was full"
)


class JobRun(JournalEntry, frozen=True, kw_only=True):
    """Journaled as `running` first, so that a run which is killed still shows."""

    id: str
    job: str
    runtime: str | None = None
    started: str
    status: JobStatus
    seconds: float | None = None
    exit: int | None = None
    # Redacted.
    error: str | None = None
    session_id: str | None = None
    # Earlier runs of the same UTC day and status, which thinning has left only this count of.
    folded: int = 0

    @property
    def has_failed(self) -> bool:
        return self.status not in ("ok", "running", "skipped")


def cause_in(error: str) -> str:
    """Without its opening words, for where the job is already named."""
    return re.sub(r"\A(?:skipped |cannot run )?job '[^']*'(?: failed)?:? ", "", error)


def _folder(home: Path) -> Path:
    return state_dir(home) / "job-runs"


def run_log(home: Path, job: str) -> Log[JobRun]:
    return Log(_folder(home) / f"{quote(job, safe='')}.jsonl", JobRun)


def run_logs(home: Path, problems: Problems) -> list[Log[JobRun]]:
    """Also those of jobs that are no longer applied."""
    names = sorted(it.name for it in list_folder(_folder(home), problems))
    return [Log(_folder(home) / it, JobRun) for it in names if it.endswith(".jsonl")]


def runs_in(log: Log[JobRun], problems: Problems) -> Iterator[JobRun]:
    """Each once, by its last line, the latest line first. A reader that stops early pays less."""
    seen: set[str] = set()
    # Before the read too, since a run may end while its first line is being read.
    may_be_running, was_alive = True, _is_alive(log)
    for run in log.newest_first(problems):
        if run.id not in seen:
            seen.add(run.id)
            is_lost = run.status == "running" and not (
                may_be_running and (was_alive or _is_alive(log))
            )
            yield replace(run, status="killed", error=_NO_END) if is_lost else run
        # A job never overlaps itself, so only its last start can still be under way.
        may_be_running &= run.status != "running"


def _sign_of_life(log: Log[JobRun]) -> Path:
    """Not the lock against overlap: a reader that tried that one could make a run skip."""
    return log.path.with_suffix(".live")


def living(log: Log[JobRun]) -> ExitStack:
    """To be held from before a run's first line until after its last. The kernel frees it."""
    with storing(path := _sign_of_life(log)):
        path.parent.mkdir(mode=0o700, exist_ok=True)
        return hold(path, wait=60)


def _is_alive(log: Log[JobRun]) -> bool:
    with suppress(OSError, Unreadable), open(open_regular(_sign_of_life(log))[0], "rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def thin(log: Log[JobRun]) -> bool:
    """Whether it was due."""
    from agentctl.store.journal.rewriting import rewrite_whole

    def thinned() -> bytes:
        # A writer's problems raise for a later release's lines, which are never rewritten.
        problems = Problems("self", is_writer=True)
        lines = _thinned(runs_in(log, problems))
        for error in problems.errors:
            raise Unreadable(error.message, hint=str(error.hint))
        return b"".join(reversed(lines))

    if is_due := log.path.stat().st_size > MAX_BYTES:
        rewrite_whole(log.path, thinned)
    return is_due


def _thinned(runs: Iterator[JobRun]) -> list[bytes]:
    """The latest runs whole. Of those before, the last of each day and status, while they fit."""
    lines, size = [], 0
    days: dict[tuple[str, str], JobRun] = {}
    for run in runs:
        if size < MAX_BYTES // 2:
            lines.append(msgspec.json.encode(run) + b"\n")
            size += len(lines[-1])
        elif last := days.get(key := (run.started[:10], run.status)):
            days[key] = replace(last, folded=last.folded + 1 + run.folded)
        else:
            days[key] = run
    for run in days.values():
        line = msgspec.json.encode(run) + b"\n"
        if (size := size + len(line)) > MAX_BYTES * 3 // 4:
            break
        lines.append(line)
    return lines
