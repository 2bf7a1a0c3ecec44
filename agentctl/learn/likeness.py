"""Whether two notes are one idea."""

import re
from typing import Protocol

# The share of words that two titles must have in common to be one idea.
SAME_IDEA = 0.7

_FILLER = {"a", "an", "the", "to", "of", "for", "in", "on", "and", "is", "are", "with", "how"}
# With one of these, a small change turns a lesson round: "tabs, not spaces".
_TURNING = {"not", "no", "never", "t", "avoid", "without", "instead", "over", "before", "after"}


class Note(Protocol):
    @property
    def kind(self) -> str: ...
    @property
    def title(self) -> str: ...
    @property
    def anchor(self) -> str: ...


def is_repeat(new: Note, known: Note) -> bool:
    """Strict, as a wrong merge loses a lesson, and a missed one is only found `covered` later."""
    ours, theirs = _words(new.title), _words(known.title)
    if new.kind != known.kind:
        return False
    if new.anchor == known.anchor and set(ours) & set(theirs):
        return True
    return ours == theirs != [] if _TURNING & {*ours, *theirs} else _overlap(ours, theirs)


def resembles(new: Note, refused: Note) -> bool:
    """Loose, as a refusal is of the idea in any wording and of either kind."""
    return new.anchor == refused.anchor or _overlap(_words(new.title), _words(refused.title))


def _overlap(ours: list[str], theirs: list[str]) -> bool:
    return len({*ours} & {*theirs}) >= SAME_IDEA * len({*ours, *theirs}) > 0


def _words(title: str) -> list[str]:
    words = re.findall(r"\w+", title.casefold())
    return [word.removesuffix("s") or word for word in words if word not in _FILLER]
