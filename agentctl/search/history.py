"""All the transcripts of a home: choosing among them, scanning them, and telling copies apart."""

import os
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from itertools import count
from math import inf
from operator import attrgetter
from typing import TYPE_CHECKING, TypeVar

from msgspec.structs import replace

from agentctl.core.errors import BadInput, Unreadable
from agentctl.core.events import Event
from agentctl.core.home import Home
from agentctl.core.ids import is_chosen_by
from agentctl.core.problems import Problems
from agentctl.core.times import to_epoch
from agentctl.runtimes import folders_of, runtimes_of
from agentctl.runtimes.table import Runtime
from agentctl.runtimes.transcripts import Transcript
from agentctl.search.line_reader import LineReader
from agentctl.search.parallel import share_out
from agentctl.search.prefilter import Prefilter
from agentctl.search.reader import Reader
from agentctl.search.skimming import Skimmer
from agentctl.store.journal.lanes import journaled_lanes

if TYPE_CHECKING:
    from agentctl.runtimes.database import Databases

T = TypeVar("T")
State = TypeVar("State")

# The same in each copy of an event. The time is there because pi's ids are only 32 bits.
EventKey = tuple[str, str]
Place = tuple[str, str | None]

# A record is no newer than its file, give or take the clock of a file server.
CLOCK_SLACK_SECONDS = 600
OPENING_BYTES = 128 * 1024

_place: Callable[[Transcript], Place] = attrgetter("path", "key")


def key_of(event: Event) -> EventKey:
    return event.timestamp, event.id


def oldest_mtime(since: str | None) -> float:
    """Files older than this hold nothing from `since` on."""
    return to_epoch(since) - CLOCK_SLACK_SECONDS if since else float("-inf")


class History:
    def __init__(self, home: Home, problems: Problems, since: str | None = None) -> None:
        self.home = home
        self.problems = problems
        oldest = oldest_mtime(since)
        # By a transcript's path, where its runtime has several folders.
        self._folders: dict[str, Home] = {}
        self.transcripts = [it for runtime in runtimes_of(home) for it in self._listed(runtime)]
        recent = [it for it in self.transcripts if it.mtime >= oldest]
        self.lanes = cache(partial(journaled_lanes, home.path, problems))
        self._ages: dict[Place, tuple[str, str, str]] = {}
        self._numbers: dict[Place, int] = {}
        self._databases: Databases | None = None
        self._is_scanning = False
        if home.narrowing.project or home.narrowing.until:
            from agentctl.search.narrowing import narrowed

            recent = narrowed(self, recent)
        self.transcripts = sorted(recent, key=attrgetter("mtime"), reverse=True)
        if hidden := home.hidden_sessions:
            self.transcripts = [it for it in self.transcripts if self.session_id(it) not in hidden]

    def read(
        self, transcript: Transcript, use: Callable[[Reader], T], enough: float = inf
    ) -> T | None:
        """What `use` makes of a transcript; None, and a report, if it cannot be read."""
        try:
            reader = self._open(transcript, enough)
            try:
                return use(reader)
            finally:
                reader.close()
        except (OSError, Unreadable) as error:
            self.problems.cannot_read(transcript.path, error)
            return None
        finally:
            if not self._is_scanning:
                self._close_databases()

    def peek(self, transcript: Transcript, use: Callable[[Reader], T]) -> T | None:
        """`read`, for a use of the first records alone: a compressed file is not inflated whole."""
        return self.read(transcript, use, OPENING_BYTES)

    def scan(
        self,
        state: State,
        visit: Callable[[Reader], object],
        is_done: Callable[[Transcript], bool] = lambda _: False,
        prefilter_of: Callable[[Transcript], Prefilter] | None = None,
    ) -> list[State]:
        """Visit the transcripts, newest first, on every core; return each process's `state`.

        With `prefilter_of`, one in which nothing passes may go unvisited.
        """

        def work(drawn: Iterator[Transcript]) -> State:
            skimmer = Skimmer()
            with self.scanning(), self.problems.until_timeout():
                for transcript in drawn:
                    if is_done(transcript):
                        break
                    if prefilter_of and skimmer.rules_out(transcript, prefilter_of(transcript)):
                        self.problems.check_deadline()
                    else:
                        self.read(transcript, visit)
            return state

        size = sum(transcript.size for transcript in self.transcripts)
        return share_out(self.transcripts, size, work, self.problems)

    def collect(self, find: Callable[[Reader], Iterable[tuple[EventKey, T]]]) -> list[T]:
        """What `find` yields from all the transcripts, once for each event up to `until`."""
        found: list[tuple[Transcript, EventKey, T]] = []
        is_late = self.home.narrowing.is_late

        def visit(reader: Reader) -> None:
            for key, value in find(reader):
                if not is_late(key[0] or reader.head().timestamp):
                    found.append((reader.transcript, key, value))

        return self.originals(entry for part in self.scan(found, visit) for entry in part)

    def originals(self, found: Iterable[tuple[Transcript, Hashable, T]]) -> list[T]:
        """One value for each event: that from the earliest session to hold it."""
        kept: dict[Hashable, tuple[Transcript, T]] = {}
        for transcript, key, value in found:
            rival = kept.get(key)
            if rival is None or self._is_earlier(transcript, rival[0]):
                kept[key] = (transcript, value)
        return [value for _, value in kept.values()]

    def number_of(self, transcript: Transcript) -> int:
        """Its place in `transcripts`, which is cheaper to keep and to send than it is."""
        if not self._numbers:
            self._numbers = dict(zip(map(_place, self.transcripts), count()))
        return self._numbers[_place(transcript)]

    def session_id(self, transcript: Transcript) -> str:
        return transcript.session_id or self._recorded_id(transcript)

    def narrow_to(self, wanted: str) -> bool:
        """Keep one session's transcripts, given its id or a start of it. False if there is none."""
        wanted = wanted.strip().lower()
        # A file that was renamed is known only by its records, and those cost more to read.
        for id_of in (self.session_id, self._recorded_id):
            known = [(id_of(transcript), transcript) for transcript in self.transcripts]
            # An error is redacted, which needs an id in its own case.
            spelled = {name.lower(): name for name, _ in known if is_chosen_by(wanted, name)}
            ids = spelled.keys() & {wanted} or set(spelled)
            if len(ids) > 1:
                first, last = spelled[min(ids)], spelled[max(ids)]
                raise BadInput(
                    f"{wanted!r} starts {len(ids)} sessions, such as {first} and {last}",
                    hint="give more of the id",
                    code="ambiguous_session",
                )
            if ids:
                break
        self.transcripts = [transcript for name, transcript in known if name.lower() in ids]
        self._numbers = {}
        return bool(ids)

    def folder_of(self, transcript: Transcript) -> Home:
        """The home as the transcript's account or profile sees it."""
        return self._folders.get(transcript.path, self.home)

    def _listed(self, runtime: Runtime) -> Iterator[Transcript]:
        """Two accounts may share their sessions through a link."""
        folders = folders_of(runtime, self.home, self.problems)
        if len(folders) == 1:
            yield from runtime.sessions.transcripts(self.home, self.problems)
            return
        real, met = cache(os.path.realpath), set()
        for folder in folders:
            for transcript in runtime.sessions.transcripts(folder, self.problems):
                parent, name = os.path.split(transcript.path)
                file = real(transcript.path) if transcript.key else f"{real(parent)}/{name}"
                if (file, transcript.key) not in met:
                    met.add((file, transcript.key))
                    self._folders.setdefault(transcript.path, folder)
                    yield transcript

    def _open(self, transcript: Transcript, enough: float) -> Reader:
        home = self.folder_of(transcript)
        if transcript.key is None:
            return LineReader(transcript, home, self.problems, self.lanes, enough)
        from agentctl.runtimes.database import Databases
        from agentctl.search.stored_reader import StoredReader

        self._databases = self._databases or Databases(self.problems)
        return StoredReader(transcript, home, self.problems, self.lanes, self._databases)

    @contextmanager
    def scanning(self) -> Iterator[None]:
        """One connection to a database serves all the reads within it."""
        self._is_scanning = True
        try:
            yield
        finally:
            self._is_scanning = False
            self._close_databases()

    def _close_databases(self) -> None:
        """A connection serves a whole scan, but must not be open when the next one forks."""
        if self._databases:
            self._databases.close()

    def _recorded_id(self, transcript: Transcript) -> str:
        if transcript.key is not None:
            return transcript.session_id
        unnamed = replace(transcript, session_id="")
        return self.peek(unnamed, lambda reader: reader.head().session_id) or ""

    def _is_earlier(self, transcript: Transcript, other: Transcript) -> bool:
        return _place(transcript) != _place(other) and self.age(transcript) < self.age(other)

    def age(self, transcript: Transcript) -> tuple[str, str, str]:
        """A fork opens with its own time where it can. Else it is the one that went on longer."""
        place = _place(transcript)
        if place not in self._ages:
            times = None
            with self.problems.until_timeout():
                times = self.read(transcript, lambda r: (r.head().timestamp, r.last_time()))
            self._ages[place] = (*(times or ("~", "~")), f"{transcript.mtime:020.6f}{place}")
        return self._ages[place]
