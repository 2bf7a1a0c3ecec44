"""Counting turns, in the hook's detached child, and starting a review when enough have passed."""

import os
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from agentctl.core.errors import AgentctlError, BadInput
from agentctl.core.home import Home
from agentctl.core.locks import Locked, locked
from agentctl.core.problems import Problem, Problems
from agentctl.core.redaction import redact
from agentctl.core.times import format_time, horizon
from agentctl.core.writes import append_lines, storing
from agentctl.learn.learner import Learner, own_home
from agentctl.model.budget import ModelUnavailable, check_room_for_headless
from agentctl.runtimes import RUNTIMES
from agentctl.store.applied import read_record
from agentctl.store.heartbeats import folder_counter, turn_counter
from agentctl.store.journal.lanes import SessionLane, journaled_lanes, lane_log
from agentctl.store.journal.reviews import Review, review_log
from agentctl.store.pauses import Paused, check_not_paused
from agentctl.store.places import state_dir

# A failure that goes on is journaled this often, and not at each turn.
_REMINDER = timedelta(hours=1)


class _Turn(Struct):
    session_id: str = ""
    # Only from a runtime whose transcripts do not say.
    lane: Literal["interactive", "headless"] | None = None


def turn_ended(runtime: str, payload: bytes, was_reviewing: bool) -> None:
    """Nobody sees this process, so a failure goes to the journal, and from there to the diary."""
    try:
        # A session that was open during `apply --remove` still has the hook.
        if not read_record(Path.home()):
            return
        learner = Learner(home_for(runtime))
        _note_lane(learner, runtime, payload)
        # A line for each turn. Appending loses none of many hooks at once.
        counter = _enter_folder(learner, runtime, payload)
        session = _session_in(payload)
        _check_if_headless(learner, session, turn_counter(learner.home.path, runtime))
        append_lines(counter, b"\n", durable=False)
        check_not_paused(learner.home.path)
        if counter.stat().st_size >= learner.settings.review_every:
            with suppress(Locked), locked(learner.home.path, "review", wait=0):
                _review_if_due(learner, runtime, counter, was_reviewing, session)
        # Such as a transcript that could not be read.
        for problem in learner.problems.errors[:1]:
            _journal(runtime, problem)
    except Paused:
        # The turn is counted, and its work is reviewed after the pause.
        return
    except Exception as error:
        failure = AgentctlError.unexpected(error)
        _journal(runtime, Problem("self", failure.code, failure.message, failure.hint))


def home_for(runtime: str) -> Home:
    if runtime not in RUNTIMES:
        raise BadInput(
            f"the turn hook names the runtime {runtime!r}, which is unknown",
            hint="run `agentctl apply self` to install it again",
        )
    home = own_home()
    # The entry's runtime_home is that of the entry's runtime.
    moved = home.runtime_home if home.runtime in (None, runtime) else None
    return replace(home, runtime=runtime, runtime_home=moved)


def _enter_folder(learner: Learner, runtime: str, payload: bytes) -> Path:
    """Keeps the learner to the account or profile of this turn, and gives its counter."""
    session = _session_in(payload)
    home = learner.home = learner.folder_of(runtime, [session] if session else [])
    counter = turn_counter(home.path, runtime)
    if not (home.is_one_folder and home.runtime_home):
        return counter
    # `doctor` tells from this one that the hook fires.
    with storing(counter):
        counter.touch(mode=0o600)
    return folder_counter(home.path, runtime, home.runtime_home)


def _session_in(payload: bytes) -> str:
    with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return msgspec.json.decode(payload, type=_Turn).session_id
    return ""


def _check_if_headless(learner: Learner, session: str, heartbeat: Path) -> None:
    """Once their share of the budget is spent, the turns of headless sessions do not count."""
    try:
        check_room_for_headless(learner.home.path, learner.settings, learner.problems)
    except ModelUnavailable:
        from agentctl.search.history import History

        history = History(learner.home, learner.problems)
        own = (it for it in history.transcripts if it.session_id == session)
        if session and any(history.peek(it, lambda r: r.lane()) == "headless" for it in own):
            with storing(heartbeat):
                heartbeat.touch(mode=0o600)
            raise


def _review_if_due(
    learner: Learner, runtime: str, counter: Path, was_reviewing: bool, session: str
) -> None:
    # The hook spells this path out too, since it may import nothing.
    marker = state_dir(learner.home.path) / "reviewing"
    # This turn may be the last review's own. A marker that outlived its lock was left by a kill.
    if was_reviewing and not marker.exists():
        return
    if counter.stat().st_size < learner.settings.review_every:
        return
    from agentctl.learn.review.run import review

    with storing(marker):
        marker.touch()
        os.truncate(counter, 0)
    try:
        review(learner, runtime, session)
    finally:
        marker.unlink(missing_ok=True)


def _note_lane(learner: Learner, runtime: str, payload: bytes) -> None:
    try:
        turn = msgspec.json.decode(payload, type=_Turn)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return
    home, session_id = learner.home.path, turn.session_id
    if not (turn.lane and session_id):
        return
    if (runtime, session_id) not in journaled_lanes(home, learner.problems):
        lane_log(home).append(SessionLane(runtime=runtime, session_id=session_id, lane=turn.lane))


def _journal(runtime: str, problem: Problem) -> None:
    log = review_log(Path.home())
    problem = replace(problem, message=redact(problem.message))
    last = next(log.newest_first(Problems("self")), None)
    lately = format_time(datetime.now(UTC) - _REMINDER)
    if not (last and last.error == problem and lately < last.at < horizon()):
        log.append(Review(runtime=runtime, error=problem))
