"""The record of each review: which events it read, and how it ended."""

from hashlib import blake2s
from pathlib import Path

from agentctl.core.problems import Problem
from agentctl.store.journal import JournalEntry, Log, journal


class Review(JournalEntry, frozen=True, kw_only=True):
    runtime: str
    # A short hash of each event. Neither an offset nor a time would do: lines arrive late, times
    # step backwards, and forks copy events to other files.
    events: tuple[str, ...] = ()
    candidates: tuple[str, ...] = ()
    # Ideas that were malformed, had no anchor in what was shown, or had been rejected before.
    dropped: int = 0
    error: Problem | None = None
    at_night: bool = False


class ReviewEnd(JournalEntry, frozen=True, kw_only=True):
    """A review without its hashes, which are nearly all of the file."""

    runtime: str
    error: Problem | None = None
    at_night: bool = False


def mark_of(timestamp: str, event_id: str) -> str:
    return blake2s(f"{timestamp} {event_id}".encode(), digest_size=6).hexdigest()


class Backlog(JournalEntry, frozen=True, kw_only=True):
    """Where the next night goes on reading. The last entry holds."""

    # No later than the oldest turn that is left. None once there is none.
    since: str | None = None
    # After a search that ran out of time: no transcript last changed before this has one.
    changed_since: float | None = None
    # The first turn of each call that failed, the latest last.
    failed: tuple[str, ...] = ()


def backlog_log(home: Path) -> Log[Backlog]:
    return journal(home, "backlog", Backlog)


def review_ends(home: Path) -> Log[ReviewEnd]:
    return Log(review_log(home).path, ReviewEnd)


def review_log(home: Path) -> Log[Review]:
    return journal(home, "reviews", Review)
