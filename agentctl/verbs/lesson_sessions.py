"""The sessions that a lesson has been through, and which of them the loop has read."""

import time
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from functools import cache, cached_property
from itertools import takewhile
from operator import attrgetter
from typing import NamedTuple

from msgspec.structs import replace

from agentctl.core.files import MIB
from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.core.projects import project_of
from agentctl.core.times import from_epoch, horizon
from agentctl.runtimes import RUNTIMES, sessions_of_others
from agentctl.search.excluded import Excluded
from agentctl.search.history import OPENING_BYTES, History, oldest_mtime
from agentctl.search.own_traces import is_own_prompt
from agentctl.search.reader import Reader
from agentctl.store.candidates import all_sightings
from agentctl.store.environment import effective
from agentctl.store.journal.diary import whole_nights
from agentctl.store.journal.reviews import mark_of, review_log
from agentctl.store.journal.withdrawals import withdrawn_sessions
from agentctl.store.ledger.settings import settings_from

# How many events from its end a session's last turn is looked for, in steps.
_REACH = (8, 128, 1000)
_MAX_TAIL_BYTES = 32 * MIB


class Session(NamedTuple):
    started: str
    id: str
    runtime: str
    cwd: str | None
    # Its transcript's place in the history.
    number: int


class Sessions:
    """Those that changed from `since` on. No subagent's, and none of the loop's own calls."""

    def __init__(self, home: Home, since: str, problems: Problems, barred: Container[str]) -> None:
        self._home, self._problems = home, problems
        self._history = History(replace(home, is_owners_only=True), problems)
        self._all = [it for it in self._history.transcripts if it.size and not it.is_subagent]
        self._numbers = {(it.path, it.key): n for n, it in enumerate(self._all)}
        self._read: dict[int, bool] = {}
        # By runtime, a time by which its oldest session had begun.
        self._oldest = {it.runtime: from_epoch(it.mtime) for it in self._all}
        # By runtime and project, and under None for all projects. Oldest first.
        self._in: defaultdict[tuple[str, str | None], list[Session]] = defaultdict(list)
        project, met = cache(lambda folder: str(project_of(folder))), set()
        for it in sorted(self._described(oldest_mtime(since))):
            self._oldest[it.runtime] = min(it.started, self._oldest[it.runtime])
            if (it.runtime, it.id) not in met and it.id not in barred:
                met.add((it.runtime, it.id))
                self._in[it.runtime, None].append(it)
                self._in[it.runtime, project(it.cwd) if it.cwd else ""].append(it)

    def between(self, runtime: str, project: str | None, start: str, end: str) -> list[Session]:
        """Those that started after `start`, oldest first."""
        found, started = self._in[runtime, project], attrgetter("started")
        first, last = (bisect_right(found, at, key=started) for at in (start, end))
        return found[first:last]

    def kept_since(self, runtime: str) -> str:
        """Sessions from before this time may have been deleted, by the runtime or by hand."""
        days = None
        if runtime in self._oldest and (authoring := RUNTIMES[runtime].authoring):
            days = authoring.retention_days(self._home, Problems(self._home.agent))
        limit = from_epoch(max(0, time.time() - days * 86400)) if days else ""
        return max(limit, self._oldest.get(runtime) or from_epoch(time.time()))

    def count_read(self, sessions: Iterable[Session]) -> int:
        """Of those that `look_into` was given."""
        return sum(self._read.get(it.number, False) for it in sessions)

    def look_into(self, sessions: Iterable[Session]) -> None:
        """One is read when a review has seen its last turn, and a night has begun since.

        The night finds repeated failures, and tells whether a new note is an old lesson.
        """
        wanted = {it.number: it for it in sessions if it.number not in self._read}
        self._read.update(dict.fromkeys(wanted, False))
        wanted = {n: it for n, it in wanted.items() if it.started < self._last_night}
        if not wanted:
            return
        marks: dict[str, list[int]] = defaultdict(list)
        found: list[tuple[int, str]] = []

        def visit(reader: Reader) -> None:
            if mark := _last_turn(reader, self._last_night):
                found.append((self._number_of(reader), mark))

        self._history.transcripts = [self._all[number] for number in sorted(wanted)]
        for part in self._history.scan(found, visit):
            for number, mark in part:
                marks[mark].append(number)
        oldest = from_epoch(max(0, oldest_mtime(min(it.started for it in wanted.values()))))
        reviews = review_log(self._home.path).newest_first(self._problems)
        with self._problems.until_timeout():
            for review in takewhile(lambda it: marks and it.at >= oldest, reviews):
                self._problems.check_deadline()
                for mark in marks.keys() & review.events:
                    self._read.update(dict.fromkeys(marks.pop(mark), True))

    @cached_property
    def _last_night(self) -> str:
        dreams, latest = whole_nights(self._home.path, self._problems), horizon()
        return next((it.started for it in dreams if it.status != "failed" and it.at < latest), "")

    def _described(self, oldest: float) -> Iterator[Session]:
        found: list[Session] = []

        def visit(reader: Reader) -> None:
            if not (reader.is_subagent() or _is_own_call(reader)):
                head, runtime = reader.head(), reader.transcript.runtime
                number = self._number_of(reader)
                found.append(Session(head.timestamp, head.session_id, runtime, head.cwd, number))

        self._history.transcripts = [it for it in self._all if it.mtime >= oldest]
        return (it for part in self._history.scan(found, visit) for it in part)

    def _number_of(self, reader: Reader) -> int:
        return self._numbers[reader.transcript.path, reader.transcript.key]


def barred_sessions(home: Home, problems: Problems) -> set[str]:
    """Those that count for nothing: the withdrawn, the excluded and other people's."""
    folders = settings_from(effective(home.path, home.env, home.agent)).exclude_projects
    private = sessions_in(Excluded(home, folders), home, problems) if folders else set()
    return withdrawn_sessions(home.path, problems) | private | sessions_of_others(home, problems)


def sessions_in(excluded: Excluded, home: Home, problems: Problems) -> set[str]:
    """With those whose transcripts are gone, but left a candidate."""
    lines = (it.line for it in all_sightings(home.path, problems))
    noted = {line.session_id for line in lines if excluded.covers(line.cwd)} - {""}
    return noted.union(excluded.sessions(History(home, problems)))


def _is_own_call(reader: Reader) -> bool:
    for event in reader.events():
        if event.role == "user" or event.origin == "script" or event.offset > OPENING_BYTES:
            return is_own_prompt(event)
    return False


def _last_turn(reader: Reader, before: str) -> str | None:
    """The mark of the person's last words, or with none in reach, of the last tool call."""
    for count in _REACH:
        events, _ = reader.last_events(count, _MAX_TAIL_BYTES)
        if (turns := [it for it in events if it.role == "user"]) or len(events) < count:
            break
    for last in (turns or [it for it in events if it.kind == "tool_call"])[-1:]:
        if reader.timestamp(events[-1]) <= before:
            return mark_of(reader.timestamp(last), last.id)
    return None
