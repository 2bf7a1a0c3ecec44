"""What two texts have in common when they differ only in their paths, numbers and ids."""

import re
from collections.abc import Callable, Iterable
from hashlib import blake2s
from typing import TypeVar

from agentctl.core.words import likeness, words_of

T = TypeVar("T")

MAX_CHARS = 600
ALIKE = 0.6
# Comparing is quadratic, so later groups are joined only when their words are just the same.
MOST_COMPARED = 500

_VARIES = re.compile(r"[/\\\d]|\w\.[a-zA-Z]{1,5}\b|\[redacted:")
_COURTESY = words_of("no nope please pls ok okay actually hey can could would you i me we just")


def signature_of(text: str) -> str:
    tokens = ("#" if _VARIES.search(token) else token for token in text[:MAX_CHARS].split())
    return re.sub(r"#( #)+", "#", " ".join(tokens).casefold())


def gist_of(text: str) -> frozenset[str]:
    """For what a person typed, which is never twice the same."""
    return frozenset(words_of(signature_of(text)) - _COURTESY)


def digest_of(*parts: str) -> str:
    return blake2s("\0".join(parts).encode(errors="replace"), digest_size=5).hexdigest()


def grouped_by_gist(items: Iterable[T], text_of: Callable[[T], str]) -> list[list[T]]:
    """Each group is led by its first item. An item with no gist is in none."""
    leaders: list[frozenset[str]] = []
    groups: dict[frozenset[str], list[T]] = {}
    for item in items:
        if not (gist := gist_of(text_of(item))):
            continue
        if gist not in groups:
            gist = next((it for it in leaders if likeness(gist, it) >= ALIKE), gist)
        if gist not in groups and len(leaders) < MOST_COMPARED:
            leaders.append(gist)
        groups.setdefault(gist, []).append(item)
    return list(groups.values())
