"""Finding, in raw bytes, the places that might match. It lets extra through, but drops nothing."""

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import product
from math import prod
from typing import Any

import stringzilla

from agentctl.search.literals import Literal, case_variants

# Takes a view of the start of some bytes, and an offset, and gives a place in the first
# occurrence from there on, or -1.
Finder = Callable[[memoryview, int], int]

MAX_NEEDLE_CHARS = 48
MAX_SPELLINGS = 16
# One pass for many needles costs about as much as this many passes for one.
MAX_PASSES = 4
_ESCAPE_STRETCH = 1024

_find: Any = stringzilla.find


class Prefilter:
    def __init__(self, finders: Sequence[Finder]) -> None:
        """With no finders, everything might match."""
        self.finders = finders

    @classmethod
    def for_text(cls, literals: Sequence[Literal]) -> "Prefilter":
        return cls(_finders(_needles(literals), _any_caseless(literals)))

    @classmethod
    def for_json(cls, literals: Sequence[Literal]) -> "Prefilter":
        """For literals inside JSON strings, however the writer chose to escape them."""
        if not literals:
            return cls(())
        needles = _needles(literals)
        spelled = [needle.replace("\\", "\\\\").replace('"', '\\"') for needle in needles]
        if any("/" in needle for needle in needles):
            spelled.append("\\/")
        caseless = _any_caseless(literals)
        return cls([*_finders(spelled, caseless), _escape_finder("".join(needles), caseless)])

    @classmethod
    def for_markers(cls, markers: Iterable[str]) -> "Prefilter":
        """For bytes that a runtime itself writes, in the one spelling that it uses."""
        return cls(_finders(list(markers), caseless=False))

    def or_marker(self, marker: str | None) -> "Prefilter":
        if not (marker and self.finders):
            return self
        return Prefilter([*self.finders, _one_needle(marker.encode())])

    def may_match(self, data: bytes) -> bool:
        view = memoryview(data)
        return not self.finders or any(find(view, 0) >= 0 for find in self.finders)


def _any_caseless(literals: Sequence[Literal]) -> bool:
    return any(literal.caseless for literal in literals)


def _needles(literals: Sequence[Literal]) -> list[str]:
    """Strings that cover the literals, given a scan that ignores ASCII case where they do."""
    needles: list[str] = []
    for literal in literals:
        text = literal.text[:MAX_NEEDLE_CHARS]
        needles += _spellings(text) if literal.caseless else [text]
    return list(dict.fromkeys(needles))


def _spellings(text: str) -> list[str]:
    """A stretch of `text` in every case that ASCII folding would not cover."""
    choices: list[list[str]] = []
    strays: set[str] = set()
    for char in text:
        variants = case_variants(char)
        if letters := sorted({variant.lower() for variant in variants if variant.isascii()}):
            # The Kelvin sign for k, and its like. Any line that has one is let through.
            strays |= {variant for variant in variants if not variant.isascii()}
        choices.append(letters or sorted(variants))
    best: list[list[str]] = []
    start = 0
    for end in range(1, len(choices) + 1):
        while prod(map(len, choices[start:end])) > MAX_SPELLINGS:
            start += 1
        best = max(best, choices[start:end], key=len)
    return [*map("".join, product(*best)), *sorted(strays)]


def _finders(needles: list[str], caseless: bool) -> list[Finder]:
    encoded = [needle.encode() for needle in needles]
    folded = [needle for needle in encoded if caseless and needle.lower() != needle.upper()]
    exact = [needle for needle in encoded if needle not in folded]
    if len(exact) > MAX_PASSES:
        return [_many_needles(encoded, caseless)]
    return [*map(_one_needle, exact), *([_many_needles(folded, True)] if folded else [])]


def _one_needle(needle: bytes) -> Finder:
    def find(data: memoryview, start: int) -> int:
        found: int = _find(data, needle, start)
        return found

    def find_after_last_byte(data: memoryview, start: int) -> int:
        # Bytes beyond ASCII are scarce in most text, and one byte is the quickest to look for.
        last: int = data.obj.find(needle[-1], start, len(data))  # type: ignore[attr-defined]
        return last if last < 0 else find(data, max(start, last - len(needle)))

    return find if needle[-1] < 0x80 else find_after_last_byte


def _many_needles(needles: list[bytes], caseless: bool) -> Finder:
    import hyperscan

    database: Any = hyperscan.Database()
    flags = [hyperscan.HS_FLAG_CASELESS if caseless else 0] * len(needles)
    database.compile(expressions=needles, ids=list(range(len(needles))), flags=flags, literal=True)
    ends: list[int] = []

    def stop_at_first(_id: int, _start: int, end: int, _flags: int, _context: object) -> bool:
        ends.append(end)
        return True

    def find(data: memoryview, start: int) -> int:
        try:
            database.scan(data[start:], match_event_handler=stop_at_first)
        except hyperscan.ScanTerminated:
            return start + ends.pop() - 1
        return -1

    return find


def _escape_finder(chars: str, caseless: bool) -> Finder:
    """Finds a `\\uXXXX` that might stand for one of `chars`.

    The runtimes escape only control characters this way, but a file that another tool has
    rewritten may escape anything.
    """
    if caseless:
        chars += chars.upper() + chars.lower()
    # Colour codes, the common escapes, start with 001 and so are passed over.
    digits = b"".join({b"%x" % (ord(char) >> 4) for char in chars if char.isascii()})
    beyond_ascii = b"" if chars.isascii() else b"|(?!00[0-7])"
    relevant = re.compile(rb"\\u(?:00[%b]%b)" % (digits or b"x", beyond_ascii))

    def find(data: memoryview, start: int) -> int:
        # Escapes come in clusters: jump to each at speed, and look closely only there.
        while (start := _find(data, b"\\u", start)) >= 0:
            if match := relevant.search(data, start, start + _ESCAPE_STRETCH):
                return match.start()
            start += _ESCAPE_STRETCH - len("\\u00")
        return -1

    return find
