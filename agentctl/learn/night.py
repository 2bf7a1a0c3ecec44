"""What one run of the dream-cycle has done so far, and the diary entry that says so."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from msgspec import UNSET
from msgspec.structs import replace

from agentctl.core.figures import counted
from agentctl.core.times import now
from agentctl.learn.backlog import NightlyReview, Progress
from agentctl.learn.learner import Learner
from agentctl.learn.mine import Mined, mine
from agentctl.learn.recur import recur
from agentctl.store.candidates import Candidate
from agentctl.store.journal.diary import Counts, Dream, DreamOutcome, PlannedCalls
from agentctl.store.pauses import check_not_paused

# One quiet session says little about what an agent needs.
ENOUGH_SESSIONS = 2

_MAY_REPEAT = {"covered", "composed"}
_NEED_A_SKILL = {"composed", "staged", "pending", "needs_review", "discovered", "would_compose"}


class Night:
    """A phase that fails is reported, and keeps what it had done."""

    def __init__(self, learner: Learner) -> None:
        self._learner = learner
        self._started, self._clock = now(), time.monotonic()
        self._outcomes: list[DreamOutcome] = []
        self._mined: Mined | None = None
        self._review = NightlyReview(None, None)

    def run(self, phase: Callable[[Learner], Iterator[DreamOutcome]]) -> None:
        self._check_not_paused()
        with self._learner.reporting():
            for outcome in phase(self._learner):
                self._outcomes.append(outcome)

    def review(self, since: str | None, progress: Progress | None) -> None:
        self._review = NightlyReview(since, progress)
        self.run(self._review)

    def reopen(self, compose: Callable[..., Iterator[DreamOutcome]]) -> None:
        """Only composing finds a repeat in new words, so its lesson is looked at after that."""
        before = len(self._outcomes)
        if any(it.phase == "compose" and it.result in _MAY_REPEAT for it in self._outcomes):
            self.run(recur)
        if ids := {it.candidate for it in self._outcomes[before:]}:
            self.run(partial(compose, only=ids))

    def mine(self, since: str | None) -> None:
        self._check_not_paused()
        if since or self._learner.settings.lookback_hours:
            with self._learner.reporting("mining"):
                self._mined = mine(self._learner, since)
                self._outcomes += self._mined.outcomes

    @property
    def unstored(self) -> Sequence[Candidate]:
        return self._mined.unstored if self._mined else ()

    def entry(self) -> Dream:
        learner, errors = self._learner, self._learner.problems.errors
        did_some = any(
            it.result not in ("pending", "failed") and it.phase not in ("review", "mine", "palace")
            for it in self._outcomes
        )
        return Dream(
            started=self._started,
            seconds=round(time.monotonic() - self._clock, 2),
            status="ok" if not errors else "partial" if did_some else "failed",
            summary=self._summary(),
            counts=self._counts(),
            outcomes=tuple(self._outcomes),
            calls=learner.calls,
            tokens=learner.tokens,
            errors=tuple(errors),
            warnings=tuple(learner.problems.warnings),
            turns_read=self._review.turns_read,
            turns_left=self._review.turns_left,
            narrowed=bool(learner.narrowing),
            would_call=self._would_call() if learner.dry_run else UNSET,
        )

    def _check_not_paused(self) -> None:
        if not self._learner.dry_run:
            check_not_paused(self._learner.home.path)

    def _would_call(self) -> tuple[PlannedCalls, ...]:
        sums: dict[tuple[str, str, str | None], PlannedCalls] = {}
        for it in self._learner.planned:
            if so_far := sums.get(key := (it.task, it.runtime, it.model)):
                it = replace(it, calls=so_far.calls + it.calls, tokens=so_far.tokens + it.tokens)
            sums[key] = it
        return tuple(sums.values())

    def _counts(self) -> Counts:
        kinds = Counter(gap.kind for gap in (self._mined.gaps if self._mined else ()) if gap.worth)
        results = Counter(outcome.result for outcome in self._outcomes)
        return Counts(
            wins=kinds["win"],
            failures=kinds["failure"],
            gaps=kinds.total() - kinds["win"] - kinds["failure"],
            discovered=results["discovered"] + results["covered"],
            authored=results["composed"] + results["staged"],
            needs_review=results["needs_review"] + results["discovered"],
        )

    def _summary(self) -> str:
        results = Counter(it.result for it in self._outcomes if it.phase != "palace")
        parts = [f"{n} {result.replace('_', ' ')}" for result, n in results.most_common()]
        review = self._review
        would_read = review.turns_read if self._learner.dry_run else 0
        if would_read:
            parts.insert(0, f"{counted(would_read, 'turn')} would be read")
        if review.turns_left:
            parts.append(f"{counted(review.turns_left, 'turn')} left to read")
        if review.is_partial:
            parts.append("more history left to search")
        is_unread = review.turns_left or review.is_partial or would_read
        if errors := self._learner.problems.errors:
            parts.insert(0, f"{len(errors)} failed")
        elif not (is_unread or _NEED_A_SKILL & results.keys() or "would_note" in results):
            is_thin = self._mined and len(self._mined.sessions) < ENOUGH_SESSIONS
            is_thin = is_thin and len(review.sessions_read) < ENOUGH_SESSIONS
            parts.insert(0, "insufficient history" if is_thin else "no new skills needed")
        return ", ".join(parts) + " (narrowed)" * bool(self._learner.narrowing)
