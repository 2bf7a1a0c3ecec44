"""What `usage` groups by, and whose day a day is."""

import re
import time
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from itertools import pairwise
from reprlib import repr as brief

from agentctl.core.errors import BadInput, did_you_mean
from agentctl.core.times import from_epoch, to_epoch
from agentctl.store.ledger import NAME_PATTERN

LABEL = "label:"
# The fields of a row that each gives, apart from `agent`, which every row has.
_FIELDS = {
    "agent": (),
    "runtime": ("runtime",),
    "model": ("model",),
    "project": ("project",),
    "day": ("day",),
    "session": ("runtime", "session_id"),
    "job": ("job",),
}
KEYS = (*_FIELDS, f"{LABEL}KEY")

# The start of 2020, before any runtime.
_FIRST_CHANGE = 1577836800
_WEEK = 7 * 86400


def checked_keys(words: Iterable[str]) -> tuple[str, ...]:
    """Each once, in the order given. A word may hold several, with commas."""
    return tuple(dict.fromkeys(_key(it.strip()) for word in words for it in word.split(",")))


def _key(word: str) -> str:
    if (key := word.lower()) in _FIELDS:
        return key
    if key.startswith(LABEL) and re.fullmatch(NAME_PATTERN, name := word[len(LABEL) :].strip()):
        return LABEL + name
    raise BadInput(
        f"cannot use {brief(word)} for --by{did_you_mean(key[:80], _FIELDS)}",
        hint=f"use {', '.join(KEYS[:-1])} or {KEYS[-1]}, as in `--by label:team`",
    )


def fields_of(keys: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(field for key in keys for field in _FIELDS.get(key, ())))


def own_offsets() -> tuple[tuple[int, int], ...]:
    """This process's time zone, as each moment from which it is so many seconds ahead of UTC.

    A zone's name would not do: some have none, and another host may lack its rules.
    """

    def offset(moment: int) -> int:
        return time.localtime(moment).tm_gmtoff

    changes = [(0, offset(_FIRST_CHANGE))]
    for start, end in pairwise(range(_FIRST_CHANGE, int(time.time()) + 2 * _WEEK, _WEEK)):
        if (after := offset(end)) != changes[-1][1]:
            place = bisect_left(range(start, end), True, key=lambda it: offset(it) == after)
            changes.append((start + place, after))
    return () if changes == [(0, 0)] else tuple(changes)


def day_finder(offsets: Sequence[tuple[int, int]]) -> Callable[[str], str]:
    starts = [start for start, _ in offsets]

    def day_of(timestamp: str) -> str:
        moment = to_epoch(timestamp)
        ahead = offsets[max(0, bisect_right(starts, moment) - 1)][1]
        return from_epoch(moment + ahead)[:10]

    return lru_cache(4096)(day_of) if offsets else lambda timestamp: timestamp[:10]
