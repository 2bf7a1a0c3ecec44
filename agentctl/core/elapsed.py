"""Whether time has really passed. What deletes by age asks here, since a clock can be wrong."""

from collections.abc import Callable, Collection, Iterable
from itertools import pairwise

from agentctl.core.times import from_epoch, to_epoch

DAY = 86400
# A step of the clock that needs no witness: a week's holiday with the laptop shut.
BELIEVED_DAYS = 7
# Sessions, each on a day of its own. Fewer may have been written while the clock was wrong.
WITNESSES = 3

_SECONDS_APART = 20 * 3600

# The time and the session of the latest activity up to a time, in any session but those given.
Latest = Callable[[str, Collection[str]], tuple[str, str] | None]


def witnessed(latest: Latest, now: str) -> str:
    """The latest time that enough sessions have reached. Empty if there are too few."""
    at, until = "", now
    sessions: list[str] = []
    for _ in range(WITNESSES):
        if not (found := latest(until, sessions)):
            return ""
        at, session = found
        sessions.append(session)
        until = from_epoch(to_epoch(at) - _SECONDS_APART)
    return at


def believed(now: str, *known: str) -> str:
    """Now, unless that is far beyond each time known to have come: then the latest of those."""
    last = max(known)
    is_near = last and to_epoch(now) - to_epoch(last) <= BELIEVED_DAYS * DAY
    return now if is_near else last


def leaps(times: Iterable[str], days: float) -> list[tuple[str, str]]:
    """The stretches of over that many days in which nothing happened."""
    return [
        (start, end)
        for start, end in pairwise(sorted(times))
        if to_epoch(end) - to_epoch(start) > days * DAY
    ]
