"""Finding the events of one transcript that `sessions grep` asks for."""

from collections.abc import Callable, Iterator

from agentctl.core.events import Event
from agentctl.search.masking import Masked
from agentctl.search.pattern import Pattern
from agentctl.search.prefilter import Prefilter
from agentctl.search.reader import Reader
from agentctl.verbs.queries import Grep

Match = tuple[Event, Masked, tuple[int, int]]


class Matcher:
    def __init__(self, query: Grep) -> None:
        self._query = query
        self._pattern = Pattern(
            query.pattern, ignore_case=query.ignore_case, fixed=query.fixed_strings
        )
        self._in_json = Prefilter.for_json(self._pattern.literals)
        self._in_text: Prefilter | None = None
        self._wants_results = not query.role or "tool" in query.role

    def matches(
        self,
        reader: Reader,
        in_other_lane: Callable[[Reader, Event], None] = lambda *_: None,
        floor: Callable[[], str] = str,
    ) -> Iterator[Match]:
        """Events older than `floor` are passed over. Those of other lanes are only reported."""
        query, prefilter = self._query, self._in_json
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
            self._in_text = self._in_text or Prefilter.for_text(self._pattern.literals)
            reader.load_spill(event, self._in_text)
        for key, text in event.parts:
            if not self._pattern.may_match(text):
                continue
            masked = Masked(text, key, redact=self._query.redact)
            if span := self._pattern.search_lines(masked.text):
                return event, masked, span
        return None
