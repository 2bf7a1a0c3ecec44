"""The lines of a text that match a pattern. Each line is matched alone, as in grep."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from agentctl.core.problems import Problems
from agentctl.search.pattern import Pattern

# Syntax that could miss a line, or run on for pages, if it saw the whole text: look-arounds and
# flags, verbs, possessive repeats, sets that may hold a line break, and the rarer escapes.
_MINDS_NEIGHBOURS = r"\(\?(?!:)|\(\*|[*+?}]\+|\[[\^:]|\[[^]]*\\s|\\(?![bBdsStw])[A-Za-z0-9]"


class LineMatch(NamedTuple):
    number: int
    # The first match, then the line, as places in the text.
    start: int
    end: int
    low: int
    high: int


def can_skip_lines(expression: str) -> bool:
    """Whether a search of the whole text never passes over a line that matches alone."""
    return not re.search(_MINDS_NEIGHBOURS, expression)


def matching_lines(
    text: str, pattern: Pattern, problems: Problems, *, skip: bool
) -> Iterator[LineMatch]:
    """With `skip`, one search leaps to the next likely line, which is many times quicker."""
    number, low = 1, 0
    while low < len(text):
        problems.check_deadline()
        if skip:
            span = pattern.search(text, low)
            if span is None:
                return
            number += text.count("\n", low, span[0])
            low = text.rfind("\n", 0, span[0]) + 1
            # Matches that span lines may each run to the end of the text.
            skip = text.find("\n", *span) < 0
        high = text.find("\n", low)
        high = len(text) if high < 0 else high
        if low < len(text) and (span := pattern.search(text[low:high])):
            yield LineMatch(number, low + span[0], low + span[1], low, high)
        number, low = number + 1, high + 1
