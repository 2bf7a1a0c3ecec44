"""The dream-cycle: age, index, review, mine, compose, merge and tune, then a line in the diary."""

import os
import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from agentctl.core.home import Narrowing
from agentctl.core.locks import Locked, locked
from agentctl.core.scratch import clear_scratch
from agentctl.core.times import now
from agentctl.learn.inbox import add_candidates
from agentctl.learn.learner import Learner
from agentctl.learn.lessons.transaction import writing
from agentctl.learn.schedule import has_dreamt_since, last_scheduled
from agentctl.runtimes import runtimes_of
from agentctl.runtimes.needs import unmet_needs
from agentctl.runtimes.table import ReadOnlyRuntime
from agentctl.store.applied import read_record
from agentctl.store.heartbeats import scheduler_heartbeat
from agentctl.store.journal.diary import Dream, diary
from agentctl.store.journal.reviews import review_ends
from agentctl.store.pauses import Paused, acting, check_not_paused
from agentctl.store.places import state_dir

if TYPE_CHECKING:
    from agentctl.learn.night import Night

_Progress = Callable[[str, int, int], None]


def run(
    learner: Learner,
    if_due: bool = False,
    retry: bool = False,
    since: str | None = None,
    progress: _Progress | None = None,
    *,
    trigger: str | None = None,
    why: str | None = None,
) -> Dream | None:
    """None if it was not due. One that a pause cuts short is not in the diary, so is still due."""
    if if_due and not read_record(learner.home.path):
        return None
    if if_due and not learner.dry_run:
        # A full disk is for the run itself to report.
        with suppress(OSError):
            scheduler_heartbeat(learner.home.path).touch(mode=0o600)
    if if_due and not is_due(learner):
        return None
    if if_due and learner.why_off():
        from agentctl.learn.indexing import update_recall

        # With no budget nothing is learned, but others still search its index.
        list(update_recall(learner))
        _keep_totals(learner)
        return None
    learner.backs_off = not retry
    if trigger and since and _leaves_some_out(learner, since):
        learner.narrowing = Narrowing(until=now())
    try:
        if not learner.dry_run:
            check_not_paused(learner.home.path)
        with nullcontext() if learner.dry_run else locked(learner.home.path, "dream", wait=0):
            # The run that held the lock a moment ago may have been the one that was due.
            if if_due and not is_due(learner):
                return None
            return _dream(learner, since, progress, trigger, why)
    except (Locked, Paused) as error:
        if not if_due:
            raise
        if isinstance(error, Paused):
            _keep_totals(learner)
        return None


def _leaves_some_out(learner: Learner, since: str) -> bool:
    """Such a run must not stand for a night, as the next one looks no further back than to it."""
    from agentctl.learn.mine import look_back

    return bool(learner.settings.lookback_hours) and since > look_back(learner)


def _keep_totals(learner: Learner) -> None:
    from agentctl.learn.totals import keep_totals_if_due

    keep_totals_if_due(learner)


def is_due(learner: Learner) -> bool:
    """Whether a scheduled time has passed since the last run, even one that was slept through."""
    if not (scheduled := last_scheduled(learner.settings.dream_schedule, time.time())):
        return False
    return not has_dreamt_since(scheduled, diary(learner.home.path).read(learner.problems))


def _dream(
    learner: Learner,
    since: str | None,
    progress: _Progress | None,
    trigger: str | None,
    why: str | None,
) -> Dream:
    from agentctl.learn.night import Night

    night = Night(learner)
    with learner.reporting():
        _tidy_up(learner)
    (_learn_from_a_part if learner.narrowing else _run_every_phase)(night, learner, since, progress)
    dream = replace(night.entry(), trigger=trigger, why=why)
    if not learner.dry_run:
        with acting(learner.home.path):
            diary(learner.home.path).append(dream)
    return dream


def _learn_from_a_part(
    night: "Night", learner: Learner, since: str | None, progress: _Progress | None
) -> None:
    """The other phases, such as ageing, judge the whole home, and wait for a whole night."""
    from agentctl.learn.compose.run import compose

    night.review(since, progress)
    night.mine(since)
    night.run(partial(compose, unstored=night.unstored))


def _run_every_phase(
    night: "Night", learner: Learner, since: str | None, progress: _Progress | None
) -> None:
    from agentctl.learn.age import age
    from agentctl.learn.compose.merge import merge
    from agentctl.learn.compose.run import compose
    from agentctl.learn.indexing import update_recall
    from agentctl.learn.palace.visits import Visits
    from agentctl.learn.pull_request import offer
    from agentctl.learn.recur import recur
    from agentctl.learn.totals import keep_totals
    from agentctl.learn.tune.nightly import tune_nightly

    # Ageing needs no model, so a slow one must not use up its time. It also makes room under the
    # cap on live skills.
    night.run(age)
    night.run(keep_totals)
    # Before any model is called, so that a slow one cannot leave the index behind.
    night.run(update_recall)
    night.review(since, progress)
    night.mine(since)
    night.run(recur)
    palace = Visits(learner, since)
    night.run(palace.before_composing)
    night.run(partial(compose, earlier=palace.earlier, unstored=night.unstored))
    night.reopen(partial(compose, earlier=palace.earlier))
    for phase in (merge, tune_nightly):
        night.run(phase)
    night.run(partial(offer, dream=night.entry()))
    night.run(partial(palace.at_the_end, dream=night.entry()))


def _tidy_up(learner: Learner) -> None:
    home, problems = learner.home.path, learner.problems
    runtimes = runtimes_of(learner.home)
    for runtime in runtimes:
        if all(it.is_read_only for it in runtimes):
            problems.warn(ReadOnlyRuntime.code, ReadOnlyRuntime(runtime.name).message)
        for need in unmet_needs(learner.home.agent, runtime, learner.settings):
            problems.warn(need.code, f"{need.message}; {need.hint}")
    latest = {it.runtime: it for it in review_ends(home).read(problems) if not it.at_night}
    for entry in latest.values():
        if entry.error:
            cause = f"the last review of {entry.runtime}, at {entry.at}: {entry.error.message}"
            problems.warn("review_failed", cause)
    if not learner.dry_run:
        with writing(home, problems):
            add_candidates(home, [], problems)
        for folder, _, _ in os.walk(state_dir(home)):
            clear_scratch(Path(folder))
