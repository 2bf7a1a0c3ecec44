"""Reading the events of one transcript, however it is stored, and looking things up around them."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import TYPE_CHECKING

import msgspec

from agentctl.core.errors import Unreadable
from agentctl.core.events import Event, Lane, strings_in
from agentctl.core.files import read_bytes
from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.runtimes import RUNTIMES
from agentctl.runtimes.transcripts import UNDECODABLE, Sessions, Stamp, Transcript
from agentctl.search.lines import EVERY_LINE, MAX_LINE
from agentctl.search.prefilter import Prefilter
from agentctl.store.journal.lanes import Lanes

if TYPE_CHECKING:
    from agentctl.runtimes.meter import Charge, Meter


class Reader(ABC):
    def __init__(
        self, transcript: Transcript, home: Home, problems: Problems, lanes: Callable[[], Lanes]
    ) -> None:
        self.transcript = transcript
        self.path = transcript.path
        self.home = home
        self.sessions = sessions_of(transcript.runtime)
        self._problems = problems
        self._lanes = lanes
        # Known only once its events have been asked for.
        self.has_unknown_format = False
        # The offsets of the damaged lines that were met.
        self.damaged: set[int] = set()
        # Set for a prefilter that may be a guess at a secret. See guessing.py.
        self.hide: Callable[[bytes], bytes] | None = None

    @abstractmethod
    def events(self, prefilter: Prefilter = EVERY_LINE) -> Iterator[Event]:
        """Those of each record that passes, in the order that they were written."""

    @abstractmethod
    def records(self) -> Iterator[Event]:
        """Each record as one event with all its strings, be it conversation or not, or damaged."""

    @abstractmethod
    def charges(self, meter: "Meter") -> Iterable["Charge"]: ...

    @abstractmethod
    def last_events(self, count: int, max_bytes: int) -> tuple[list[Event], int]:
        """With about the number of bytes that were read for them."""

    @abstractmethod
    def head(self) -> Stamp:
        """The session's start, id, folder and lane."""

    @abstractmethod
    def name(self) -> str | None:
        """What its person or its runtime called the session."""

    @abstractmethod
    def last_time(self) -> str: ...

    @abstractmethod
    def partner(self, event: Event) -> Event | None:
        """A result's call, or a call's result."""

    @abstractmethod
    def line_number(self, offset: int) -> int | None: ...

    @abstractmethod
    def bytes_stored(self) -> int: ...

    @abstractmethod
    def close(self) -> None: ...

    def timestamp(self, event: Event) -> str:
        return event.timestamp or self.head().timestamp

    def session_id(self, event: Event) -> str:
        return event.session_id or self.transcript.session_id or self.head().session_id

    def cwd(self, event: Event) -> str | None:
        return event.cwd or self.head().cwd

    def is_subagent(self) -> bool:
        transcript = self.transcript
        return transcript.is_subagent or (
            not transcript.session_id and self.head().lane == "subagent"
        )

    def lane(self, event: Event | None = None) -> Lane:
        if self.is_subagent():
            return "subagent"
        session_id = self.session_id(event) if event else self.head().session_id
        journaled = self._lanes().get((self.transcript.runtime, session_id))
        return journaled or (event and event.lane) or self.head().lane or "unknown"

    def tool(self, event: Event) -> str | None:
        if event.kind == "tool_result" and event.tool is None:
            call = self.partner(event)
            event.tool = call.tool if call else None
        return event.tool

    def load_spill(self, event: Event, prefilter: Prefilter = EVERY_LINE) -> None:
        """Put a side file's text in place of its preview, or no text if it cannot match."""
        named, event.spill = event.spill, None
        if named is None:
            return
        try:
            if path := self.sessions.spill_path(self.home, self.transcript, named):
                data = read_bytes(path, MAX_LINE, os.O_NOFOLLOW)
                may_match = prefilter.may_match(data)
                event.parts = [("", data.decode(errors="replace"))] if may_match else []
        except (OSError, Unreadable) as error:
            self._problems.cannot_read(named, error)


def whole_record(record: bytes, offset: int = 0) -> Event:
    try:
        parts = list(strings_in(msgspec.json.decode(record)))
    except UNDECODABLE:
        parts = [("", record.decode(errors="replace"))]
    parts += (("", key) for key in {key for key, _ in parts})
    return Event(id="record", role="system", kind="message", parts=parts, offset=offset)


@cache
def sessions_of(runtime: str) -> Sessions:
    return RUNTIMES[runtime].sessions
