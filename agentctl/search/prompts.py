"""A person's last words before a place in a transcript."""

from bisect import bisect_right
from collections.abc import Iterable
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from agentctl.core.events import Event
from agentctl.runtimes.speakers import as_typed, is_shell_command
from agentctl.search.line_reader import LineReader
from agentctl.search.reader import Reader

_FIRST_STEP_BYTES = 16 << 10
_LONGEST_STEP_BYTES = 4 << 20
_offset = attrgetter("offset")


class Prompt(NamedTuple):
    offset: int
    timestamp: str
    text: str


def prompts_in(reader: Reader) -> list[Prompt]:
    return _prompts(reader, reader.events())


def prompts_before(reader: Reader, offsets: Iterable[int]) -> dict[int, str]:
    """A file is read backwards from each offset, and no part of it twice."""
    if not isinstance(reader, LineReader):
        said = prompts_in(reader)
        places = ((offset, bisect_right(said, offset, key=_offset)) for offset in offsets)
        return {offset: said[place - 1].text for offset, place in places if place}
    found, floor, latest = {}, 0, ""
    for offset in sorted(offsets):
        end, reach, step = offset, offset, _FIRST_STEP_BYTES
        while end > floor:
            reach, step = reach - step, min(2 * step, _LONGEST_STEP_BYTES)
            start = max(floor, reader.line_start_from(reach))
            if said := _prompts(reader, reader.events(start=start, end=end)):
                latest = said[-1].text
                break
            end = start
        found[offset], floor = latest, offset
    return found


def _prompts(reader: Reader, events: Iterable[Event]) -> list[Prompt]:
    """What a runtime adds may cut one message into pieces. A `!command` asks nothing."""
    prompts = []
    said = (it for it in events if it.role == "user" and not is_shell_command(it))
    for offset, group in groupby(said, _offset):
        pieces = list(group)
        texts = (as_typed(text) for piece in pieces for _, text in piece.parts[:1])
        if words := "\n".join(filter(None, texts)):
            prompts.append(Prompt(offset, reader.timestamp(pieces[0]), words))
    return prompts
