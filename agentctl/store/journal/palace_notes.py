"""The skills and diary lines that are in the MemPalace. It holds digests, and none of their words.

They have a file of their own, since 0.1.0 would take them for damage in `palace.jsonl`.
"""

from pathlib import Path
from typing import Literal

from agentctl.store.journal import JournalEntry, Log, journal


class PalaceNote(JournalEntry, frozen=True, kw_only=True):
    """Journaled as `planned` before it is written, so that a kill leaves nothing unknown there."""

    what: Literal["skill", "line"]
    phase: Literal["planned", "done", "removed"]
    # A digest of its text.
    key: str
    # For a line, the id of its gap or a digest of its change.
    about: str = ""
    # Those that its words may have come from.
    sessions: tuple[str, ...] = ()


def palace_note_log(home: Path) -> Log[PalaceNote]:
    return journal(home, "palace-notes", PalaceNote)
