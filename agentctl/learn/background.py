"""A night that a session asks for, in a process that outlives the session."""

import os
import subprocess
import sys
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import takewhile
from pathlib import Path
from threading import Thread

from agentctl.core.errors import AgentctlError
from agentctl.core.locks import Locked, locked, open_locked
from agentctl.core.times import format_time, horizon
from agentctl.learn import dream
from agentctl.learn.learner import Learner, own_home
from agentctl.model.budget import NIGHT_TASK
from agentctl.runtimes.variables import without_session
from agentctl.store.journal.diary import diary
from agentctl.store.pauses import check_not_paused
from agentctl.store.places import state_dir

MOST_IN_A_DAY = 10

_STARTED, _LOCKED = b"+", b"-"


def check_may_start(learner: Learner) -> None:
    """The run checks the pause and the budget again, at each step."""
    home, problems = learner.home.path, learner.problems
    check_not_paused(home)
    learner.check_room_for(NIGHT_TASK)
    yesterday = format_time(datetime.now(UTC) - timedelta(days=1))
    today = takewhile(lambda it: it.at > yesterday, diary(home).newest_first(problems))
    if sum(it.trigger == "mcp" and it.at < horizon() for it in today) >= MOST_IN_A_DAY:
        raise AgentctlError(
            f"sessions have started {MOST_IN_A_DAY} runs in 24 hours, which is the most",
            hint="wait for the night; a person can run `agentctl dream run`",
            code="over_cap",
        )


def start(home: Path, since: str | None) -> bool:
    """Returns once the run holds its lock. False if another does."""
    worker = subprocess.Popen(
        [sys.executable, "-I", "-m", __name__, since or ""],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env={**without_session(os.environ), "PWD": str(home)},
        cwd=home,
        start_new_session=True,
    )
    assert worker.stdout
    with worker.stdout:
        sign = worker.stdout.read(1)
    # The server lives long, and would collect zombies.
    Thread(target=worker.wait, daemon=True).start()
    if not sign:
        raise AgentctlError(
            "the dream-cycle's process ended before it began",
            hint="`agentctl dream run` in a terminal shows why",
        )
    return sign == _STARTED


def is_running(home: Path) -> bool:
    """Whoever started it."""
    try:
        os.close(open_locked(state_dir(home) / "locks" / "dream", os.O_RDONLY | os.O_NOFOLLOW, 0))
    except FileNotFoundError:
        return False
    except Locked:
        return True
    return False


def _work(since: str) -> None:
    os.nice(10)
    learner = Learner(own_home())
    try:
        # Long enough to outlast an `is_running`.
        lock = locked(learner.home.path, "dream", wait=0.2)
    except Locked:
        os.write(1, _LOCKED)
        return
    with lock:
        # The session may have ended already.
        with suppress(BrokenPipeError):
            os.write(1, _STARTED)
        os.dup2(2, 1)
        dream.run(learner, since=since or None, trigger="mcp", why="a session asked for it")


if __name__ == "__main__":
    _work(*sys.argv[1:])
