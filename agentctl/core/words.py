"""How alike two texts are, by the words that they share.

Likeness only nominates: "tabs, not spaces" and "spaces, not tabs" share every word.
"""

import re
import unicodedata
from collections.abc import Iterator, Set
from itertools import groupby, pairwise

_FILLER = "a an and are as at be by do for from how if in is it of on or the this to use when with"
_LEFT_OUT = frozenset(_FILLER.split())
# Thai and Lao, Tibetan and Myanmar, Khmer, kana, Han, and Hangul, which joins particles to words.
_UNSPACED = re.compile(
    "([\u0e00-\u0eff\u0f00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
    "\U00020000-\U0003ffff]+)"
)
_STOPS = re.compile(r"[.,;:!]+(?=\s|$)|[。、،।]|(?<=[^\x00-\x7f])[,;:!]")


def words_of(text: str) -> set[str]:
    """In a script that has no spaces, each pair of neighbouring letters counts as a word."""
    words = re.findall("[a-z0-9]+", text.lower()) if text.isascii() else _words_in_any_script(text)
    return {word.removesuffix("s") for word in words if word not in _LEFT_OUT}


def likeness(one: Set[str], other: Set[str]) -> float:
    """From 0, for no word in common, to 1."""
    shared = len(one & other)
    return shared / (len(one) + len(other) - shared or 1)


def wording_of(text: str) -> str:
    """Equal for two texts only if they are one sentence, but for stops, spaces and capitals that
    open a word. Signs and other capitals stay: C is not C++, and -f is not -F."""
    words = _STOPS.sub(" ", unicodedata.normalize("NFKC", text).replace("\u2019", "'")).split()
    plain = " ".join(word[0].lower() + word[1:] for word in words)
    return "".join(part.strip() for part in _UNSPACED.split(plain))


def _words_in_any_script(text: str) -> Iterator[str]:
    letters = unicodedata.normalize("NFKC", text).casefold()
    # `\w` would cut a word at each vowel sign of Hindi or Thai.
    for is_word, run in groupby(letters, lambda it: unicodedata.category(it)[0] in "LMN"):
        for place, part in enumerate(_UNSPACED.split("".join(run)) if is_word else ()):
            if place % 2 and len(part) > 1:
                yield from map("".join, pairwise(part))
            elif part:
                yield part
