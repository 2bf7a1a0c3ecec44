"""`sessions grep`."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache, partial
from operator import itemgetter

from agentctl.core.events import Event
from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.runtimes.tools import NAMED_OTHERWISE, hint_at_a_kind, kind_asked, kind_of
from agentctl.runtimes.transcripts import Transcript
from agentctl.search.history import EventKey, History, key_of, oldest_mtime
from agentctl.search.masking import Masked
from agentctl.search.pattern import Pattern
from agentctl.search.prefilter import Prefilter
from agentctl.search.reader import Reader
from agentctl.search.scripts import without_echoes
from agentctl.search.sightings import BUCKETS, Sightings
from agentctl.verbs.event_rows import add_context, place_of
from agentctl.verbs.queries import Grep
from agentctl.verbs.rows import SNIPPET_CHARS, Hit, HitCount

Match = tuple[Event, Masked, tuple[int, int]]
# A hit's time and id, which order the answer, and then its key.
Rank = tuple[str, str, EventKey]


class Matcher:
    def __init__(self, query: Grep) -> None:
        self._query = query
        self._pattern = Pattern(
            query.pattern, ignore_case=query.ignore_case, fixed=query.fixed_strings
        )
        self._prefilter = cache(lambda make: make(self._pattern.literals))
        self._wants_results = not query.role or "tool" in query.role
        self._kind = kind_asked(query.tool)

    def matches(
        self,
        reader: Reader,
        in_other_lane: Callable[[Reader, Event], None] = lambda *_: None,
        floor: Callable[[], str] = str,
    ) -> Iterator[Match]:
        """Events older than `floor` are passed over. Those of other lanes are only reported."""
        return without_echoes(self._all(reader, in_other_lane, floor), itemgetter(0), reader)

    def _all(
        self,
        reader: Reader,
        in_other_lane: Callable[[Reader, Event], None],
        floor: Callable[[], str],
    ) -> Iterator[Match]:
        query, is_lines = self._query, reader.transcript.key is None
        prefilter = self._prefilter(Prefilter.for_json if is_lines else Prefilter.for_records)
        # A fork's copy of a result names a side file in its parent's folder.
        if self._wants_results and (reader.transcript.has_side_files or query.session):
            prefilter = prefilter.or_marker(reader.sessions.SPILL_MARKER)
        for event in reader.events(prefilter):
            if (
                (query.role and event.role not in query.role)
                or ((since := floor() or query.since) and reader.timestamp(event) < since)
                or (query.tool and event.kind not in ("tool_call", "tool_result"))
            ):
                continue
            if query.lane and reader.lane(event) != query.lane:
                in_other_lane(reader, event)
            elif (match := self._match(reader, event)) and (
                not query.tool or self._is_of_tool(reader, event, query.tool)
            ):
                yield match

    def _is_of_tool(self, reader: Reader, event: Event, wanted: str) -> bool:
        tool = reader.tool(event) or ""
        if tool.lower() == wanted.lower() or (self._kind and kind_of(tool) == self._kind):
            return True
        if not self._kind or tool not in reader.sessions.STAND_INS:
            return False
        call = event if event.kind == "tool_call" else reader.partner(event)
        return call is not None and reader.sessions.does_the_work_of(self._kind, call)

    def _match(self, reader: Reader, event: Event) -> Match | None:
        if event.spill:
            reader.load_spill(event, self._prefilter(Prefilter.for_text))
        for key, text in event.parts:
            if not self._pattern.may_match(text):
                continue
            masked = Masked(text, key, redact=self._query.redact)
            if span := self._pattern.search_lines(masked.text):
                return event, masked, span
        return None


def run(home: Home, query: Grep, problems: Problems) -> list[Hit] | list[HitCount]:
    matcher = Matcher(query)
    if query.session is None:
        history = History(home, problems, query.since)
    elif not (history := History(home, problems)).narrow_to(query.session):
        problems.warn("unknown_session", f"there is no session {query.session!r}")
    if hint := hint_at_a_kind(query.tool, (it.runtime for it in history.transcripts)):
        problems.warn(NAMED_OTHERWISE, hint)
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

    return Sightings.count(history.scan(seen, visit))


def _count_in_lane(history: History, matcher: Matcher) -> int:
    """An event is in the lane of the earliest session to hold it."""
    inside, outside = Sightings(), Sightings()

    def visit(reader: Reader) -> None:
        for event, _, _ in matcher.matches(reader, partial(_note, outside, history)):
            _note(inside, history, reader, event)

    parts = history.scan((inside, outside), visit)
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

    parts = history.scan((newest.hits, outside), visit, is_done)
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
