"""The night's review of what the hook never read: old history, and the turns that it skipped."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path

from agentctl.core.figures import counted
from agentctl.core.home import Home
from agentctl.core.locks import locked
from agentctl.learn.compose.asking import would_ask
from agentctl.learn.learner import RUN_SECONDS, Learner
from agentctl.learn.mine import look_back
from agentctl.learn.review.asking import Reading
from agentctl.learn.review.history import Told, Turn, batches_of, history_since, tell, unread_turns
from agentctl.model.budget import REVIEW_TASK, ModelUnavailable, room_for_history
from agentctl.model.call import BadReply, tokens_of
from agentctl.search.history import History
from agentctl.store.journal.diary import DreamOutcome
from agentctl.store.journal.reviews import Backlog, backlog_log
from agentctl.store.pauses import acting

# For the calls. A local model may take a minute for each.
READ_SECONDS = 1800
SCAN_SECONDS = RUN_SECONDS / 4
BAD_REPLIES_IN_A_ROW = 5

Progress = Callable[[str, int, int], None]


class NightlyReview:
    """A phase of the night. Its counts are true however it ends."""

    def __init__(self, since: str | None, progress: Progress | None) -> None:
        self._asked_since = since
        self._progress = progress or (lambda *_: None)
        # A worker is ended if it overstays, so there the calls take their time from the night's.
        self._has_own_clock = progress is not None
        self._unread: dict[str, Turn] = {}
        # In a dry run, those that it would read.
        self.turns_read = 0

    @property
    def turns_left(self) -> int:
        return len(self._unread)

    def __call__(self, learner: Learner) -> Iterator[DreamOutcome]:
        home = learner.home.path
        last = next(backlog_log(home).newest_first(learner.problems), Backlog()).since
        tonight = look_back(learner) if learner.settings.lookback_hours else None
        if not (since := min(filter(None, (self._asked_since or tonight, last)), default=None)):
            return
        if since == self._asked_since:
            # So that later nights go on with it, even if this one is killed.
            last = _keep(learner, last, since)
        try:
            with nullcontext() if learner.dry_run else locked(home, "review"):
                yield from self._review_since(learner, since)
            since = next((turn.said_at for turn in self._unread.values()), None)
        except Exception:
            _keep(learner, last, since)
            raise
        _keep(learner, last, since)

    def _review_since(self, learner: Learner, since: str) -> Iterator[DreamOutcome]:
        history = history_since(learner, since, min(SCAN_SECONDS, learner.problems.seconds_left()))
        self._unread = {turn.mark: turn for turn in unread_turns(learner, history, since)}
        calls, tokens = room_for_history(learner.home.path, learner.settings, learner.problems)
        batches = batches_of(history, self._unread.values())[:calls]
        history.problems.restart_clock(SCAN_SECONDS)
        told = tell(history, batches)
        for problem in history.problems.errors:
            learner.problems.warn("partly_read", f"some turns may be unread: {problem.message}")
        with self._calling(learner) as until:
            yield from self._read(learner, history, batches, told, tokens, until)

    def _read(
        self,
        learner: Learner,
        history: History,
        batches: Sequence[Sequence[Turn]],
        told: dict[str, Told],
        tokens: int,
        until: float,
    ) -> Iterator[DreamOutcome]:
        total, spent_before, planned, bad_replies = sum(map(len, batches)), learner.tokens, 0, 0
        accounts, noted = _Accounts(learner), set[str]()
        for batch in batches:
            self._progress("Reading your turns", self.turns_read, total)
            transcript = history.transcripts[batch[0].transcript]
            runtime, folder = transcript.runtime, accounts.folder(history.folder_of(transcript))
            # A session may be withdrawn, or its project excluded, while the night runs.
            barred = learner.barred_sessions()
            shown = [told[it.mark] for it in batch if it.mark in told]
            shown = [it for it in shown if it.source.session_id not in barred]
            if not shown or accounts.is_out(runtime, folder):
                continue
            unseen = accounts.others(runtime, folder)
            with learner.within(folder):
                reading = _reading(learner, runtime, shown, unseen)
                needed = tokens_of(reading.prompt)
                is_over = learner.tokens - spent_before + planned + needed > tokens
                if is_over or time.monotonic() > until or bad_replies == BAD_REPLIES_IN_A_ROW:
                    return
                try:
                    if learner.dry_run:
                        would_ask(learner, runtime, REVIEW_TASK, [reading.prompt])
                        planned += needed
                    lines = [] if learner.dry_run else reading.ask(at_night=True)
                except BadReply as error:
                    learner.problems.error(error)
                    bad_replies += 1
                    continue
                except ModelUnavailable as error:
                    if error.code == "over_budget":
                        return
                    learner.problems.error(error)
                    accounts.mark_out(runtime, folder)
                    continue
            bad_replies = 0
            self.turns_read += len(shown)
            for each in shown:
                del self._unread[each.source.mark]
            for line in lines:
                if line.id not in noted:
                    noted.add(line.id)
                    sessions = counted(sum(it.id == line.id for it in lines), "session")
                    yield DreamOutcome(
                        phase="review",
                        result="noted",
                        name=line.title,
                        candidate=line.id,
                        reason=f"in the person's words, in {sessions}",
                    )
        self._progress("Reading your turns", self.turns_read, total)

    @contextmanager
    def _calling(self, learner: Learner) -> Iterator[float]:
        """Gives the time after which no call starts. Calls are made as the night's others are."""
        left, by_hook = learner.problems.seconds_left(), learner.by_hook
        learner.by_hook = False
        if self._has_own_clock:
            learner.problems.restart_clock(READ_SECONDS + learner.settings.model_timeout)
        try:
            yield time.monotonic() + (READ_SECONDS if self._has_own_clock else left / 2)
        finally:
            learner.by_hook = by_hook
            if self._has_own_clock:
                learner.problems.restart_clock(left)


class _Accounts:
    """Each has a login of its own, and the model command has one for all."""

    def __init__(self, learner: Learner) -> None:
        self._learner = learner
        self._out: set[tuple[str, Path | None] | None] = set()
        self._others: dict[tuple[str, Path | None], set[str]] = {}

    def folder(self, found: Home) -> Home:
        return found if found.is_one_folder else self._learner.home

    def others(self, runtime: str, folder: Home) -> set[str]:
        if (key := (runtime, folder.runtime_home)) not in self._others:
            self._others[key] = self._learner.sessions_outside(folder)
        return self._others[key]

    def is_out(self, runtime: str, folder: Home) -> bool:
        return self._login(runtime, folder) in self._out

    def mark_out(self, runtime: str, folder: Home) -> None:
        self._out.add(self._login(runtime, folder))

    def _login(self, runtime: str, folder: Home) -> tuple[str, Path | None] | None:
        return None if self._learner.settings.model_command else (runtime, folder.runtime_home)


def _reading(learner: Learner, runtime: str, shown: Sequence[Told], unseen: set[str]) -> Reading:
    sessions: dict[str, list[dict[str, str]]] = {}
    for source, for_model in shown:
        sessions.setdefault(source.session_id, []).extend(for_model)
    return Reading(learner, runtime, list(sessions.values()), [it.source for it in shown], unseen)


def _keep(learner: Learner, last: str | None, since: str | None) -> str | None:
    if since != last and not learner.dry_run:
        with acting(learner.home.path):
            backlog_log(learner.home.path).append(Backlog(since=since))
    return since
