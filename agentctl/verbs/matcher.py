"""Which events of a transcript a `sessions grep` matches."""

from collections.abc import Callable, Iterator
from functools import cache
from operator import itemgetter

from agentctl.core.events import Event
from agentctl.core.problems import Problems
from agentctl.runtimes.tools import kind_asked, kind_of
from agentctl.runtimes.transcripts import Transcript
from agentctl.search.guessing import note_a_secrets_prefix, tell_of_hidden, without_secrets
from agentctl.search.literals import Literal
from agentctl.search.masking import Masked
from agentctl.search.pattern import Pattern
from agentctl.search.prefilter import Prefilter
from agentctl.search.reader import Reader, sessions_of
from agentctl.search.scripts import without_echoes
from agentctl.verbs.queries import Grep

Match = tuple[Event, Masked, tuple[int, int]]
_Make = Callable[[list[Literal]], Prefilter]


class Matcher:
    def __init__(self, query: Grep, problems: Problems) -> None:
        self._problems = problems
        self._query = query
        self._pattern = Pattern(
            query.pattern, ignore_case=query.ignore_case, fixed=query.fixed_strings
        )
        self._prefilter: Callable[[_Make], Prefilter]
        self._prefilter = cache(lambda make: make(self._pattern.literals))
        self._wants_results = not query.role or "tool" in query.role
        self._kind = kind_asked(query.tool)
        self._looks_for_hidden = problems.is_for_owner
        if query.redact:
            note_a_secrets_prefix(self._pattern, problems)

    def matches(
        self,
        reader: Reader,
        in_other_lane: Callable[[Reader, Event], None] = lambda *_: None,
        floor: Callable[[], str] = str,
    ) -> Iterator[Match]:
        """Events older than `floor` are passed over. Those of other lanes are only reported."""
        return without_echoes(self._all(reader, in_other_lane, floor), itemgetter(0), reader)

    def prefilter_of(self, transcript: Transcript) -> Prefilter:
        make = Prefilter.for_json if transcript.key is None else Prefilter.for_records
        if self._has_spills(transcript):
            return self._prefilter(make).or_marker(sessions_of(transcript.runtime).SPILL_MARKER)
        return self._prefilter(make)

    def _has_spills(self, transcript: Transcript) -> bool:
        # A fork's copy of a result names a side file in its parent's folder.
        return self._wants_results and bool(transcript.has_side_files or self._query.session)

    def _all(
        self,
        reader: Reader,
        in_other_lane: Callable[[Reader, Event], None],
        floor: Callable[[], str],
    ) -> Iterator[Match]:
        query, prefilter = self._query, self.prefilter_of(reader.transcript)
        has_spills = self._has_spills(reader.transcript)
        reader.hide = without_secrets if query.redact else None
        for event in reader.events(prefilter):
            if (
                (query.role and event.role not in query.role)
                or ((since := floor() or query.since) and reader.timestamp(event) < since)
                or (query.until and reader.timestamp(event) > query.until)
                or (query.tool and event.kind not in ("tool_call", "tool_result"))
            ):
                continue
            if query.lane and reader.lane(event) != query.lane:
                in_other_lane(reader, event)
                continue
            if event.spill and (has_spills or self._shows_a_literal(event)):
                reader.load_spill(event, self._prefilter(Prefilter.for_text))
            if (match := self._match(reader, event)) and self._is_of_tool(reader, event):
                yield match

    def _is_of_tool(self, reader: Reader, event: Event) -> bool:
        if not (wanted := self._query.tool):
            return True
        tool = reader.tool(event) or ""
        if tool.lower() == wanted.lower() or (self._kind and kind_of(tool) == self._kind):
            return True
        if not self._kind or tool not in reader.sessions.STAND_INS:
            return False
        call = event if event.kind == "tool_call" else reader.partner(event)
        return call is not None and reader.sessions.does_the_work_of(self._kind, call)

    def _match(self, reader: Reader, event: Event) -> Match | None:
        is_hidden = False
        for key, text in event.parts:
            if not self._pattern.may_match(text):
                continue
            masked = Masked(text, key, redact=self._query.redact)
            may_match = not masked.has_secrets or self._pattern.may_match(masked.text)
            if may_match and (span := self._pattern.search_lines(masked.text)):
                return event, masked, span
            if self._looks_for_hidden and masked.has_secrets:
                is_hidden = is_hidden or self._pattern.search_lines(text) is not None
        if is_hidden and event.offset not in reader.damaged and self._is_of_tool(reader, event):
            tell_of_hidden(self._problems)
            self._looks_for_hidden = False
        return None

    def _shows_a_literal(self, event: Event) -> bool:
        """If not, it may have passed the prefilter only for what a secret holds."""
        masked = (Masked(text, key, redact=self._query.redact) for key, text in event.parts)
        return any(self._pattern.may_match(it.text) for it in masked)
