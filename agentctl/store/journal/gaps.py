"""The sessions that each gap was seen in, so that one which comes once a night still adds up."""

from pathlib import Path

from agentctl.store.journal import Entry, Log, journal


class GapSeen(Entry, frozen=True, kw_only=True):
    gap: str
    # Those that no earlier entry has.
    sessions: tuple[str, ...]
    # Its title, on the one entry that records it as a recurring issue.
    recurring: str | None = None


def gap_log(home: Path) -> Log[GapSeen]:
    return journal(home, "gaps", GapSeen)
