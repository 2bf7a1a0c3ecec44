"""The night's review of what the hook never read: old history, and the turns that it skipped."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from math import inf
from pathlib import Path

from msgspec.structs import replace

from agentctl.core.figures import counted
from agentctl.core.home import Home
from agentctl.core.locks import locked
from agentctl.core.problems import UNKNOWN_PROJECT
from agentctl.core.times import now, to_epoch
from agentctl.learn.compose.asking import would_ask
from agentctl.learn.learner import RUN_SECONDS, Learner
from agentctl.learn.mine import look_back
from agentctl.learn.review.asking import Reading
from agentctl.learn.review.history import Told, Turn, batches_of, history_since, tell, unread_turns
from agentctl.model.budget import REVIEW_TASK, ModelUnavailable, room_for_history
from agentctl.model.call import BadReply, tokens_of
from agentctl.runtimes.transcripts import Transcript
from agentctl.search.history import History
from agentctl.store.journal.diary import DreamOutcome
from agentctl.store.journal.reviews import Backlog, backlog_log
from agentctl.store.pauses import acting

# For the calls. A local model may take a minute for each.
READ_SECONDS = 1800
SCAN_SECONDS = RUN_SECONDS / 4
BAD_REPLIES_IN_A_ROW = 5
# With fewer calls or tokens than this, the budget was set or spent to go slowly.
CALLS_OF_A_FULL_RUN = 10
LARGE_BATCH_TOKENS = 5000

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
        self.sessions_read: set[str] = set()
        # Whether there may be more turns than it has counted.
        self.is_partial = False
        self._place = Backlog()
        self._has_failed = False

    @property
    def turns_left(self) -> int:
        return len(self._unread)

    def __call__(self, learner: Learner) -> Iterator[DreamOutcome]:
        home, asked = learner.home.path, self._asked_since
        last = next(backlog_log(home).newest_first(learner.problems), Backlog())
        tonight = look_back(learner) if learner.settings.lookback_hours else None
        if not (since := min(filter(None, (asked or tonight, last.since)), default=None)):
            return
        if learner.narrowing.is_late(since):
            message = f"no history was read: --until is before {since}, where this run starts"
            learner.problems.warn("nothing_to_read", f"{message}; add --since")
            return
        self._place = last if since == last.since else Backlog(since=since, failed=last.failed)
        if since == asked:
            # So that later nights go on with it, even if this one is killed.
            last = _keep(learner, last, self._place)
        # A hook's review may be waiting for its reply.
        wait = min(learner.settings.model_timeout + 10, SCAN_SECONDS)
        try:
            with nullcontext() if learner.dry_run else locked(home, "review", wait):
                yield from self._review_since(learner, since, tonight or now())
        except Exception:
            _keep(learner, last, self._place)
            raise
        _keep(learner, last, self._place)

    def _review_since(self, learner: Learner, since: str, tonight: str) -> Iterator[DreamOutcome]:
        history = history_since(learner, since, min(SCAN_SECONDS, learner.problems.seconds_left()))
        # The day's work, and then the oldest, so that one time says how far the search has come.
        start, dusk = self._place.changed_since or -inf, to_epoch(tonight)
        history.transcripts = sorted(
            (it for it in history.transcripts if it.mtime >= min(start, dusk)),
            key=lambda it: (it.mtime < dusk, it.mtime),
        )
        turns, unsearched = unread_turns(learner, history, since)
        self._unread = {turn.mark: turn for turn in turns}
        self.is_partial = bool(unsearched)
        calls, tokens = room_for_history(learner.home.path, learner.settings, learner.problems)
        batches = batches_of(history, turns)
        if len(batches) > calls >= CALLS_OF_A_FULL_RUN and tokens >= calls * LARGE_BATCH_TOKENS:
            batches = batches_of(history, turns, large=True)
        # Neither old history nor a call that always fails may hold up the rest.
        failed = {mark: n for n, mark in enumerate(self._place.failed)}
        batches.sort(key=lambda it: (failed.get(it[0].mark, -1), it[-1].said_at < tonight))
        del batches[calls:]
        history.problems.restart_clock(SCAN_SECONDS)
        told = tell(history, batches)
        for problem in history.problems.warnings:
            if problem.code == UNKNOWN_PROJECT:
                learner.problems.warn(problem.code, problem.message)
        for problem in history.problems.errors:
            learner.problems.warn("partly_read", f"some turns may be unread: {problem.message}")
        with self._calling(learner) as until:
            yield from self._read(learner, history, batches, told, tokens, until)
        self._place = self._place_after(history, unsearched)

    def _place_after(self, history: History, unsearched: Sequence[Transcript]) -> Backlog:
        place, left = self._place, self._unread.values()
        failed = tuple(it for it in place.failed if it in self._unread)
        if not (unsearched or (left and place.changed_since)):
            return Backlog(since=next((it.said_at for it in left), None), failed=failed)
        waiting = [*unsearched, *(history.transcripts[it.transcript] for it in left)]
        oldest = min(it.mtime for it in waiting)
        return Backlog(since=place.since, changed_since=oldest, failed=failed)

    def _put_last(self, batch: Sequence[Turn]) -> None:
        others = (it for it in self._place.failed if it != batch[0].mark)
        self._place = replace(self._place, failed=(*others, batch[0].mark))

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
                    self._put_last(batch)
                    bad_replies += 1
                    continue
                except ModelUnavailable as error:
                    if error.code == "over_budget":
                        return
                    learner.problems.error(error)
                    accounts.mark_out(runtime, folder)
                    if error.code != "backing_off":
                        self._put_last(batch)
                        self._has_failed = True
                    continue
            bad_replies = 0
            self.turns_read += len(shown)
            for each in shown:
                del self._unread[each.source.mark]
                self.sessions_read.add(each.source.session_id)
            for line in lines:
                if line.id not in noted:
                    noted.add(line.id)
                    sessions = {it.session_id for it in lines if it.id == line.id}
                    yield DreamOutcome(
                        phase="review",
                        result="noted",
                        name=line.title,
                        candidate=line.id,
                        reason=f"in the person's words, in {counted(len(sessions), 'session')}",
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
            # A model that cannot review may still compose, so this run's failure starts no wait.
            learner.backs_off &= not self._has_failed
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


def _keep(learner: Learner, last: Backlog, place: Backlog) -> Backlog:
    """A narrowed run has not come as far in the rest, and starts nothing for later nights."""
    if replace(place, at=last.at) != last and not (learner.dry_run or learner.narrowing):
        with acting(learner.home.path):
            backlog_log(learner.home.path).append(replace(place, at=now()))
    return place
