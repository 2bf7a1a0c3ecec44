"""The record of every model call, which the daily budget and the back-off are worked out from."""

from pathlib import Path
from typing import Literal

from msgspec import UNSET, UnsetType

from agentctl.store.journal import JournalEntry, Log, journal


class SpentCall(JournalEntry, frozen=True, kw_only=True):
    """Journaled as `started` first, so that a call that is killed is still paid for."""

    id: str
    phase: Literal["started", "answered", "failed"]
    task: str
    model: str | None
    # The runtime that made the call; None for the model command.
    via: str | None = None
    # The folder whose login it used, where the runtime has several.
    account: str | UnsetType = UNSET
    # Estimated from the length of the text, where the runtime does not report them.
    tokens: int
    error: str | None = None
    # Only if `model`, which answered, is not the name that was sent. Empty if none was.
    asked_for: str | None = None

    @property
    def route(self) -> tuple[object, ...]:
        """The same for calls that were made alike, whichever model answered."""
        return (
            self.via,
            self.account,
            self.model if self.asked_for is None else self.asked_for or None,
        )


def spend_log(home: Path) -> Log[SpentCall]:
    return journal(home, "spend", SpentCall)
