"""Every line of each candidate. Only where it lies is held, and it is read when it is wanted."""

import os
import weakref
from array import array
from collections import deque
from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from operator import attrgetter
from pathlib import Path

import msgspec

from agentctl.core.errors import AgentctlError
from agentctl.core.files import open_regular
from agentctl.core.problems import Problems
from agentctl.core.times import recorded_time
from agentctl.store.candidates import (
    Candidate,
    Noticed,
    Sighting,
    candidates_path,
    noticed_log,
    placed_candidates,
)

_JOURNAL, _COPY, _HELD = range(3)
_NONE = -1
_DIGITS_ONLY = str.maketrans("", "", "-T:.Z")

_decode_noticed = msgspec.json.Decoder(Noticed).decode
_decode_line = msgspec.json.Decoder(Candidate, strict=False).decode


class Sightings:
    """What `all_sightings` gives, by candidate, from files that it keeps open."""

    def __init__(self, home: Path, problems: Problems, unstored: Sequence[Candidate] = ()) -> None:
        self._problems, self._copy = problems, candidates_path(home)
        self._descriptors: dict[int, int] = {}
        # Those with no line of their own.
        self._held: list[Sighting] = []
        # Five numbers for each: its source, start and length, its candidate's sighting before
        # it, and the earliest time of them so far.
        self._places = array("q")
        last: dict[str, int] = {}
        with problems.until_timeout():
            for sighting, source, span in self._stored(home):
                self._add(last, sighting, source, span)
        for line in unstored:
            self._add(last, Sighting(str(line.created_at), line), _HELD, None)
        self._ids = sorted(last, reverse=True)
        self._ids.sort(key=lambda id: self._places[last[id] + 4], reverse=True)
        self._lasts = array("q", map(last.__getitem__, self._ids))

    def by_candidate(self, ids: Container[str] | None = None) -> Iterator[list[Sighting]]:
        """The newest candidate first, and its earliest sighting first."""
        for id, place in zip(self._ids, self._lasts, strict=True):
            if ids is not None and id not in ids:
                continue
            found: deque[Sighting] = deque()
            while place != _NONE:
                source, start, length, place = self._places[place : place + 4]
                if sighting := self._read(id, source, start, length):
                    found.appendleft(sighting)
            if found:
                yield sorted(found, key=attrgetter("time"))

    def _stored(self, home: Path) -> Iterator[tuple[Sighting, int, tuple[int, int] | None]]:
        log, problems = noticed_log(home), self._problems
        with problems.reading(log.path):
            for entry, span in log.placed(self._open(_JOURNAL, log.path), problems):
                yield entry.sighting, _JOURNAL, span
        with problems.reading(path := self._copy):
            for sighting, own in placed_candidates(path, self._open(_COPY, path), problems):
                yield sighting, _COPY, own

    def _open(self, source: int, path: Path) -> int:
        self._descriptors[source] = descriptor = open_regular(path)[0]
        weakref.finalize(self, os.close, descriptor)
        return descriptor

    def _add(
        self, last: dict[str, int], sighting: Sighting, source: int, span: tuple[int, int] | None
    ) -> None:
        if not span:
            source, span = _HELD, (len(self._held), 0)
            self._held.append(sighting)
        digits = sighting.time.translate(_DIGITS_ONLY)[:17]
        time = int(digits.ljust(17, "0")) if digits.isdecimal() else 0
        if (before := last.get(sighting.line.id, _NONE)) != _NONE:
            time = min(time, self._places[before + 4])
        last[sighting.line.id] = len(self._places)
        self._places.extend((source, *span, before, time))

    def _read(self, id: str, source: int, start: int, length: int) -> Sighting | None:
        if source == _HELD:
            return self._held[start]
        with suppress(msgspec.DecodeError, UnicodeDecodeError):
            text = os.pread(self._descriptors[source], length, start)
            if source == _JOURNAL:
                return _decode_noticed(text).sighting
            if (line := _decode_line(text)).id == id and (time := recorded_time(line.created_at)):
                return Sighting(time, line)
        cause = f"{self._copy} or its journal was rewritten while it was read"
        self._problems.error(AgentctlError(cause, hint="run the command again", code="conflict"))
        return None
