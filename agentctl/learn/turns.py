"""Counting turns, in the hook's detached child, and starting a review when enough have passed."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from agentctl.core.errors import AgentctlError
from agentctl.core.problems import Problem
from agentctl.core.redaction import redact
from agentctl.core.writes import append_lines
from agentctl.learn.hook import REVIEWING
from agentctl.learn.learner import Learner, own_home
from agentctl.learn.locks import Locked, locked
from agentctl.store.lanes import SessionLane, journaled_lanes, lane_log
from agentctl.store.places import state_dir
from agentctl.store.reviews import Review, review_log


class _Turn(Struct):
    session_id: str = ""
    # Only from a runtime whose transcripts do not say.
    lane: Literal["interactive", "headless"] | None = None


def turn_ended(runtime: str, payload: bytes, was_reviewing: bool) -> None:
    """Nobody sees this process, so a failure goes to the journal, and from there to the diary."""
    try:
        learner = Learner(replace(own_home(), runtime=runtime))
        _note_lane(learner, runtime, payload)
        # A line for each turn. Appending needs no lock, and loses none of many hooks at once.
        counter = state_dir(learner.home.path) / f"turns-v1.{runtime}"
        append_lines(counter, b"\n", durable=False)
        if counter.stat().st_size >= learner.limits.review_every:
            with suppress(Locked), locked(learner.home.path, "review", wait=0):
                _review_if_due(learner, runtime, counter, was_reviewing)
    except Exception as error:
        failure = AgentctlError.unexpected(error)
        problem = Problem("self", failure.code, redact(failure.message), failure.hint)
        review_log(Path.home()).append(Review(runtime=runtime, error=problem))


def _review_if_due(learner: Learner, runtime: str, counter: Path, was_reviewing: bool) -> None:
    marker = learner.home.path / REVIEWING
    # This turn may be the last review's own. A marker that outlived its lock was left by a kill.
    if was_reviewing and not marker.exists():
        return
    if counter.stat().st_size < learner.limits.review_every:
        return
    from agentctl.learn.review import review

    os.truncate(counter, 0)
    marker.touch()
    try:
        review(learner, runtime)
    finally:
        marker.unlink()


def _note_lane(learner: Learner, runtime: str, payload: bytes) -> None:
    try:
        turn = msgspec.json.decode(payload, type=_Turn)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return
    home = learner.home.path
    if turn.lane and (runtime, turn.session_id) not in journaled_lanes(home, learner.problems):
        lane_log(home).append(
            SessionLane(runtime=runtime, session_id=turn.session_id, lane=turn.lane)
        )
