"""How long a command ran, apart from the time that it waited for a person."""

import re

from agentctl.core.events import Event
from agentctl.core.times import to_epoch
from agentctl.runtimes import RUNTIMES
from agentctl.search.reader import Reader

# To start a command and to stop it.
_SLACK_SECONDS = 10
_ASKS_A_PERSON = re.compile(
    r"ask_?(user)?_?(question)?|question(naire)?|clarify|request_(user_input|permissions)"
    r"|(exit|enter)_?plan_?mode|plan_(exit|enter)",
    re.IGNORECASE,
)


class Stopwatch:
    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        # Calls that were made together wait together, so this holds for all that are open.
        self._answered_at = ""

    def take(self, event: Event, call: Event | None) -> None:
        """`call` is the one that a result ends."""
        is_decided = event.decision and event.decision.cause == "user"
        if is_decided or (call and _ASKS_A_PERSON.fullmatch(call.tool or "")):
            self._answered_at = max(self._answered_at, event.timestamp)

    def is_longer(self, call: Event, result: Event, seconds: float) -> bool:
        """Whether it ran for at least so long. False where a wait cannot be told from the work."""
        if result.seconds is not None:
            return result.seconds >= seconds
        if not (call.timestamp and result.timestamp):
            return False
        elapsed = to_epoch(result.timestamp) - to_epoch(max(call.timestamp, self._answered_at))
        if elapsed < seconds:
            return False
        if result.decision or self._reader.lane(call) in ("headless", "cron"):
            return True
        # Nothing says whether a person was asked, but no command outlives its time limit.
        return elapsed <= self._limit(call) + _SLACK_SECONDS

    def _limit(self, call: Event) -> float:
        runtime = RUNTIMES[self._reader.transcript.runtime]
        given = call.input if isinstance(call.input, dict) else {}
        limit = given.get("timeout") or given.get("timeout_ms")
        if isinstance(limit, int | float) and 0 < limit < 10**12:
            return limit * runtime.timeout_unit
        return runtime.longest_command
