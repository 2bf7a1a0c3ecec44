"""Reading a session that its runtime keeps in a database, or as one JSON document."""

from bisect import bisect_left, bisect_right
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import attrgetter
from typing import TYPE_CHECKING, cast

from msgspec.structs import replace

from agentctl.core.errors import Unreadable
from agentctl.core.events import Event, Kind
from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.core.times import from_epoch
from agentctl.runtimes.database import Databases, StoredSessions
from agentctl.runtimes.transcripts import Stamp, Transcript
from agentctl.search.lines import EVERY_LINE
from agentctl.search.prefilter import Prefilter
from agentctl.search.reader import Reader, whole_record
from agentctl.store.journal.lanes import Lanes

if TYPE_CHECKING:
    from agentctl.runtimes.meter import Charge, Meter

_offset = attrgetter("offset")


class StoredReader(Reader):
    def __init__(
        self,
        transcript: Transcript,
        home: Home,
        problems: Problems,
        lanes: Callable[[], Lanes],
        databases: Databases,
    ) -> None:
        super().__init__(transcript, home, problems, lanes)
        problems.check_deadline()
        sessions = cast(StoredSessions, self.sessions)
        self._met = problems.aside()
        self._databases = databases
        self._conversation = sessions.conversation(transcript, databases, self._met)
        self._head: Stamp | None = None
        self._index: dict[tuple[Kind, str], list[Event]] | None = None

    def events(self, prefilter: Prefilter = EVERY_LINE) -> Iterator[Event]:
        if self.hide and prefilter.finders:
            return self._guessed_at(prefilter, self.hide)
        return self._conversation.events(prefilter.passing if prefilter.finders else None)

    def _guessed_at(self, prefilter: Prefilter, hide: Callable[[bytes], bytes]) -> Iterator[Event]:
        """If anything goes wrong, only what goes wrong again without the secrets is reported."""

        def passing_openly(texts: Sequence[bytes]) -> list[int]:
            return [n for n in prefilter.passing(texts) if prefilter.may_match(hide(texts[n]))]

        given = set()
        try:
            for event in self._conversation.events(prefilter.passing):
                given.add(event.offset)
                yield event
            if not self._met.take():
                return
        except Unreadable:
            self._met.take()
        yield from (
            it for it in self._conversation.events(passing_openly) if it.offset not in given
        )

    def records(self) -> Iterator[Event]:
        return map(whole_record, self._conversation.records())

    def charges(self, meter: "Meter") -> Iterable["Charge"]:
        return meter.in_store(self.transcript, self._databases, self._met)

    def last_events(self, count: int, max_bytes: int) -> tuple[list[Event], int]:
        events: deque[Event] = deque()
        size = 0
        for event in self._conversation.events(last=count):
            events.append(event)
            size += _size_of(event)
            while len(events) > count or (size > max_bytes and len(events) > 1):
                size -= _size_of(events.popleft())
        return list(events), size

    def head(self) -> Stamp:
        if self._head is None:
            started, _, cwd, lane = self._conversation.head()
            started = started or from_epoch(self.transcript.mtime)
            self._head = Stamp(started, self.transcript.session_id, cwd, lane)
        return self._head

    def name(self) -> str | None:
        return self._conversation.name()

    def last_time(self) -> str:
        return self.sessions.last_time(self.transcript) or from_epoch(self.transcript.mtime)

    def partner(self, event: Event) -> Event | None:
        """The nearest, since some providers number their calls anew in each reply."""
        if not event.call_id:
            return None
        if self._index is None:
            self._index = defaultdict(list)
            for each in self.events():
                if each.call_id:
                    # Without its text, so that a long session need not fit in memory.
                    self._index[each.kind, each.call_id].append(replace(each, parts=[]))
        if event.kind == "tool_call":
            results = self._index["tool_result", event.call_id]
            place = bisect_left(results, event.offset, key=_offset)
            return results[place] if place < len(results) else None
        calls = self._index["tool_call", event.call_id]
        place = bisect_right(calls, event.offset, key=_offset)
        return calls[place - 1] if place else None

    def line_number(self, offset: int) -> None:
        return None

    def bytes_stored(self) -> int:
        return self._conversation.size()

    def close(self) -> None:
        """The database stays open for its next session."""
        for problem in self._met.take():
            self._problems.add(problem)


def _size_of(event: Event) -> int:
    return sum(len(text) for _, text in event.parts)
