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
    # Ideas that were malformed, had no verbatim anchor, or had been rejected before.
    dropped: int = 0
    error: Problem | None = None


class ReviewEnd(JournalEntry, frozen=True, kw_only=True):
    """A review without its hashes, which are nearly all of the file."""

    runtime: str
    error: Problem | None = None


def mark_of(timestamp: str, event_id: str) -> str:
    return blake2s(f"{timestamp} {event_id}".encode(), digest_size=6).hexdigest()


def review_ends(home: Path) -> Log[ReviewEnd]:
    return Log(review_log(home).path, ReviewEnd)


def review_log(home: Path) -> Log[Review]:
    return journal(home, "reviews", Review)
