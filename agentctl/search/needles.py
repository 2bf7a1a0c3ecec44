"""Looking for byte strings at speed, each set of them with the library that suits it."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from operator import itemgetter
from os.path import commonprefix
from typing import Any

import stringzilla

# Gives at least one place in each line that holds a needle, in order.
Finder = Callable[[memoryview], Iterable[int]]

# One pass of Hyperscan costs about as much as this many passes for one needle.
MAX_PASSES = 4
# Within these bounds aho-corasick uses SIMD, and is two to three times as fast as Hyperscan.
MAX_PACKED_NEEDLES = 60
MIN_PACKED_BYTES = 4
# With under four first bytes it would stop at each of them instead. No UTF-8 holds these.
_DECOYS = [bytes([byte]) for byte in range(0xF8, 0xFC)]
# It compares as many first bytes as the shortest needle has. Three are faster than four, unless
# they often match: when there are many needles, or one starts with only the commonest letters.
FEW_NEEDLES = 12
_COMMONEST = b" etaoinsrhlc"
# It lists all its matches at once, so it gets this much at a time.
STRETCH = 256 * 1024

_ESCAPE = b"\\u"
_START = itemgetter(1)
_LOWER_CASE = bytes(range(256)).lower()
_find: Any = stringzilla.find
_rfind: Any = stringzilla.rfind
_translate: Any = stringzilla.translate


def finders_for(needles: list[bytes], caseless: bool = False) -> list[Finder]:
    """Between them they find every needle. `caseless` is for ASCII letters only."""
    needles = list(dict.fromkeys(needle.lower() if caseless else needle for needle in needles))
    escapes = [needle for needle in needles if needle.startswith(_ESCAPE)]
    if len(needles) - 1 == len(escapes) > 1 and len(escapes) <= MAX_PASSES and not caseless:
        return [*(_one_needle(it) for it in needles if it not in escapes), _rare_family(escapes)]
    packed = [needle for needle in needles if len(needle) >= MIN_PACKED_BYTES]
    if len(packed) < 2 and not caseless:
        packed = []
    single = [needle for needle in needles if needle not in packed]
    if (
        len(packed) > MAX_PACKED_NEEDLES
        or len(single) > MAX_PASSES
        or (caseless and any(needle != needle.upper() for needle in single))
    ):
        return [_any_needles(needles, caseless)]
    return [*map(_one_needle, single), *([_packed_needles(packed, caseless)] if packed else [])]


def _one_needle(needle: bytes) -> Finder:
    return _by_line(lambda data, start: _find(data, needle, start))


def _rare_family(needles: list[bytes]) -> Finder:
    """One pass finds the start that they share, and leaves little or nothing for the others."""
    shared, longest = commonprefix(needles), max(map(len, needles))  # noqa: RUF071
    finders = list(map(_one_needle, needles))

    def find(data: memoryview) -> list[int]:
        if (first := _find(data, shared)) < 0:
            return []
        stretch = data[first : _rfind(data, shared) + longest]
        return sorted([first + found for find in finders for found in find(stretch)])

    return find


def _packed_needles(needles: list[bytes], caseless: bool) -> Finder:
    from ahocorasick_rs import BytesAhoCorasick, MatchKind

    is_telling = len(needles) <= FEW_NEEDLES and all(it[:3].strip(_COMMONEST) for it in needles)
    decoys = [byte * (3 if is_telling else MIN_PACKED_BYTES) for byte in _DECOYS]
    search = BytesAhoCorasick(needles + decoys, MatchKind.LeftmostFirst).find_matches_as_indexes
    overlap = max(map(len, needles))

    def find(data: memoryview) -> Iterator[int]:
        for start in range(0, len(data), STRETCH):
            stretch = data[start : start + STRETCH + overlap]
            matches = search(_translate(stretch, _LOWER_CASE) if caseless else stretch)
            next_one = 0
            while next_one < len(matches):
                yield start + (found := matches[next_one][1])
                # One long line can hold hundreds.
                line_end = _find(stretch, b"\n", found) + 1 or len(stretch)
                next_one = bisect_left(matches, line_end, next_one + 1, key=_START)

    return find


def _any_needles(needles: list[bytes], caseless: bool) -> Finder:
    import hyperscan

    database: Any = hyperscan.Database()
    flags = [hyperscan.HS_FLAG_CASELESS if caseless else 0] * len(needles)
    database.compile(expressions=needles, ids=list(range(len(needles))), flags=flags, literal=True)
    ends: list[int] = []

    def stop_at_first(_id: int, _start: int, end: int, _flags: int, _context: object) -> bool:
        ends.append(end)
        return True

    def first(data: memoryview, start: int) -> int:
        try:
            database.scan(data[start:], match_event_handler=stop_at_first)
        except hyperscan.ScanTerminated:
            return start + ends.pop() - 1
        return -1

    return _by_line(first)


def _by_line(first: Callable[[memoryview, int], int]) -> Finder:
    """`first` gives a place in the first match from an offset on, or -1."""

    def find(data: memoryview) -> Iterator[int]:
        start = 0
        while start < len(data) and (found := first(data, start)) >= 0:
            yield found
            start = _find(data, b"\n", found) + 1 or len(data)

    return find
