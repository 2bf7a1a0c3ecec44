"""What two texts have in common when they differ only in their paths, numbers and ids."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from hashlib import blake2s
from typing import TypeVar

from agentctl.core.words import likeness, words_of

T = TypeVar("T")

MAX_CHARS = 600
ALIKE = 0.6
# Of the groups that share one rare word, the latest. It keeps the time from growing as a square.
MOST_COMPARED = 100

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
    gists = [(gist, item) for item in items if (gist := gist_of(text_of(item)))]
    uses = Counter(word for gist, _ in gists for word in gist)
    leaders: list[frozenset[str]] = []
    led_by_word: dict[str, list[int]] = defaultdict(list)
    groups: dict[frozenset[str], list[T]] = {}
    for gist, item in gists:
        if gist not in groups:
            # Two gists that are alike must share one of their rarest words.
            spare = len(gist) - math.ceil(round(ALIKE * len(gist), 6))
            rarest = sorted(gist, key=lambda word: (uses[word], word))[: spare + 1]
            near = {number for word in rarest for number in led_by_word[word][-MOST_COMPARED:]}
            alike = (leaders[it] for it in sorted(near) if likeness(gist, leaders[it]) >= ALIKE)
            if leader := next(alike, None):
                gist = leader
            else:
                for word in rarest:
                    led_by_word[word].append(len(leaders))
                leaders.append(gist)
        groups.setdefault(gist, []).append(item)
    return list(groups.values())
