"""The history that a fork copied from its parent, as Codex did before forks referred to it.

The copy has new times, so nothing in a line says that it is one. What an ancestor's rollout still
holds is left out. The rest is kept, under a time and an id that every other copy of it has too.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from math import inf
from typing import NamedTuple

import msgspec

from agentctl.core.errors import Unreadable
from agentctl.core.events import Event
from agentctl.core.times import from_epoch, to_epoch
from agentctl.runtimes.codex import records
from agentctl.runtimes.settings import as_text
from agentctl.runtimes.transcripts import Lines, content_id, time_of, whole_records

_TURN_MARKERS = ('"task_started"', '"turn_context"')
_UUID_7 = re.compile(r"([0-9a-f]{8})-([0-9a-f]{4})-7")
# A copy is written in one burst, and a person's next prompt comes later than this.
BURST_SECONDS = 1


class _Turn(NamedTuple):
    offset: int
    started: float


class Fork:
    def __init__(self, lines: Lines, path_of: Callable[[str], str | None]) -> None:
        """`path_of` finds a thread's rollout."""
        self._lines = lines
        # This thread, its parent, and so on: a copy opens with each one's first line.
        self._threads = list(dict.fromkeys(self._lineage()))
        found = ((n, path) for n, it in enumerate(self._threads) if n and (path := path_of(it)))
        self._generation, ancestor = next(found, (0, None))
        self._held_until = self._end_of_copy(ancestor) if ancestor else 0

    def link(self, event: Event) -> bool:
        """Whether it is a copy. One that is to be left out loses its id."""
        if event.offset < self._held_until:
            event.id = ""
            return True
        if self._generation == 1 or event.offset not in self._orphans:
            return False
        event.timestamp, name = self._orphans[event.offset]
        event.id = f"{name}:{event.id.rpartition(':')[2]}"
        return True

    def _lineage(self) -> Iterator[str]:
        for _, opening in whole_records(self._lines(()), records.decode_opening):
            if opening.type != "session_meta":
                return
            yield from filter(
                None, map(as_text, (opening.payload.id, opening.payload.forked_from_id))
            )

    @cached_property
    def _turns(self) -> list[_Turn]:
        """A turn's id holds the time at which it first ran. Some have only the second."""
        turns = []
        for offset, record in whole_records(self._lines(_TURN_MARKERS), records.decode_opening):
            turn = record.payload
            if record.type == "turn_context" or turn.type == "task_started":
                started = minted(as_text(turn.turn_id))
                if started is None and type(turn.started_at) is int:
                    started = turn.started_at + 0.999
                if started is not None:
                    turns.append(_Turn(offset, started))
        return turns

    def _first_turn_of(self, thread: str) -> int | None:
        born = minted(thread) or inf
        return next((turn.offset for turn in self._turns if turn.started >= born), None)

    def _end_of_copy(self, ancestor: str) -> float:
        """Where the turns do not tell, it is at the first event that the ancestor does not hold."""
        if offset := self._first_turn_of(self._threads[self._generation - 1]):
            return offset
        forked = next(self._times(), (0, inf))[1]
        try:
            theirs = (
                _content(events)
                for _, events in _with_events(self._lines((), ancestor))
                if not events[0].timestamp or to_epoch(events[0].timestamp) <= forked
            )
            ours = _with_events(self._lines(()))
            # Each search goes on from the last match. A subagent is given only some of the lines.
            return next((offset for offset, it in ours if _content(it) not in theirs), inf)
        except (OSError, Unreadable):
            return 0

    def _times(self) -> Iterator[tuple[int, float]]:
        for offset, stamp in whole_records(self._lines(()), records.stamp):
            if stamp.timestamp:
                yield offset, to_epoch(stamp.timestamp)

    def _end_of_burst(self) -> float:
        before = inf
        for offset, time in self._times():
            if time - before > BURST_SECONDS:
                return offset
            before = time
        return inf

    @cached_property
    def _orphans(self) -> dict[int, tuple[str, str]]:
        """By offset, the time and name of each copied line whose original is gone."""
        end = self._first_turn_of(self._threads[0]) or self._end_of_burst()
        turns = self._turns[::-1]
        born = minted(self._threads[-1])
        time = from_epoch(born) if born else ""
        orphans, seen = {}, Counter[str]()
        for offset, events in _with_events(self._lines(())):
            if offset >= end:
                break
            while turns and turns[-1].offset < offset:
                time = time_of(turns.pop().started) or time
            name = content_id(f"{self._threads[-1]} {time}".encode() + _content(events))
            # The same words may be said twice in a turn.
            seen[name] += 1
            orphans[offset] = (time, f"{name}-{seen[name]}")
        return orphans


def _with_events(lines: Iterator[tuple[int, bytes]]) -> Iterator[tuple[int, Sequence[Event]]]:
    return (entry for entry in whole_records(lines, records.events) if entry[1])


def _content(events: Sequence[Event]) -> bytes:
    """Not the line itself: a later version writes the copy with fields of its own."""
    return msgspec.json.encode([(it.role, it.kind, it.call_id, it.parts) for it in events])


def minted(uuid: str) -> float | None:
    """The time in a UUID of version 7."""
    found = _UUID_7.match(uuid)
    return int(found[1] + found[2], 16) / 1000 if found else None
