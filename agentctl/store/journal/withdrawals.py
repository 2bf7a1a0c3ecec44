"""The sessions that nothing may be learned from, and those that recall must not hold."""

from pathlib import Path

from agentctl.core.problems import Problems
from agentctl.store.journal import JournalEntry, Log, journal


class Withdrawal(JournalEntry, frozen=True, kw_only=True):
    session_id: str


def withdrawal_log(home: Path) -> Log[Withdrawal]:
    return journal(home, "withdrawals", Withdrawal)


def withdrawn_sessions(home: Path, problems: Problems) -> set[str]:
    return {entry.session_id for entry in withdrawal_log(home).read(problems)}


class Forgotten(JournalEntry, frozen=True, kw_only=True):
    """The journal has it, so no rebuild of recall brings the session back."""

    session_id: str


class ForgottenEvents(JournalEntry, frozen=True, kw_only=True):
    """Hashes of events' ids and times, by which their copies in a fork are known."""

    session_id: str
    keys: tuple[int, ...]


def forgotten_log(home: Path) -> Log[Forgotten]:
    return journal(home, "forgotten", Forgotten)


def forgotten_events_log(home: Path) -> Log[ForgottenEvents]:
    return journal(home, "forgotten-events", ForgottenEvents)


def forgotten_sessions(home: Path, problems: Problems) -> set[str]:
    """A withdrawn one too: recall would hand the agent what the loop was told not to learn."""
    asked = {entry.session_id for entry in forgotten_log(home).read(problems)}
    return asked | withdrawn_sessions(home, problems)
