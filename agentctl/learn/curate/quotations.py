"""Finding a session's own words in a lesson, which must not take them to other homes."""

import re
from collections.abc import Iterable

# So many words in a row are a quotation. Fewer are how anybody would put a short rule.
WORDS_IN_A_ROW = 8

_CODE = re.compile(r"(^ *```.*?^ *```|`[^`\n]+`)", re.MULTILINE | re.DOTALL)
_WORD = re.compile(r"\w+")
_SET_AS_ONE = re.compile(r'^ *>(.+)|["“«„](.+?)["”»“]')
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
            start = len(words)
            words += _words(part)
            prose += () if place % 2 else range(start, len(words))
        spans = zip(prose, prose[WORDS_IN_A_ROW - 1 :], strict=False)
        runs = (" ".join(words[first : last + 1]) for first, last in spans)
        named = (it for it in self._sessions if it in text)
        return next((it for it in runs if f" {it} " in self._words), None) or next(named, None)

    def _is_cited_in(self, line: str) -> bool:
        marked = (_words(a or b) for a, b in _SET_AS_ONE.findall(_CODE.sub("", line)))
        return any(it in line for it in self._sessions) or any(
            len(it) >= _WORDS_IN_MARKS and f" {' '.join(it)} " in self._words for it in marked
        )


def _words(text: str) -> list[str]:
    return _WORD.findall(text.casefold())
