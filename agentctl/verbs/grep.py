"""`sessions grep`."""

import heapq
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial

from agentctl.core.events import Event
from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.runtimes.transcripts import Transcript
from agentctl.search.history import EventKey, History, key_of, oldest_mtime
from agentctl.search.masking import Masked
from agentctl.search.pattern import Pattern
from agentctl.search.prefilter import Prefilter
from agentctl.search.reader import Reader
from agentctl.verbs.event_rows import add_context, place_of
from agentctl.verbs.queries import Grep
from agentctl.verbs.rows import SNIPPET_CHARS, Hit, HitCount

Match = tuple[Event, Masked, tuple[int, int]]

_COUNT_BUCKETS = 64


def run(home: Home, query: Grep, problems: Problems) -> list[Hit] | list[HitCount]:
    matcher = Matcher(query)
    if query.session is None:
        history = History(home, problems, query.since)
    elif not (history := History(home, problems)).narrow_to(query.session):
        problems.warn("unknown_session", f"there is no session {query.session!r}")
    if query.count:
        return [HitCount(agent=home.agent, count=_count(history, matcher))]
    found = _newest_hits(history, matcher, query.limit)
    if query.context:
        _add_context(history, found, query)
    return [hit for _, hit in found]


class Matcher:
    """Finds the events of a transcript that a query asks for."""

    def __init__(self, query: Grep) -> None:
        self._query = query
        self._pattern = Pattern(
            query.pattern, ignore_case=query.ignore_case, fixed=query.fixed_strings
        )
        self._in_json = Prefilter.for_json(self._pattern.literals)
        self._in_text: Prefilter | None = None
        # Rises, in a search with a limit, once there are enough newer hits.
        self.since = query.since or ""

    def matches(self, reader: Reader) -> Iterator[Match]:
        query, prefilter = self._query, self._in_json
        # A fork's copy of a result names a side file in its parent's folder.
        if reader.transcript.has_side_files or query.session:
            prefilter = prefilter.or_marker(reader.sessions.SPILL_MARKER)
        for event in reader.events(prefilter):
            if (
                (query.role and event.role not in query.role)
                or (self.since and reader.timestamp(event) < self.since)
                or (query.lane and reader.lane(event) != query.lane)
                or (query.tool and event.kind not in ("tool_call", "tool_result"))
            ):
                continue
            if event.spill:
                self._in_text = self._in_text or Prefilter.for_text(self._pattern.literals)
                reader.load_spill(event, self._in_text)
            for key, text in event.parts:
                masked = Masked(text, key, redact=query.redact)
                if span := self._pattern.search(masked.text):
                    if not query.tool or (reader.tool(event) or "").lower() == query.tool.lower():
                        yield event, masked, span
                    break


def _count(history: History, matcher: Matcher) -> int:
    # Copies must count once. Eight bytes an event, in buckets, keeps millions of them small.
    hashes = [array("q") for _ in range(_COUNT_BUCKETS)]

    def visit(reader: Reader) -> None:
        for event, _, _ in matcher.matches(reader):
            digest = hash(key_of(event))
            hashes[digest % _COUNT_BUCKETS].append(digest)

    parts = history.scan(hashes, visit)
    return sum(len(set().union(*bucket)) for bucket in zip(*parts, strict=True))


class _Newest:
    """The hits of the newest events seen so far: one more than the limit, with their copies."""

    def __init__(self, limit: int) -> None:
        self.hits: dict[EventKey, list[tuple[Transcript, Hit]]] = {}
        self.floor = ""
        self._limit = limit
        self._ranks: list[tuple[tuple[str, str], EventKey]] = []

    def add(
        self, key: EventKey, timestamp: str, make: Callable[[], tuple[Transcript, Hit]]
    ) -> None:
        if self._limit and key not in self.hits:
            rank = ((timestamp, key[1]), key)
            if len(self._ranks) <= self._limit:
                heapq.heappush(self._ranks, rank)
            elif (dropped := heapq.heappushpop(self._ranks, rank)) is rank:
                return
            else:
                del self.hits[dropped[1]]
            if len(self._ranks) > self._limit:
                self.floor = self._ranks[0][0][0]
        self.hits.setdefault(key, [])
        self.hits[key].append(make())


def _newest_hits(history: History, matcher: Matcher, limit: int) -> list[tuple[Transcript, Hit]]:
    newest = _Newest(limit)

    def visit(reader: Reader) -> None:
        for match in matcher.matches(reader):
            event = match[0]
            newest.add(key_of(event), reader.timestamp(event), partial(_hit, reader, match))
            matcher.since = newest.floor or matcher.since

    def is_done(transcript: Transcript) -> bool:
        return bool(newest.floor) and transcript.mtime < oldest_mtime(newest.floor)

    return history.originals(
        (transcript, key, (transcript, hit))
        for hits in history.scan(newest.hits, visit, is_done)
        for key, copies in hits.items()
        for transcript, hit in copies
    )


def _hit(reader: Reader, match: Match) -> tuple[Transcript, Hit]:
    event, masked, span = match
    text, start, end = masked.snippet(*span, SNIPPET_CHARS)
    hit = Hit(**place_of(reader, event), text=text, match_start=start, match_end=end)
    return reader.transcript, hit


def _add_context(history: History, found: list[tuple[Transcript, Hit]], query: Grep) -> None:
    found.sort(key=lambda entry: (entry[1].timestamp, entry[1].event_id), reverse=True)
    by_path: dict[str, dict[str, Hit]] = defaultdict(dict)
    for _, hit in found[: query.limit or None]:
        by_path[hit.path][hit.event_id] = hit
    with history.problems.until_timeout():
        for transcript in history.transcripts:
            if hits := by_path.get(transcript.path):
                fill = partial(add_context, hits=hits, size=query.context, redacted=query.redact)
                history.read(transcript, fill)
