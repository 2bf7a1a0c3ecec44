"""A night that cron has not run, in the turn hook's detached child. So a laptop needs no cron."""

import os
import time
from contextlib import suppress
from pathlib import Path

from agentctl.core.locks import Locked, locked
from agentctl.learn.learner import Learner, own_home
from agentctl.learn.schedule import has_dreamt_since, last_scheduled
from agentctl.runtimes.variables import without_session
from agentctl.store.applied import read_record
from agentctl.store.environment import env_path
from agentctl.store.heartbeats import hook_night, is_recent, last_beat, scheduler_heartbeat
from agentctl.store.journal.diary import last_dream
from agentctl.store.pauses import Paused, current_pause

# For a night that was killed before it reached the diary. Cron tries again as often.
_SECONDS_BETWEEN_TRIES = 3600
# What a session's PATH and login may put right, such as a login in the macOS keychain.
_OUT_OF_CRONS_REACH = ("model_failed", "no_runtime")


def dream_if_overdue() -> None:
    """It takes this process out of its session. `status` reports settings that cannot be used."""
    home = Path.home()
    # A session that was open during `apply --remove` still has the hook.
    if not (read_record(home) and env_path(home).exists()) or current_pause(home):
        return
    leave_the_session(home)
    learner = Learner(own_home())
    if learner.why_off() or not _is_overdue(learner):
        return
    from agentctl.learn import dream

    with suppress(Locked, Paused), locked(home, "dream", wait=0):
        # Whoever held the lock a moment ago may have run it.
        if _is_overdue(learner):
            hook_night(home).touch(mode=0o600)
            # Cron's failures say nothing about this login.
            dream.run(Learner(learner.home), retry=not dream.is_due(learner))


def leave_the_session(home: Path) -> None:
    os.chdir(home)
    kept = without_session(os.environ)
    os.environ.clear()
    os.environ.update(kept, PWD=str(home))


def _is_overdue(learner: Learner) -> bool:
    home = learner.home.path
    if not (scheduled := last_scheduled(learner.settings.dream_schedule, time.time())):
        return False
    last = last_dream(home, learner.problems)
    tried = last_beat(hook_night(home)) or ""
    if last and has_dreamt_since(scheduled, [last]):
        has_failed = any(error.code in _OUT_OF_CRONS_REACH for error in last.errors)
        return has_failed and tried < scheduled <= (last_beat(scheduler_heartbeat(home)) or "")
    has_died = not (last and has_dreamt_since(tried, [last]))
    if has_died and is_recent(hook_night(home), _SECONDS_BETWEEN_TRIES):
        return False
    # A cron that works will get to it within the hour.
    if is_recent(scheduler_heartbeat(home)):
        return False
    # No night was missed before the first `apply`.
    return bool(last) or scheduled > (last_beat(env_path(home)) or "")
