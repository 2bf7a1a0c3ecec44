"""Whether two notes are one idea."""

from typing import Protocol

from agentctl.core.words import likeness, words_in_order, words_of

# The share of words that two titles must have in common to be one idea.
SAME_IDEA = 0.7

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
    ours, theirs = words_in_order(new.title), words_in_order(known.title)
    if new.kind != known.kind:
        return False
    if new.anchor == known.anchor and set(ours) & set(theirs):
        return True
    return ours == theirs != [] if _TURNING & {*ours, *theirs} else _is_alike(new, known)


def resembles(new: Note, refused: Note) -> bool:
    """Loose, as a refusal is of the idea in any wording and of either kind."""
    return new.anchor == refused.anchor or _is_alike(new, refused)


def _is_alike(one: Note, other: Note) -> bool:
    return likeness(words_of(one.title), words_of(other.title)) >= SAME_IDEA
