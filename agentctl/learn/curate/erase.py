"""`curate withdraw --erase`: taking a withdrawn session's words out of all that we stored.

What to erase is worked out from the candidates, the verdicts, the changes and the gaps. Each of
them is rewritten after the files that need it, so a run that was killed is finished by the next.
"""

import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from agentctl.core.errors import AgentctlError, Unreadable
from agentctl.core.jsonl import salvage
from agentctl.core.locks import locked, open_locked
from agentctl.core.problems import Problems
from agentctl.core.writes import replace_file, storing
from agentctl.learn.curate.erase_lessons import LessonEraser
from agentctl.learn.learner import Learner
from agentctl.learn.lessons.plans import current
from agentctl.learn.lessons.transaction import writing
from agentctl.learn.results import SHARED_COPIES, Done
from agentctl.recall import sqlite
from agentctl.recall.settings import own_url_path
from agentctl.recall.update import only_writer
from agentctl.store import thinking
from agentctl.store.candidates import Candidate, Noticed, candidates_path, noticed_log
from agentctl.store.job_runs import JobRun, run_logs
from agentctl.store.journal.changes import LessonChange, change_log
from agentctl.store.journal.diary import Dream, Filed, GapSeen, diary, gap_log, palace_log
from agentctl.store.journal.reviews import Review, review_log
from agentctl.store.journal.rewriting import rewrite_lines
from agentctl.store.journal.skill_states import SkillMark, mark_log
from agentctl.store.journal.verdicts import Trial, Verdict, trial_log, verdict_log
from agentctl.store.places import state_dir
from agentctl.store.tasks import Imported, import_log
from agentctl.store.withdrawn import DRAFT_SOURCES, HIDDEN, Withdrawn

R = TypeVar("R")

# A stage that is under way may still hold the session's words, and store them when it ends.
_STAGES = ("dream", "review", "tune")
_SECONDS_FOR_A_RUN = 60
_ALWAYS_BEYOND = (
    "the runtime's own transcript and history, and any fork or later session that repeats it",
    "what was sent to the model's provider",
    SHARED_COPIES,
    "reports and task files that were saved, and backups of this home",
)


def erase(learner: Learner, session: str) -> list[Done]:
    home = learner.home.path
    with ExitStack() as locks:
        for stage in _STAGES:
            locks.enter_context(locked(home, stage))
        done = list(_thinking_runs(learner, session))
        with writing(home, learner.problems), locked(home, "candidates"):
            done += _Eraser(learner, session).run()
    try:
        _scrub_index(learner)
    except AgentctlError as error:
        note = f"recall may still hold it: {error.message}"
        done.append(Done(action="erase", kind="session", name=session, changed=False, note=note))
    return done


def _scrub_index(learner: Learner) -> None:
    """The session's messages may have expired under a release that left their words behind."""
    home = learner.home
    with only_writer(home, learner.problems):
        sqlite.drop_draft(home.path)
        if sqlite.index_path(home.path).exists():
            with sqlite.writing(home.path, home.agent) as index:
                index.scrub()


def beyond_reach(learner: Learner) -> list[Done]:
    home, copies = learner.home, list(_ALWAYS_BEYOND)
    nights = diary(home.path).read(learner.problems)
    if any(it.phase == "offer" for night in nights for it in night.outcomes):
        copies.append("a branch dream/* in your repository, and its pull request if it was pushed")
    if own_url_path(home).exists():
        copies.append(
            "PostgreSQL's deleted rows until their owner runs `VACUUM FULL agentctl.messages` "
            "and `ANALYZE`, its write-ahead log, and its backups"
        )
    if palace_log(home.path).path.exists():
        copies.append("MemPalace's facts, and what its database keeps of deleted drawers")
    return [_left(it) for it in copies]


def runs_of(home: Path, session: str) -> Iterator[Path]:
    """Also those that a kill left half made."""
    for folder in sorted(thinking.runs_dir(home).glob("*t-*")):
        with suppress(Unreadable):
            if thinking.read(folder, thinking.RunMeta).session_id == session:
                yield folder


def _thinking_runs(learner: Learner, session: str) -> Iterator[Done]:
    for folder in runs_of(learner.home.path, session):
        with storing(folder):
            lock = open_locked(folder, os.O_RDONLY | os.O_DIRECTORY, _SECONDS_FOR_A_RUN)
            try:
                signs = folder.parents[1].glob(f"*/{folder.name.lstrip('.')}")
                last = folder / thinking.FILES[thinking.RunMeta]
                # The file that says whose run it is goes last.
                for path in [*signs, *folder.iterdir()]:
                    if path not in (folder, last):
                        path.unlink()
                shutil.rmtree(folder)
            finally:
                os.close(lock)
        yield Done(action="erase", kind="run", name=folder.name)


class _Eraser:
    def __init__(self, learner: Learner, session: str) -> None:
        self._home, self._session = learner.home.path, session
        self._problems = Problems(learner.home.agent, is_writer=True)
        self._withdrawn = Withdrawn(self._home, self._problems, only=[session])
        self._lessons = LessonEraser(learner, self._withdrawn)
        self._changed: dict[Path, None] = {}
        self._damaged: dict[Path, None] = {}

    def run(self) -> Iterator[Done]:
        home, withdrawn, lessons = self._home, self._withdrawn, self._lessons
        for path in [*lessons.clear_archive(), *lessons.reworded_indexes()]:
            yield _left(f"what a person wrote in {path}")
        self._patches()
        self._tasks()
        self._rewrite(mark_log(home).path, SkillMark, self._mark)
        self._rewrite(trial_log(home).path, Trial, self._trial)
        self._rewrite(thinking.hook_log(home).path, thinking.HookNote, self._hook_note)
        self._rewrite(review_log(home).path, Review, self._review)
        for log in run_logs(home, self._problems):
            self._rewrite(log.path, JobRun, self._job_run)
        self._rewrite(palace_log(home).path, Filed, self._filed)
        self._rewrite(diary(home).path, Dream, withdrawn.dream)
        self._candidates(lambda it: withdrawn.line(it) if it.source in DRAFT_SOURCES else it)
        self._rewrite(verdict_log(home).path, Verdict, withdrawn.verdict)
        self._rewrite(change_log(home).path, LessonChange, lessons.change)
        lessons.drop_unused_versions()
        self._candidates(withdrawn.line)
        self._rewrite(gap_log(home).path, GapSeen, self._gap)
        for key in lessons.keys:
            note = None if key in lessons.erased else "the versions that used the session"
            yield Done(action="erase", kind=key.kind, name=key.name, note=note)
        for path in self._changed:
            yield Done(action="erase", kind="words", name=f"in {path}")
        for path in self._damaged:
            yield _left(f"any in the lines of {path} that cannot be read")

    def _rewrite(self, path: Path, kind: type[R], without: Callable[[R], R | None]) -> None:
        """A line that needs no change keeps its bytes."""
        decode = msgspec.json.Decoder(kind, strict=False).decode

        def rewritten(line: bytes, is_part: bool = False) -> bytes:
            try:
                entry: Any = decode(line)
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
                return b"" if is_part and self._is_in(line) else unreadable(line, is_part)
            if (after := without(entry)) == entry:
                return line
            return b"" if after is None else msgspec.json.encode(after) + b"\n"

        def unreadable(line: bytes, is_part: bool) -> bytes:
            if not self._is_in(line):
                if line.strip():
                    self._damaged[path] = None
                return line
            records = (it.strip() + b"\n" for it in salvage(line)[0])
            return b"".join(rewritten(it, is_part=True) for it in records)

        if rewrite_lines(path, rewritten):
            self._changed[path] = None

    def _is_in(self, content: bytes) -> bool:
        text = content.decode(errors="replace")
        return self._session in text or self._withdrawn.is_quoted_in(text)

    def _candidates(self, without: Callable[[Candidate], Candidate]) -> None:
        self._rewrite(candidates_path(self._home), Candidate, without)
        journaled = noticed_log(self._home).path
        self._rewrite(journaled, Noticed, lambda it: replace(it, line=without(it.line)))

    def _patches(self) -> None:
        for path in sorted((state_dir(self._home) / "patches").glob("*")):
            files = re.split(rb"(?m)^(?=diff --git )", current(path) or b"")
            if (kept := [it for it in files if not self._is_in(it)]) != files:
                self._changed[path] = None
                if any(kept):
                    replace_file(path, b"".join(kept))
                else:
                    with storing(path):
                        path.unlink()

    def _tasks(self) -> None:
        log, names = import_log(self._home), {key.name for key in self._lessons.erased}
        unnamed = [it.tasks for it in log.read(self._problems) if it.tasks and not it.skill]
        # An import of no tasks for no skill would take back every other import.
        is_emptied = bool(unnamed) and all(self._session in it.sessions for it in unnamed[-1])

        def without(entry: Imported) -> Imported | None:
            tasks = tuple(
                replace(it, skill=HIDDEN) if it.skill in names else it
                for it in entry.tasks
                if self._session not in it.sessions
            )
            if entry.tasks and not entry.skill and (is_emptied or not tasks):
                return None
            return replace(
                entry, skill=HIDDEN if entry.skill in names else entry.skill, tasks=tasks
            )

        self._rewrite(log.path, Imported, without)

    def _mark(self, mark: SkillMark) -> SkillMark | None:
        return None if ("skill", mark.runtime, mark.name) in self._lessons.erased else mark

    def _trial(self, trial: Trial) -> Trial | None:
        if (trial.kind, trial.runtime, trial.name) in self._lessons.erased:
            return None
        said = Verdict(
            at=trial.at, candidate=trial.candidate or "", status="pending", reason=trial.reason
        )
        return replace(trial, reason=self._withdrawn.verdict(said).reason or "")

    def _hook_note(self, note: thinking.HookNote) -> thinking.HookNote | None:
        return None if note.session_id == self._session else note

    def _review(self, review: Review) -> Review:
        return replace(review, error=review.error and self._withdrawn.problem(review.error))

    def _job_run(self, run: JobRun) -> JobRun:
        return replace(run, error=HIDDEN) if run.error and run.session_id == self._session else run

    def _filed(self, filed: Filed) -> Filed | None:
        if filed.key == self._session:
            return replace(filed, folders=())
        return None if filed.what == "fact" and self._withdrawn.is_quoted_in(filed.key) else filed

    def _gap(self, gap: GapSeen) -> GapSeen:
        return replace(gap, recurring=None) if self._withdrawn.has_gap(gap.gap) else gap


def _left(what: str) -> Done:
    return Done(action="erase", kind="copy", name=what, changed=False, note="beyond reach")
