"""Working out, from a pattern's parse tree, some text that every match must contain.

The tree is the `regex` module's own, so no syntax is read two ways. A node that is not understood
here requires nothing, which makes a search slower but never wrong.
"""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

from agentctl.core.regex_tree import children_of, core
from agentctl.search.literals import Literal, stands_in_file

MAX_LITERALS = 200
_LONG_ENOUGH = 12


def required(node: Any) -> list[Literal]:
    """Literals of which every matching text holds at least one. None are known if it is empty."""
    if isinstance(node, core.Sequence):
        return max(_choices(node.items), key=_selectivity, default=[])
    if _is_plain(node):
        return next(_choices([node]))
    if isinstance(node, core.Branch):
        branches = [required(branch) for branch in node.branches]
        literals = list(dict.fromkeys(literal for branch in branches for literal in branch))
        return literals if all(branches) and len(literals) <= MAX_LITERALS else []
    if (
        isinstance(node, core.Group | core.Atomic)
        or (isinstance(node, core.GreedyRepeat) and node.min_count > 0)
        or (isinstance(node, core.LookAround) and node.positive)
    ):
        return required(node.subpattern)
    return []


def names(node: Any, char: str) -> bool:
    """Whether the pattern spells out this character anywhere, in whatever way."""
    if isinstance(node, core.Character):
        return bool(node.value == ord(char))
    return any(names(child, char) for child in children_of(node))


def _choices(items: list[Any]) -> Iterator[list[Literal]]:
    for plain, group in groupby(items, key=_is_plain):
        nodes = list(group)
        if plain:
            text = "".join(chr(node.value) for node in nodes)
            yield [Literal(text, any(node.case_flags for node in nodes))]
        else:
            yield from map(required, nodes)


def _is_plain(node: Any) -> bool:
    """Whether the node is one character that must stand, as such, in the file."""
    return (
        isinstance(node, core.Character)
        and node.positive
        and not node.zerowidth
        # Full case folding lets one character match several.
        and not node.case_flags & core.FULLCASE
        and stands_in_file(chr(node.value))
    )


def _selectivity(literals: list[Literal]) -> tuple[int, int, int]:
    shortest = min((len(literal.text.encode()) for literal in literals), default=0)
    return min(shortest, _LONG_ENOUGH), -len(literals), shortest
