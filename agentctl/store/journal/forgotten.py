"""The sessions that recall must not hold. The journal has them, so no rebuild brings one back."""

from pathlib import Path

from agentctl.core.problems import Problems
from agentctl.store.journal import Entry, Log, journal
from agentctl.store.journal.withdrawals import withdrawn_sessions


class Forgotten(Entry, frozen=True, kw_only=True):
    session_id: str


class ForgottenEvents(Entry, frozen=True, kw_only=True):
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
