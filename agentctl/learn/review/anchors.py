"""Finding a model's quotation in a transcript, though the model may have tidied it."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Set

from agentctl.core.words import words_of

# In bytes, since four Chinese characters make a sentence.
MIN_ANCHOR_BYTES = 6
MAX_ANCHOR_CHARS = 1000

# Given a text, its own words for the quotation.
Finder = Callable[[str], str | None]

_MASK = re.compile(r"\[redacted:\w*\]?")
_ELLIPSIS = re.compile(r"\[…\]|…|\.{3}")
_WORD = re.compile(r"[^\W_]+(?:['’][^\W_]+)*")
_WORDS_TO_FORGIVE_A_TYPO = 3
_SENTENCE = re.compile(r"\S.*?(?:[.!?](?=\s)|[。！？]|$)", re.MULTILINE)


def finders(quotation: str, forgives_typos: bool = True) -> Iterator[Finder]:
    """The strictest first. None takes another word, or another order, for the same."""
    if not _is_telling(quotation) or len(quotation) > MAX_ANCHOR_CHARS:
        return
    yield lambda text: quotation if quotation in text else None
    longest = max(_ELLIPSIS.split(quotation), key=len)
    for piece in filter(_is_telling, dict.fromkeys([quotation, longest])):
        yield _by_letters(piece)
    if forgives_typos:
        yield _by_words(longest)


def likest_statement(text: str, words: Set[str]) -> tuple[int, str]:
    """How many of `words` the sentence with the most of them has, and that sentence."""
    sentences = (it.strip()[:MAX_ANCHOR_CHARS] for it in _SENTENCE.findall(text))
    stated = (it for it in sentences if _is_telling(it) and not it.endswith(("?", "？")))
    shares = ((len(words & words_of(_MASK.sub("", it))), it) for it in stated)
    return max(shares, key=lambda it: it[0], default=(0, ""))


def _is_telling(words: str) -> bool:
    return len(_MASK.sub("", words).strip().encode(errors="replace")) >= MIN_ANCHOR_BYTES


def _letters(text: str) -> str:
    """Without case, accents, spaces and punctuation."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text).casefold()))


def _by_letters(quotation: str) -> Finder:
    wanted = _letters(quotation)

    def find(text: str) -> str | None:
        if not _is_telling(wanted) or (start := _letters(text).find(wanted)) < 0:
            return None
        places = [place for place, char in enumerate(text) for _ in _letters(char)]
        found = text[places[start] : places[start + len(wanted) - 1] + 1]
        return found if len(found) <= MAX_ANCHOR_CHARS and _is_telling(found) else None

    return find


def _by_words(quotation: str) -> Finder:
    wanted = [_letters(word) for word in _WORD.findall(quotation)]

    def find(text: str) -> str | None:
        if len(wanted) < _WORDS_TO_FORGIVE_A_TYPO:
            return None
        found = list(_WORD.finditer(text))
        words = [_letters(it[0]) for it in found]
        for start in range(len(words) - len(wanted) + 1):
            pairs = ((word, words[start + place]) for place, word in enumerate(wanted))
            if all(_is_same_word(*pair) for pair in pairs):
                own = text[found[start].start() : found[start + len(wanted) - 1].end()]
                return own if len(own) <= MAX_ANCHOR_CHARS and _is_telling(own) else None
        return None

    return find


def _is_same_word(one: str, other: str) -> bool:
    """But for a typo. A first letter or a digit makes another word: npm and pnpm, 22 and 24."""
    if one == other:
        return True
    if one[:1] != other[:1] or not (one + other).isalpha():
        return False
    if sorted(one) == sorted(other):
        return True
    longest = max(len(one), len(other))
    return _is_within(one, other, 0 if longest < 4 else 1 if longest < 7 else 2)


def _is_within(one: str, other: str, edits: int) -> bool:
    same = next((n for n, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), None)
    if same is None:
        return abs(len(one) - len(other)) <= edits
    rests = ((1, 0), (0, 1), (1, 1)) if edits else ()
    return any(_is_within(one[same + a :], other[same + b :], edits - 1) for a, b in rests)
