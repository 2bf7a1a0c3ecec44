"""The sessions that nothing may be learned from."""

from pathlib import Path

from agentctl.core.problems import Problems
from agentctl.store.journal import Entry, Log, journal


class Withdrawal(Entry, frozen=True, kw_only=True):
    session_id: str


def withdrawal_log(home: Path) -> Log[Withdrawal]:
    return journal(home, "withdrawals", Withdrawal)


def withdrawn_sessions(home: Path, problems: Problems) -> set[str]:
    return {entry.session_id for entry in withdrawal_log(home).read(problems)}
