"""A night that a burst of failures starts early, in the turn hook's detached child."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from agentctl.core.events import Event
from agentctl.core.figures import counted
from agentctl.core.locks import Locked, locked
from agentctl.core.problems import Problems
from agentctl.core.times import format_time, horizon
from agentctl.learn.learner import Learner, own_home
from agentctl.learn.overdue import leave_the_session
from agentctl.learn.review.turns import home_for
from agentctl.model.budget import NIGHT_TASK, ModelUnavailable
from agentctl.runtimes import RUNTIMES
from agentctl.store.heartbeats import early_night, is_recent
from agentctl.store.journal.diary import last_dream
from agentctl.store.pauses import Paused, check_not_paused

WINDOW = timedelta(hours=1)
BETWEEN_NIGHTS = timedelta(hours=6)


def dream_after_a_burst(runtime: str) -> None:
    """Without `dream_after_failures`, it reads no transcript."""
    home = Path.home()
    leave_the_session(home)
    learner = Learner(own_home())
    settings = learner.settings
    if not settings.dream_after_failures or settings.dream_schedule.lower() == "off":
        return
    if learner.why_off() or _is_too_soon(home):
        return
    from agentctl.learn import dream

    with suppress(Locked, Paused, ModelUnavailable):
        check_not_paused(home)
        learner.check_room_for(NIGHT_TASK)
        if (count := _new_failures(learner, runtime)) < settings.dream_after_failures:
            return
        with locked(home, "dream", wait=0):
            # Whoever held the lock a moment ago may have run it.
            if _is_too_soon(home):
                return
            # Before the run, so that one which is killed counts too.
            early_night(home).touch(mode=0o600)
            why = f"{counted(count, 'tool call')} of {runtime} failed within an hour"
            dream.run(Learner(learner.home), trigger="failures", why=why)


def is_failure(event: Event) -> bool:
    """A refusal is somebody's decision, and no failure."""
    is_refusal = event.decision is not None and not event.decision.allowed
    return event.kind == "tool_result" and event.is_error and not is_refusal


def _is_too_soon(home: Path) -> bool:
    return is_recent(early_night(home), BETWEEN_NIGHTS.total_seconds())


def _new_failures(learner: Learner, name: str) -> int:
    """Only those that a night would mine, and that the last one has not."""
    from agentctl.learn.review.unreviewed import own_work
    from agentctl.search.own_traces import is_own_prompt
    from agentctl.verbs.recent import recent_events

    last = last_dream(learner.home.path, learner.problems)
    since = max(format_time(datetime.now(UTC) - WINDOW), last.started if last else "")
    runtime, barred, latest = RUNTIMES[name], learner.barred_sessions(), horizon()
    sessions = recent_events(home_for(name), since, Problems(learner.home.agent))
    return sum(
        is_failure(event)
        and since <= event.timestamp < latest
        and runtime.is_mined(event.lane or "unknown", learner.settings.mine_cron)
        for session, events in sessions.items()
        if session not in barred and not any(map(is_own_prompt, events))
        for event in own_work(events, runtime.sessions)
    )
