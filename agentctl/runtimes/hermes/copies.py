"""Telling which of Hermes's messages are copies. Nothing marks one, and it may have a new time.

A compaction writes the session's first messages again, then a summary, then its last messages.
A branch opens with all that its parent had. Words that are really said twice are in neither place.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

# A message's rowid, time and identity, and whether it is a summary.
Entry = tuple[int, object, int, bool]


class Original(NamedTuple):
    rowid: int
    timestamp: object
    # Whether the session that holds the copy has held the message before.
    is_repeat: bool = False


def copies_in(lineage: Iterable[Sequence[Entry]]) -> dict[int, Original]:
    """By rowid. `lineage` holds the messages of each ancestor, and last those of the session."""
    copies: dict[int, Original] = {}
    # What the model could see at the point reached, as identities and their originals.
    context: list[tuple[int, Original]] = []
    for entries in lineage:
        held: set[int] = set()
        place = 0
        while place < len(entries):
            block = _compaction(entries, place, context)
            if not block and place == 0:
                block = _start_of(context, entries, 0)
            if block or place == 0:
                context = []
            for original in block or [None]:
                rowid, timestamp, identity, _ = entries[place]
                if original:
                    copies[rowid] = original._replace(is_repeat=original.rowid in held)
                original = original or Original(rowid, timestamp)
                held.add(original.rowid)
                context.append((identity, original))
                place += 1
    return copies


def _start_of(
    context: Sequence[tuple[int, Original]], entries: Sequence[Entry], place: int
) -> list[Original | None]:
    """The originals of the messages from `place` on, as far as they repeat the context's start."""
    found: list[Original | None] = []
    for index, (identity, original) in zip(range(place, len(entries)), context, strict=False):
        if entries[index][2] != identity:
            break
        found.append(original)
    return found


def _compaction(
    entries: Sequence[Entry], place: int, context: Sequence[tuple[int, Original]]
) -> list[Original | None]:
    """If a compaction starts at `place`, the original of each of its messages that has one."""
    head = _start_of(context, entries, place)
    summary = place + len(head)
    if summary == len(entries) or not entries[summary][3]:
        return []
    tail: list[Original | None] = []
    first = entries[summary + 1][2] if summary + 1 < len(entries) else None
    for start in range(len(head), len(context)):
        if context[start][0] == first:
            tail = max(tail, _start_of(context[start:], entries, summary + 1), key=len)
    return [*head, None, *tail]
