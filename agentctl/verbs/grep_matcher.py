"""Finding the events of one transcript that `sessions grep` asks for."""

from collections.abc import Callable, Iterator
from functools import cache
from operator import itemgetter

from agentctl.core.events import Event
from agentctl.search.masking import Masked
from agentctl.search.pattern import Pattern
from agentctl.search.prefilter import Prefilter
from agentctl.search.reader import Reader
from agentctl.search.scripts import without_echoes
from agentctl.verbs.queries import Grep

Match = tuple[Event, Masked, tuple[int, int]]


class Matcher:
    def __init__(self, query: Grep) -> None:
        self._query = query
        self._pattern = Pattern(
            query.pattern, ignore_case=query.ignore_case, fixed=query.fixed_strings
        )
        self._prefilter = cache(lambda make: make(self._pattern.literals))
        self._wants_results = not query.role or "tool" in query.role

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
                not query.tool or (reader.tool(event) or "").lower() == query.tool.lower()
            ):
                yield match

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
