"""`sessions grep`."""

import heapq
from collections import defaultdict
from functools import partial

from agentctl.core.events import Event
from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.runtimes.tools import NAMED_OTHERWISE, hint_at_a_kind
from agentctl.runtimes.transcripts import Transcript
from agentctl.search.history import EventKey, History, key_of, oldest_mtime
from agentctl.search.reader import Reader
from agentctl.search.sightings import BUCKETS, Sightings
from agentctl.verbs.event_rows import add_context, place_of
from agentctl.verbs.matcher import Match, Matcher
from agentctl.verbs.queries import Grep
from agentctl.verbs.rows import SNIPPET_CHARS, Hit, HitCount

# A hit's time and id, which order the answer, and then its key.
Rank = tuple[str, str, EventKey]


def run(home: Home, query: Grep, problems: Problems) -> list[Hit] | list[HitCount]:
    matcher = Matcher(query, problems)
    if query.session is None:
        history = History(home, problems, query.since)
    elif not (history := History(home, problems)).narrow_to(query.session):
        message = f"there is no session {query.session!r}{home.narrowing.clause}"
        problems.warn("unknown_session", message)
    if hint := hint_at_a_kind(query.tool, (it.runtime for it in history.transcripts)):
        problems.warn(NAMED_OTHERWISE, hint)
    if query.lane:
        # Now, so that the journal's warnings do not depend on what passes the prefilter.
        history.lanes()
    if query.count:
        count = _count_in_lane if query.lane else _count
        return [HitCount(agent=home.agent, count=count(history, matcher))]
    hits = _newest_hits(history, matcher, query.limit)
    if query.context:
        _add_context(history, hits, query)
    return hits


def _count(history: History, matcher: Matcher) -> int:
    seen = Sightings()

    def visit(reader: Reader) -> None:
        for event, _, _ in matcher.matches(reader):
            seen.add(key_of(event))

    return Sightings.count(history.scan(seen, visit, prefilter_of=matcher.prefilter_of))


def _count_in_lane(history: History, matcher: Matcher) -> int:
    """An event is in the lane of the earliest session to hold it."""
    inside, outside = Sightings(), Sightings()

    def visit(reader: Reader) -> None:
        for event, _, _ in matcher.matches(reader, partial(_note, outside, history)):
            _note(inside, history, reader, event)

    parts = history.scan((inside, outside), visit, prefilter_of=matcher.prefilter_of)
    sides = {True: [part[0] for part in parts], False: [part[1] for part in parts]}
    return sum(
        history.originals(
            (history.transcripts[place], digest, is_inside)
            for is_inside, side in sides.items()
            for digest, place in Sightings.in_bucket(side, bucket)
        ).count(True)
        for bucket in range(BUCKETS)
    )


def _note(seen: Sightings, history: History, reader: Reader, event: Event) -> None:
    seen.add(key_of(event), history.number_of(reader.transcript))


class _Newest:
    """The hits of the newest `size` events seen so far, with their copies. 0 keeps all."""

    def __init__(self, size: int) -> None:
        # Each with its transcript's number.
        self.hits: dict[EventKey, list[tuple[int, Hit]]] = {}
        # No hit that is older can be among the newest.
        self.floor = ""
        self._size = size
        self._ranks: list[Rank] = []

    def admit(self, key: EventKey, timestamp: str) -> list[tuple[int, Hit]] | None:
        """The list for the event's hits, if it is new enough."""
        if self._size and key not in self.hits:
            rank = (timestamp, key[1], key)
            if len(self._ranks) < self._size:
                heapq.heappush(self._ranks, rank)
            elif (dropped := heapq.heappushpop(self._ranks, rank)) is rank:
                return None
            else:
                del self.hits[dropped[2]]
            if len(self._ranks) == self._size:
                self.floor = self._ranks[0][0]
        return self.hits.setdefault(key, [])


def _newest_hits(history: History, matcher: Matcher, limit: int) -> list[Hit]:
    """One more than the limit, if there are so many."""
    size = limit and limit + 1
    while True:
        newest, outside = _scan(history, matcher, size)
        copies: list[tuple[Transcript, EventKey, Hit | None]] = [
            (history.transcripts[place], key, hit)
            for key, hits in newest.hits.items()
            for place, hit in hits
        ]
        copies += (
            (history.transcripts[place], key, None)
            for key, place in Sightings.among(outside, newest.hits)
        )
        found = [hit for hit in history.originals(copies) if hit]
        if len(found) > limit or not newest.floor or history.problems.seconds_left() < 0:
            return found
        # Copies of another lane's history took up room.
        size *= 8


def _scan(history: History, matcher: Matcher, size: int) -> tuple[_Newest, list[Sightings]]:
    """The newest hits, and where the events of other lanes were seen."""
    newest, outside = _Newest(size), Sightings()
    note = partial(_note, outside, history)

    def visit(reader: Reader) -> None:
        for match in matcher.matches(reader, note, lambda: newest.floor):
            copies = newest.admit(key_of(match[0]), reader.timestamp(match[0]))
            if copies is not None:
                copies.append((history.number_of(reader.transcript), _hit(reader, match)))

    def is_done(transcript: Transcript) -> bool:
        return bool(newest.floor) and transcript.mtime < oldest_mtime(newest.floor)

    parts = history.scan((newest.hits, outside), visit, is_done, matcher.prefilter_of)
    # This process's own part comes first, and is `newest` itself.
    for hits, _ in parts[1:]:
        for key, copies in hits.items():
            if copies and (kept := newest.admit(key, copies[0][1].timestamp)) is not None:
                kept += copies
    return newest, [part[1] for part in parts]


def _hit(reader: Reader, match: Match) -> Hit:
    event, masked, span = match
    text, start, end = masked.snippet(*span, SNIPPET_CHARS)
    return Hit(**place_of(reader, event), text=text, match_start=start, match_end=end)


def _add_context(history: History, found: list[Hit], query: Grep) -> None:
    found.sort(key=lambda hit: (hit.timestamp, hit.event_id), reverse=True)
    # A database holds many sessions at one path.
    by_place: dict[tuple[str, str | None], dict[str, Hit]] = defaultdict(dict)
    for hit in found[: query.limit or None]:
        by_place[hit.path, None if hit.line else hit.session_id][hit.event_id] = hit
    with history.problems.until_timeout():
        for transcript in history.transcripts:
            session_id = None if transcript.key is None else transcript.session_id
            if hits := by_place.get((transcript.path, session_id)):
                fill = partial(add_context, hits=hits, size=query.context, redacted=query.redact)
                history.read(transcript, fill)
