"""Finding, in raw bytes, the places that might match. It lets extra through, but drops nothing."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from itertools import accumulate, product
from math import prod

from agentctl.search.literals import Literal, case_variants
from agentctl.search.needles import finders_for

MAX_NEEDLE_CHARS = 48
MAX_SPELLINGS = 16


class Prefilter:
    def __init__(self, needles: Sequence[str] = (), caseless: bool = False) -> None:
        """With no needles, everything might match."""
        self._needles = needles
        self._caseless = caseless
        self._with_marker: dict[str, Prefilter] = {}
        encoded = [needle.encode() for needle in needles]
        self.finders = finders_for(encoded, caseless)
        # In bytes.
        self.longest = max(map(len, encoded), default=0)

    @classmethod
    def for_text(cls, literals: Sequence[Literal]) -> "Prefilter":
        return cls(_needles(literals), _any_caseless(literals))

    @classmethod
    def for_json(cls, literals: Sequence[Literal]) -> "Prefilter":
        """For literals inside JSON strings, however the writer chose to escape them."""
        needles, caseless = _needles(literals), _any_caseless(literals)
        spelled = list(map(_in_string, needles))
        # Some runtimes keep a call's arguments as JSON inside a JSON string.
        spelled += map(_in_string, spelled.copy())
        return cls([*spelled, *_escapes("".join(spelled), caseless)], caseless)

    @classmethod
    def for_records(cls, literals: Sequence[Literal]) -> "Prefilter":
        """For literals in a database, which holds plain text, and JSON quoted to any depth."""
        pieces = [
            Literal(max(text.replace("\\", '"').split('"'), key=len), caseless)
            for text, caseless in literals
        ]
        return cls.for_json(pieces) if all(piece.text for piece in pieces) else cls()

    @classmethod
    def for_markers(cls, markers: Iterable[str]) -> "Prefilter":
        """For bytes that a runtime itself writes, in the one spelling that it uses."""
        return cls(list(markers))

    def or_marker(self, marker: str | None) -> "Prefilter":
        if not (marker and self._needles):
            return self
        if marker not in self._with_marker:
            self._with_marker[marker] = Prefilter([*self._needles, marker], self._caseless)
        return self._with_marker[marker]

    def may_match(self, data: bytes | memoryview) -> bool:
        view = memoryview(data)
        for find in self.finders:
            for _ in find(view):
                return True
        return not self.finders

    def passing(self, texts: Sequence[bytes]) -> list[int]:
        """The places in the list of the texts that may match. One scan covers them all."""
        if not self.finders:
            return list(range(len(texts)))
        data = memoryview(b"\n".join(texts))
        if not (found := [place for find in self.finders for place in find(data)]):
            return []
        ends = list(accumulate(len(text) + 1 for text in texts))
        return sorted({bisect_right(ends, place) for place in found})


def _in_string(text: str) -> str:
    return text.replace("\\", "\\\\").replace('"', '\\"')


def _any_caseless(literals: Sequence[Literal]) -> bool:
    return any(literal.caseless for literal in literals)


def _needles(literals: Sequence[Literal]) -> list[str]:
    """Strings that cover the literals, given a scan that ignores ASCII case where they do."""
    needles: list[str] = []
    for literal in literals:
        text = literal.text[:MAX_NEEDLE_CHARS]
        needles += _spellings(text) if literal.caseless else [text]
    return needles


def _spellings(text: str) -> list[str]:
    """A stretch of `text` in every case that ASCII folding would not cover (the Kelvin sign)."""
    choices = [
        sorted({variant.lower() if variant.isascii() else variant for variant in variants})
        for variants in map(case_variants, text)
    ]
    best: list[list[str]] = []
    start = 0
    for end in range(1, len(choices) + 1):
        while prod(map(len, choices[start:end])) > MAX_SPELLINGS:
            start += 1
        best = max(best, choices[start:end], key=len)
    return list(map("".join, product(*best)))


def _escapes(chars: str, caseless: bool) -> list[str]:
    """The start of each optional escape that might stand for one of `chars`.

    The runtimes write `\\u` only for control characters, which three digits tell apart from text.
    A file that another tool has rewritten may escape anything.
    """
    if caseless:
        chars += "".join(char.swapcase() for char in chars if char.isascii())
    starts = {char.encode("utf-16-be").hex()[:3] for char in chars}
    escapes = {
        "\\u" + "".join(digits)
        for start in starts
        for digits in product(*zip(start, start.upper(), strict=True))
    }
    return sorted(escapes | {"\\/"} if "/" in chars else escapes)
