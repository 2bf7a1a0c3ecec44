"""Measures, cuts and wraps text by the cells that it takes on a terminal."""

import re
from collections.abc import Iterable, Iterator

from wcwidth import iter_graphemes, wcswidth

from agentctl.cli.streams import escape

ELLIPSIS = "…"
# No honest character needs more code points than this for each cell that it fills.
_CODE_POINTS_A_CELL = 8


def one_line(text: str) -> str:
    return escape(re.sub(r"(?:\r\n|[ \t\n])+", " ", text))


def width_of(text: str) -> int:
    return len(text) if text.isascii() else wcswidth(text)


def clip(text: str, width: int) -> str:
    """The text, or as much of its start as fits."""
    start = _start(text, width)
    return text if start == text else _start(text, width - 1) + ELLIPSIS * (width > 0)


def clip_start(text: str, width: int) -> str:
    """The text, or as much of its end as fits."""
    if width_of(text) <= width:
        return text
    if width <= 0:
        return ""
    backwards = reversed(list(iter_graphemes(text[-width * _CODE_POINTS_A_CELL :])))
    return ELLIPSIS + "".join(reversed(_take(backwards, width - 1)))


def around(before: str, match: str, after: str, width: int) -> tuple[str, str, str]:
    """The three cut to fit, with the match in view and a third of the rest ahead of it."""
    spare = width - width_of(match)
    if spare < 0:
        return "", clip(match, width), ""
    before = clip_start(before, max(spare // 3, spare - width_of(after)))
    return before, match, clip(after, spare - width_of(before))


def wrap(text: str, width: int) -> Iterator[str]:
    """The whole text, escaped, in lines that break after a space where they can."""
    for raw in re.split(r"\r?\n", text):
        line = escape(raw.expandtabs(4))
        position = 0
        while True:
            window = line[position : position + width * _CODE_POINTS_A_CELL]
            piece = _start(window, width) or window[:1]
            if position + len(piece) == len(line):
                yield piece
                break
            if (space := piece.rfind(" ")) > len(piece) // 2:
                piece = piece[: space + 1]
            yield piece.rstrip(" ")
            position += len(piece)


def _start(text: str, width: int) -> str:
    width = max(width, 0)
    if text.isascii():
        return text[:width]
    return "".join(_take(iter_graphemes(text[: width * _CODE_POINTS_A_CELL]), width))


def _take(graphemes: Iterable[str], width: int) -> list[str]:
    taken = []
    for grapheme in graphemes:
        width -= width_of(grapheme)
        if width < 0:
            break
        taken.append(grapheme)
    return taken
