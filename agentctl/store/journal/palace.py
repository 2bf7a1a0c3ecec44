"""What has been put in the agent's MemPalace, so that a night adds only what is missing."""

from pathlib import Path
from typing import Literal

from agentctl.store.journal import Entry, Log, journal


class Filed(Entry, frozen=True, kw_only=True):
    what: Literal["session", "removal", "diary", "fact"]
    # A session's id, a night's start, or the words of a fact.
    key: str
    # Digests of the session's drawers that this entry added.
    drawers: tuple[str, ...] = ()
    # The session's last activity, if all of it up to then is in.
    until: str = ""


def palace_log(home: Path) -> Log[Filed]:
    return journal(home, "palace", Filed)
