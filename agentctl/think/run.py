"""A run that this process has locked, and so may write."""

import os
import shutil
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from agentctl.core.errors import AgentctlError
from agentctl.core.locks import Locked, open_locked
from agentctl.core.redaction import redact
from agentctl.core.times import now
from agentctl.core.writes import replace_file, storing, sync_folder
from agentctl.learn.learner import Learner
from agentctl.learn.lessons.guard import reasons_to_hold
from agentctl.store import thinking
from agentctl.store.pauses import Paused
from agentctl.store.run_status import Status
from agentctl.store.thinking import Failure, Failures, Insight, Insights, Questions, RunMeta, Tree
from agentctl.think import signs

MAX_FAILURES = 20
MAX_TRACEBACK_CHARS = 8000
MAX_MESSAGE_CHARS = 1000

# A reader holds the lock for an instant, to see whether anyone else does.
_LOCK_SECONDS = 1


class Run:
    def __init__(self, learner: Learner, folder: Path, lock: int) -> None:
        self.learner = learner
        self.folder = folder
        # An open folder. A worker inherits it, so that the run is never unlocked in between.
        self.lock = lock
        self.meta = thinking.read(folder, RunMeta)
        self._counted = (learner.calls, learner.tokens)

    def save(self, *files: object) -> None:
        """The meta file goes last, so it never claims more than the others hold."""
        meta, spent = self.meta, (self.learner.calls, self.learner.tokens)
        meta.calls += spent[0] - self._counted[0]
        meta.tokens += spent[1] - self._counted[1]
        meta.updated, self._counted = now(), spent
        thinking.write(self.folder, *files, meta)

    def end(self, status: Status) -> None:
        self.meta.status = status
        self.save()
        unmark(self.learner.home.path, signs.ACTIVE, self.meta.id)

    def record(self, error: Exception) -> None:
        known, kind = AgentctlError.unexpected(error), type(error)
        is_foreseen = known is error
        failure = Failure(
            type=kind.__qualname__,
            code=known.code,
            message=_clean(known.message if is_foreseen else str(error))[:MAX_MESSAGE_CHARS],
            hint=known.hint if is_foreseen else "this is a bug; `think show` has its traceback",
            traceback=_clean("".join(traceback.format_exception(error)))[-MAX_TRACEBACK_CHARS:],
        )
        failures = [*thinking.read(self.folder, Failures).failures, failure]
        self.save(Failures(failures=failures[-MAX_FAILURES:]))

    @contextmanager
    def recording(self) -> Iterator[None]:
        """An error in the block ends the run as `failed`, and goes no further."""
        try:
            yield
        except Paused:
            # Left as a kill leaves it, to be taken up again.
            self.save()
        except Exception as error:
            self.record(error)
            self.end("failed")


def create(learner: Learner, meta: RunMeta) -> Run:
    """The folder gets its name last, so a run is never seen without its files or its lock."""
    folder = thinking.runs_dir(learner.home.path) / meta.id
    scratch = folder.with_name(f".{meta.id}")
    with storing(folder):
        clear_half_made(learner.home.path)
        scratch.mkdir(mode=0o700, parents=True)
        lock = _lock(scratch)
        thinking.write(scratch, meta, Tree(), Insights(), Failures(), Questions())
        mark(learner.home.path, signs.ACTIVE, meta.id)
        os.rename(scratch, folder)
        sync_folder(folder.parent)
    return Run(learner, folder, lock)


def clear_half_made(home: Path) -> None:
    """What a kill left of a run that was being made. For a caller that holds the lock `think`."""
    for scratch in thinking.runs_dir(home).glob(".t-*"):
        shutil.rmtree(scratch, ignore_errors=True)


def reopen(learner: Learner, folder: Path) -> Run:
    run = Run(learner, folder, _lock(folder))
    run.meta.status = "running"
    run.meta.resumes += 1
    mark(learner.home.path, signs.ACTIVE, folder.name)
    run.save()
    return run


def is_withdrawn(learner: Learner, meta: RunMeta) -> bool:
    return meta.session_id in learner.barred_sessions()


def showable(insights: Iterable[Insight]) -> list[Insight]:
    """Their URLs were vouched for when they were distilled. The file may have changed since."""
    return [it for it in insights if not (it.held or reasons_to_hold(it.text, bool))]


def mark(home: Path, kind: str, run_id: str, text: str = "") -> None:
    replace_file(home / signs.FOLDER / kind / run_id, text.encode())


def unmark(home: Path, kind: str, run_id: str) -> bool:
    """Whether it was marked. Of processes that try at once, one is told so."""
    path = home / signs.FOLDER / kind / run_id
    with storing(path):
        try:
            os.unlink(path)
        except FileNotFoundError:
            return False
    return True


def _lock(folder: Path) -> int:
    try:
        return open_locked(folder, os.O_RDONLY | os.O_DIRECTORY, _LOCK_SECONDS)
    except Locked:
        raise Locked(
            f"another agentctl holds the run {folder.name}", hint="wait for it to end"
        ) from None


def _clean(text: str) -> str:
    return redact(text.encode(errors="replace").decode())
