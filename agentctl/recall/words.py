"""From text to the terms that both stores index. No store parses text or a query itself.

An index holds what this gave when it was written: a change here needs a new version of the stores.
"""

import re
import threading
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain

import Stemmer

from agentctl.core.errors import BadInput

MAX_QUERY_CHARS = 2000
MAX_QUERY_TERMS = 64
MAX_TERM_CHARS = 64

# `\w` leaves out combining marks, which are part of a word: accents, and many scripts' vowels.
_MARKS = "\u0300-\u036f\u0591-\u05bd\u05c1\u05c2\u064b-\u065f\u0900-\u0963\u0970-\u0eff\u3099\u309a"
_WORD = re.compile(rf"[\w{_MARKS}]+")
# The rest are compiled when a text first needs them.
_ACCENTS = "[\u0300-\u036f\u0591-\u05c7\u064b-\u065f]"
# Thai, Lao, Khmer, kana, Han and Hangul, where no space says that a word has ended.
_UNSPACED = (
    "([\u0e00-\u0eff\u1780-\u17ff\u3005\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
    "\U00020000-\U0003ffff]+)"
)
_HUMPS = re.compile(r"[A-Z]?[a-z]{2,}|[A-Z]{2,}(?![a-z])")
_NUMBERED_HUMPS = re.compile(r"(?:[A-Z]?[a-z]+|[A-Z]+)[0-9]+(?![a-z0-9])")
# Letters whose stroke or ligature Unicode does not take apart.
_PLAIN = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"})
_FILLER = (
    "a about an and are as at be but by can did do does for from had has have how i if in is it me "
    "my not of on or our s so t that the their there this to us was we were what when where which "
    "who why will with would you your"
)
# Turns each byte of ASCII that no word holds into a space.
_APART = bytes(it if it > 127 or chr(it).isalnum() else 32 for it in range(256))
_MOST_KNOWN = 1 << 16
_TERMS_OF_A_COMMON_WORD = 8


class _Stemmer(threading.local):
    def __init__(self) -> None:
        self.stem = Stemmer.Stemmer("english", 0).stemWord


class _Vocabulary(dict[bytes, tuple[str, ...]]):
    """The terms of the letters between two breaks. A clause or a blob is not kept."""

    def __missing__(self, letters: bytes) -> tuple[str, ...]:
        terms = tuple(chain.from_iterable(map(_all_terms, words_in(letters.decode()))))
        if len(letters) <= MAX_TERM_CHARS and len(terms) <= _TERMS_OF_A_COMMON_WORD:
            if len(self) >= _MOST_KNOWN:
                self.clear()
            self[letters] = terms
        return terms


_english = _Stemmer()
_vocabulary = _Vocabulary()


def words_in(text: str) -> list[str]:
    return _WORD.findall(text.replace("_", " "))


def indexed_terms(text: str) -> str:
    """Each once, with spaces between. None holds a quote, or anything else that a store parses."""
    pieces = text.encode(errors="replace").translate(_APART).split()
    return " ".join(set(chain.from_iterable(map(_vocabulary.__getitem__, pieces))))


def _all_terms(word: str) -> frozenset[str]:
    """All that a word is found by: the parts of `camelCase`, and single Han characters too."""
    terms = set(_terms(word, singles=True))
    if not (word[1:].islower() or word.isupper()) and len(word) <= MAX_TERM_CHARS:
        humps = _HUMPS.findall(word) + _NUMBERED_HUMPS.findall(word)
        terms.update(_english.stem(hump.lower()) for hump in humps)
    return frozenset(terms)


terms_of = lru_cache(maxsize=_MOST_KNOWN)(_all_terms)


def query_terms(query: str) -> list[str]:
    """Without words such as `the`, unless there are no others."""
    if len(query) > MAX_QUERY_CHARS:
        raise _too_long(f"{MAX_QUERY_CHARS:,} characters")
    words, filler = words_in(query), _FILLER.split()
    telling = [word for word in words if word.lower() not in filler] or words
    terms = list(dict.fromkeys(term for word in telling for term in _terms(word, singles=False)))
    if not terms:
        raise BadInput(
            f"the query {query[:80]!r} has no words",
            hint="to find punctuation, use `agentctl sessions self grep -F`",
        )
    if len(terms) > MAX_QUERY_TERMS:
        raise _too_long(f"{MAX_QUERY_TERMS} different words")
    return terms


def places_of(terms: frozenset[str], text: str) -> Iterator[tuple[int, int, str]]:
    """The start, end and term of each place where one of the terms stands."""
    for word in _WORD.finditer(text.replace("_", " ")):
        for term in sorted(terms & terms_of(word[0])):
            # In text without spaces a "word" is a whole clause.
            if not term.isascii() and re.match(_UNSPACED, term) and term in word[0]:
                start = word.start() + word[0].index(term)
                yield start, start + len(term), term
            else:
                yield *word.span(), term


def folded(text: str) -> str:
    """Without case, accents or width."""
    if text.isascii():
        return text.lower()
    bare = re.sub(_ACCENTS, "", unicodedata.normalize("NFKD", text).casefold())
    return unicodedata.normalize("NFC", bare).translate(_PLAIN)


def _terms(word: str, singles: bool) -> Iterator[str]:
    if word.isascii():
        yield _english.stem(word[:MAX_TERM_CHARS].lower())
        return
    # Folding can make punctuation, as of a fraction.
    for piece in words_in(folded(word)):
        for place, run in enumerate(re.split(_UNSPACED, piece)):
            if place % 2:
                yield from (run[at : at + 2] for at in range(len(run) - 1))
                yield from run if singles or len(run) == 1 else ()
            elif run:
                yield _english.stem(run[:MAX_TERM_CHARS])


def _too_long(limit: str) -> BadInput:
    return BadInput(f"the query is over the limit of {limit}", hint="keep the words that matter")
