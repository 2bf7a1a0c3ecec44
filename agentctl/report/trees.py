"""Lays out a tree of thoughts: depth runs to the right, and each branch has a row of its own."""

from collections.abc import Sequence
from typing import NamedTuple

from agentctl.store.thinking import ROOT, Thought

STEP, ROW, MARGIN = 56, 36, 18


class Node(NamedTuple):
    thought: Thought
    x: int
    y: int
    # The path from its parent.
    edge: str
    # Whether the surest thought that was kept builds on it, or is it.
    is_best: bool


class Drawing(NamedTuple):
    nodes: list[Node]
    width: int
    height: int
    margin: int = MARGIN


def drawing(thoughts: Sequence[Thought]) -> Drawing:
    """A thought whose parent has not come before it hangs from the question."""
    places, parents, is_continued, rows = {ROOT: (MARGIN, MARGIN)}, {}, set(), 0
    for thought in (it for it in thoughts if it.id not in places):
        parent = parents[thought.id] = thought.parent if thought.parent in places else ROOT
        places[thought.id] = places[parent]
    for id in _depth_first(parents):
        x, y = places[parents[id]]
        rows += parents[id] in is_continued
        places[id] = x + STEP, MARGIN + rows * ROW if parents[id] in is_continued else y
        is_continued.add(parents[id])
    kept = (it for it in thoughts if it.state == "kept")
    surest = max(kept, key=lambda it: it.confidence or 0, default=None)
    best = [surest.id if surest else ROOT]
    while best[-1] != ROOT:
        best.append(parents[best[-1]])
    nodes = [
        Node(it, *places[it.id], _edge(places[parents[it.id]], places[it.id]), it.id in best)
        for it in thoughts
        if it.id != ROOT
    ]
    return Drawing(nodes, max(x for x, _ in places.values()) + MARGIN, rows * ROW + 2 * MARGIN)


def _depth_first(parents: dict[int, int]) -> list[int]:
    lines: dict[int, tuple[int, ...]] = {ROOT: ()}
    for id, parent in parents.items():
        lines[id] = (*lines[parent], id)
    return sorted(parents, key=lines.__getitem__)


def _edge(start: tuple[int, int], end: tuple[int, int]) -> str:
    (x, y), (to_x, to_y) = start, end
    return f"M{x} {y}H{to_x}" if y == to_y else f"M{x} {y}V{to_y - 14}q0 14 14 14H{to_x}"
