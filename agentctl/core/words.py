"""How alike two texts are, by the words that they share."""

import re
from collections.abc import Set

_FILLER = "a an and are as at be by do for from how if in is it of on or the this to use when with"
_LEFT_OUT = frozenset(_FILLER.split())


def words_in_order(text: str) -> list[str]:
    words = re.findall(r"[^\W_]+", text.casefold())
    return [word.removesuffix("s") for word in words if word not in _LEFT_OUT]


def words_of(text: str) -> set[str]:
    return set(words_in_order(text))


def likeness(one: Set[str], other: Set[str]) -> float:
    """From 0, for no word in common, to 1."""
    shared = len(one & other)
    return shared / (len(one) + len(other) - shared or 1)
