"""How the tree grows, and when it stops. All follows from the thoughts, so a run can resume."""

from collections.abc import Sequence

from agentctl.core.words import wording_of
from agentctl.store.thinking import ROOT, Stop, Thought

CONFIDENT = 0.75
MAX_STEPS = 10
WEAK_BELOW = 0.3
NOVEL_FROM = 0.3
# A thought is given up when so many that built on it have been.
TRIES = 2

_GIVEN_UP = ("weak", "repeated", "dead_end")


def tip(thoughts: Sequence[Thought]) -> int:
    """What the next thought builds on. Those that are still kept form one line from the root."""
    return next((it.id for it in reversed(thoughts) if it.state == "kept"), ROOT)


def repeats(thought: Thought, thoughts: Sequence[Thought]) -> Thought | None:
    """Word for word. One that differs at all may be the opposite, which is for the judge."""
    wording = wording_of(thought.text)
    earlier = thoughts[: thought.id - 1]
    return next((it for it in earlier if wording_of(it.text) == wording), None)


def settle(thought: Thought, thoughts: Sequence[Thought]) -> None:
    """Keep a thought that has been judged, or give it up and backtrack."""
    confidence = thought.confidence
    if confidence is None:
        thought.state = "repeated"
    elif confidence >= CONFIDENT:
        thought.state = "kept"
    elif confidence < WEAK_BELOW or thought.advice == "backtrack":
        thought.state = "weak"
    else:
        thought.state = "kept" if (thought.novelty or 0) >= NOVEL_FROM else "repeated"
    parent = thought.parent
    while parent != ROOT and _is_spent(parent, thoughts):
        thoughts[parent - 1].state = "dead_end"
        parent = thoughts[parent - 1].parent


def stop_of(thoughts: Sequence[Thought]) -> Stop | None:
    if not thoughts or (last := thoughts[-1]).state == "unjudged":
        return None
    if (last.confidence or 0) >= CONFIDENT:
        return "confident"
    if last.advice == "distil":
        return "advised"
    if _is_spent(ROOT, thoughts):
        return "exhausted"
    return "step_limit" if len(thoughts) >= MAX_STEPS else None


def _is_spent(parent: int, thoughts: Sequence[Thought]) -> bool:
    return sum(it.parent == parent and it.state in _GIVEN_UP for it in thoughts) >= TRIES
