"""Text for a terminal: short forms of values, and cutting and wrapping by the cells taken."""

import os
import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import pairwise

from wcwidth import iter_graphemes, wcswidth

from agentctl.cli.streams import escape
from agentctl.core.ids import LONGEST_SHOWN, abridged

ELLIPSIS = "…"
# No honest character needs more code points than this for each cell that it fills.
_CODE_POINTS_A_CELL = 8
_INDENT = re.compile(r" *(?:(?:[-*]|\d{1,3}\.) )?")
_UUID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-(?P<version>[0-9a-f])[0-9a-f]{3}-[0-9a-f-]{17}")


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


def wrap(text: str, width: int, is_hanging: bool = False) -> Iterator[str]:
    """The whole text, escaped, in lines that break after a space where they can.

    A hanging line goes on under its own indent, or under its text if it is an item of a list.
    """
    for raw in re.split(r"\r?\n", text):
        line = escape(raw.expandtabs(4))
        opening = _INDENT.match(line) if is_hanging and len(line) > width // 2 else None
        indent = " " * opening.end() if opening and opening.end() <= width // 2 else ""
        position, lead = 0, ""
        while True:
            window = line[position : position + width * _CODE_POINTS_A_CELL]
            piece = _start(window, width - len(lead)) or window[:1]
            if position + len(piece) == len(line):
                yield lead + piece
                break
            if (space := piece.rfind(" ")) > len(piece) // 2:
                piece = piece[: space + 1]
            yield lead + piece.rstrip(" ")
            position, lead = position + len(piece), indent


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


def local_time(timestamp: object, pattern: str = "") -> str:
    """In the caller's zone: day and time in this year, and the date in any other."""
    if not isinstance(timestamp, str):
        return ""
    try:
        moment = datetime.fromisoformat(timestamp).astimezone()
    except (ValueError, OverflowError):
        return timestamp
    this_year = moment.year == datetime.now().astimezone().year
    return moment.strftime(pattern or ("%b %d %H:%M" if this_year else "%Y-%m-%d"))


def short_ids(ids: Iterable[str | None]) -> list[str]:
    """Each session id's start: enough to tell it from these, and from sessions not listed."""
    given = [each or "" for each in ids]
    length = {each: _telling_length(each) for each in given}
    for pair in pairwise(sorted(length)):
        shared = len(os.path.commonprefix(pair))  # noqa: RUF071 (these are not paths)
        for each in pair:
            length[each] = max(length[each], shared + 1)
    starts = ((each, each[: length[each]]) for each in given)
    return [
        start if len(start) <= LONGEST_SHOWN and start.isprintable() else abridged(each)
        for each, start in starts
    ]


def short_event_ids(ids: Iterable[str]) -> list[str]:
    """Each record's id cut as a session's is, with the block's number unless it is the first."""
    parts = [each.partition(":") for each in ids]
    records = short_ids(record for record, _, _ in parts)
    return [
        record if block == "0" else record + colon + block
        for record, (_, colon, block) in zip(records, parts, strict=True)
    ]


def _telling_length(session_id: str) -> int:
    # opencode's start with the time and a counter.
    if re.fullmatch(r"ses_[0-9a-f]{12}\w{14}", session_id):
        return 16
    if not (uuid := _UUID.fullmatch(session_id)):
        return len(session_id)
    # Version 7 starts with the time, and takes two groups to reach the millisecond.
    return 13 if uuid["version"] == "7" else 8


def short_path(path: str | None) -> str:
    home = os.path.expanduser("~").rstrip("/")
    return f"~{path[len(home) :]}" if path and path.startswith(f"{home}/") else path or ""


def short_size(size: float) -> str:
    for unit in ("B", "kB", "MB"):
        if size < 999.5:
            return f"{size:.0f} {unit}"
        size /= 1000
    return f"{size:.1f} GB"
