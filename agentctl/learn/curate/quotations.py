"""Finding a session's own words in a lesson, which must not take them to other homes."""

import re
from bisect import bisect_left
from collections.abc import Iterable
from itertools import accumulate

# So many words in a row are a quotation. Fewer are how anybody would put a short rule.
WORDS_IN_A_ROW = 8

_CODE = re.compile(r"(^ *```.*?^ *```|`[^`\n]+`)", re.MULTILINE | re.DOTALL)
# Kana and Han have no spaces, so each letter is taken by itself, as half a word.
_LETTERS = "\u3040-\u30ff\u3400-\u9fff"
_LETTER = re.compile(f"[{_LETTERS}]")
_WORD = re.compile(rf"(?=\w)[{_LETTERS}]|[^\W{_LETTERS}]+")
_SET_AS_ONE = re.compile(
    r"""^ *>(.+)|["“«„「『](.+?)["”»“」』]|(?<!\w)['\u2018](.{1,400}?)['\u2019](?!\w)"""
)
# By these, a line that is set as code is somebody speaking.
_SPEECH = re.compile(
    rf"[{_LETTERS}]|(?<!\S)(I|(?i:we|you|me|my|our|your|please|never|always|don.t))(?=[\s,.!?']|$)"
)
# Between quotation marks, fewer words show whose they are.
_WORDS_IN_MARKS = 4


class Typed:
    """What people typed in some sessions. A command is no quotation: it is what a lesson is for."""

    def __init__(self, texts: Iterable[str], sessions: Iterable[str]) -> None:
        self._words = "\n".join(f" {' '.join(_words(text))} " for text in texts)
        self._sessions = [it for it in sessions if it]

    def without_citations(self, body: str) -> tuple[str, int]:
        """Less the lines that name a session or set its words as a quotation, and their number."""
        lines = body.split("\n")
        kept = [line for line in lines if not self._is_cited_in(line)]
        return "\n".join(kept).strip(), len(lines) - len(kept)

    def quotation_in(self, text: str) -> str | None:
        words: list[str] = []
        prose: list[int] = []
        for place, part in enumerate(_CODE.split(text)):
            for line in part.split("\n"):
                start = len(words)
                words += _words(line)
                prose += range(start, len(words)) if not place % 2 or _SPEECH.search(line) else ()
        before = [0, *accumulate(_weight(words[it]) for it in prose)]
        ends = (bisect_left(before, it + WORDS_IN_A_ROW) for it in before)
        runs = (
            " ".join(words[first : prose[end - 1] + 1])
            for first, end in zip(prose, ends, strict=False)
            if end < len(before)
        )
        named = (it for it in self._sessions if it in text)
        return next((it for it in runs if f" {it} " in self._words), None) or next(named, None)

    def _is_cited_in(self, line: str) -> bool:
        marked = (_words("".join(it)) for it in _SET_AS_ONE.findall(_CODE.sub("", line)))
        return any(it in line for it in self._sessions) or any(
            sum(map(_weight, it)) >= _WORDS_IN_MARKS and f" {' '.join(it)} " in self._words
            for it in marked
        )


def _weight(word: str) -> float:
    return 0.5 if _LETTER.match(word) else 1


def _words(text: str) -> list[str]:
    return _WORD.findall(text.casefold())
