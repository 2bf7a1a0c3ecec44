"""Lays out columns so that the table fits the screen."""

import shutil
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from tabulate import tabulate

from agentctl.cli import streams
from agentctl.cli.render.text import around, clip, clip_start, one_line, width_of
from agentctl.cli.streams import BOLD, MATCH

GAP = 2
WIDTH_OFF_TERMINAL = 120
NARROWEST = 20
_ROWS_AT_ONCE = 1000


class Screen(NamedTuple):
    width: int
    colour: bool

    @classmethod
    def of_stdout(cls) -> "Screen":
        width = shutil.get_terminal_size((WIDTH_OFF_TERMINAL, 0)).columns
        return cls(max(width, NARROWEST), streams.has_colour(streams.STDOUT))

    def paint(self, text: str, style: str) -> str:
        return streams.paint(text, style, self.colour)


class Cell(NamedTuple):
    """Text with a style, or with a match that is highlighted and stays in view."""

    text: str
    style: str = ""
    match: tuple[int, int] | None = None


class Column(NamedTuple):
    """Its cells may hold any text: the table escapes them. With none filled, it is left out."""

    header: str
    cells: Sequence[Cell | str | int | None]
    # The width that it may be cut to before any column is dropped. None keeps it whole.
    least: int | None = None
    # On a narrow screen the highest goes first; 0 stays.
    drop: int = 0
    style: str = ""
    # For paths, whose end says the most.
    keep_end: bool = False
    # The narrowest screen that it is shown on.
    from_width: int = 0
    # For numbers that are already text, which are set to the right as well.
    is_figure: bool = False


class _Text(NamedTuple):
    before: str
    match: str
    after: str
    style: str


class _Measured(NamedTuple):
    column: Column
    least: int
    most: int


def table(columns: Sequence[Column], screen: Screen) -> Iterator[str]:
    """Drawn in parts, so that a long table is never held whole."""
    kept = [
        _measure(column)
        for column in columns
        if screen.width >= column.from_width and any(cell or cell == 0 for cell in column.cells)
    ]
    if not kept:
        return
    while _needed(kept) > screen.width and any(each.column.drop for each in kept):
        kept.remove(max(kept, key=lambda each: each.column.drop))
    widths = _share(kept, screen.width)
    drawn = (_drawn(each.column, width, screen) for each, width in zip(kept, widths, strict=True))
    # The header goes in as a row: tabulate would pad a real one beyond the measured width.
    rows = zip(*drawn, strict=True)
    # It gives each part the same widths, and is not shown.
    ruler = ["-" * width for width in widths]
    sides = ["right" if _is_numeric(each.column) else "left" for each in kept]
    while part := list(islice(rows, _ROWS_AT_ONCE)):
        text = tabulate([ruler, *part], tablefmt="plain", disable_numparse=True, colalign=sides)
        yield from text.split("\n")[1:]


def _measure(column: Column) -> _Measured:
    texts = (_prepare(cell, column.style) for cell in column.cells)
    most = max(len(column.header), *(sum(map(width_of, text[:3])) for text in texts))
    return _Measured(column, min(column.least or most, most), most)


def _drawn(column: Column, width: int, screen: Screen) -> Iterator[str]:
    yield screen.paint(clip(column.header.upper(), width), BOLD)
    for cell in column.cells:
        yield _draw(_prepare(cell, column.style), width, column.keep_end, screen)


def _prepare(value: Cell | str | int | None, style: str) -> _Text:
    cell = value if isinstance(value, Cell) else Cell("" if value is None else str(value))
    start, end = cell.match or (0, 0)
    before, match, after = map(one_line, (cell.text[:start], cell.text[start:end], cell.text[end:]))
    return _Text(
        before.lstrip(), match, after.rstrip() if end else after.strip(), cell.style or style
    )


def _needed(columns: Sequence[_Measured]) -> int:
    return sum(each.least + GAP for each in columns) - GAP


def _share(columns: Sequence[_Measured], screen_width: int) -> list[int]:
    """Each column's width: its least, plus a share of the rest in proportion to that."""
    widths = [each.least for each in columns]
    places = range(len(columns))
    spare = screen_width - _needed(columns)
    for _ in range(-spare):
        cuttable = [i for i in places if columns[i].column.least and widths[i] > 4]
        widths[max(cuttable or places, key=widths.__getitem__)] -= 1
    for _ in range(spare):
        if not (wanting := [i for i in places if widths[i] < columns[i].most]):
            break
        widths[min(wanting, key=lambda i: widths[i] / columns[i].least)] += 1
    return widths


def _draw(text: _Text, width: int, keep_end: bool, screen: Screen) -> str:
    if keep_end:
        return screen.paint(clip_start(text.after, width), text.style)
    before, match, after = around(text.before, text.match, text.after, width)
    styles = ((before, text.style), (match, MATCH), (after, text.style))
    return "".join(screen.paint(piece, style) for piece, style in styles)


def _is_numeric(column: Column) -> bool:
    return column.is_figure or all(cell is None or isinstance(cell, int) for cell in column.cells)
