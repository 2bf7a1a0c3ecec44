"""Bringing a home's index up to date. Only its owner does this: agentd cannot import it."""

import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from math import inf
from operator import attrgetter
from typing import TYPE_CHECKING

from msgspec.structs import replace

from agentctl.core.elapsed import DAY, believed, witnessed
from agentctl.core.errors import TimedOut
from agentctl.core.home import Home
from agentctl.core.jsonl import valid_utf8
from agentctl.core.locks import Locked, locked
from agentctl.core.problems import Problems
from agentctl.core.times import from_epoch, horizon, now, to_epoch
from agentctl.recall.forgetting import Forgetting
from agentctl.recall.sqlite import Bookmark, Index, State
from agentctl.runtimes.transcripts import Transcript
from agentctl.search.history import History, oldest_mtime
from agentctl.search.reader import Reader, sessions_of
from agentctl.store.environment import setting_in_effect

if TYPE_CHECKING:
    from agentctl.recall.postgres import Database
    from agentctl.recall.reading import Batch

# What is being done, how much of it is done, and how much there is.
Progress = Callable[[str, int, int], None]

# Raise it when messages are read or redacted otherwise: each index then reads them again.
RULES = 1

# What a kill can cost, and how long a reader may have to wait.
_SECONDS_BETWEEN_COMMITS = 2
# An update that finds nothing new writes nothing, unless its last note is this old.
_SECONDS_STILL_FRESH = 3600
_SHIPPED_AT_ONCE = 1000
_REDACTED_AT_ONCE = 200


class Update:
    def __init__(
        self, home: Home, index: Index, problems: Problems, progress: Progress | None = None
    ) -> None:
        """Make it inside `only_writer`."""
        self._home, self._index, self._problems = home, index, problems
        self._progress = progress or (lambda *_: None)
        self._days: int = setting_in_effect(home, "recall_days")
        self._now = now()
        # Nothing older is added. What is erased goes by `_expiry`, which trusts the clock less.
        self._oldest = self._expiry(self._now)
        self._corrects = False
        self._redacted_to: int | None = None
        self._forgetting = Forgetting(home.path)
        self._folders: tuple[str, ...] = setting_in_effect(home, "exclude_projects")
        self._committed = time.monotonic()
        self._begun_before: set[tuple[str, str]] = set()
        self._met_unknown_format = False
        self.added = self.removed = 0

    def read_transcripts(self) -> None:
        """At the deadline it reports that, and keeps what it has done."""
        index, state = self._index, self._index.state()
        self._forgetting.folders, self._forgetting.excluded = state.excluded_folders, state.excluded
        if state.erased != self._forgetting.stamp:
            self._forgetting.begin(index)
        self._corrects = state.is_rereading or state.rules < RULES
        # A clock that has gone back was ahead, perhaps, and kept out what is not too old.
        is_read_again = self._days > state.days or state.rules < RULES or state.clock > horizon()
        is_new = not (state.days or index.last_id())
        self._redacted_to = 0 if state.rules < RULES and index.last_id() else state.redacted_to
        if is_read_again:
            index.drop_bookmarks(index.versions())
        else:
            self._begun_before.update(state.begun_before or ())
        failures, listed, history = len(self._problems.errors), None, None
        # An index that 0.1.0 built has no count, nor has one whose update ran out of time.
        is_uncounted = bool(state.days) and state.begun_before is None
        try:
            history = History(replace(self._home, is_owners_only=True), self._problems)
            listed = _checksum(history.transcripts)
            if self._folders or state.excluded_folders:
                state = self._exclude(history, state)
            seen = (state.listed, state.days, state.erased)
            if (
                is_uncounted
                or is_read_again
                or seen != (listed, self._days, self._forgetting.stamp)
            ):
                self._read_changed(history)
            if is_uncounted:
                self._look_at_beginnings(history)
            self._redact_stored()
        except TimedOut:
            history = None
            self._problems.error(_unfinished(self._home, "the index"))
        is_whole = len(self._problems.errors) == failures
        self._forgetting.write()
        if state.erased != self._forgetting.stamp:
            self.removed += index.erase(
                self._forgetting.sessions | state.excluded, self._forgetting.keys
            )
        self._begun_before.update(index.sessions_before(self._oldest))
        reached = self._now if is_new else self._believed(state.believed or state.updated)
        self.removed += index.expire(self._expiry(reached))
        after = replace(
            state,
            days=self._days,
            clock=_refreshed(state.clock, self._now),
            believed=_refreshed(state.believed, reached),
            rules=RULES,
            is_rereading=self._corrects and not is_whole,
            redacted_to=self._redacted_to,
            erased=self._forgetting.stamp,
            listed=listed if is_whole and not self._met_unknown_format else None,
        )
        after = self._with_outside(after, history) if history else replace(after, begun_before=None)
        if is_whole and (self.added or _refreshed(state.updated, self._now) != state.updated):
            after = replace(after, updated=now())
        if after != state:
            index.set_state(after)
        index.commit()

    def ship(self, database: "Database") -> int:
        """Send what PostgreSQL lacks, and say how much that was. It holds the note of how far."""
        state, copy = self._index.state(), database.own_copy()
        if copy.erased != state.erased:
            # It may hold sessions that the index in the home never had.
            held = self._covered(database.folders()) if self._folders else set()
            database.erase(
                self._forgetting.sessions | state.excluded | held,
                self._forgetting.keys,
                state.erased,
            )
        if copy.updated and copy.origin != state.origin:
            # A new index took the clock at its word, having nothing to lose. The copy has.
            state = replace(state, believed=min(state.believed, self._believed(copy.updated)))
            self._index.set_state(state)
            self._index.commit()
        database.expire(self._expiry(self._believed(state.believed)))
        first = done = copy.shipped if copy.origin == state.origin else 0
        # An index that was put back from a backup gives out ids that were sent already.
        if (key := self._index.last_key_up_to(done)) is not None and not database.holds(key):
            first = done = 0
        sent, last = 0, self._index.last_id()
        while batch := self._index.after(done, _SHIPPED_AT_ONCE):
            if self._problems.seconds_left() < 0:
                raise _unfinished(self._home, "PostgreSQL's copy")
            database.add(list(batch.values()), state.origin, done := max(batch))
            sent += len(batch)
            self._progress("Sending", done - first, last - first)
        if copy.updated != state.updated:
            database.set_updated(state.updated)
        return sent

    def _believed(self, before: str) -> str:
        return believed(self._now, before, witnessed(self._index.latest, self._now))

    def _expiry(self, at: str) -> str:
        return at and from_epoch(to_epoch(at) - self._days * DAY)

    def _exclude(self, history: History, state: State) -> State:
        """Notes the sessions of `exclude_projects`, before any transcript is read on."""
        from agentctl.search.excluded import Excluded

        index, among = self._index, None
        if self._folders == state.excluded_folders:
            versions, found = index.versions(), set(state.excluded)
            too_old = oldest_mtime(self._oldest) if self._days == state.days else -inf
            recent = (it for it in history.transcripts if it.mtime >= too_old)
            changed = (it for it in recent if versions.get(_source(it)) != _version(it))
            among = set(map(history.session_id, changed))
        else:
            found = self._covered(index.folders())
        if self._folders:
            found |= Excluded(self._home, self._folders).sessions(history, among)
        for session in state.excluded - found:
            index.drop_bookmarks_of(session)
        after = replace(state, excluded_folders=self._folders, excluded=frozenset(found))
        if after != state:
            index.set_state(after := replace(after, listed=None))
        self._forgetting.folders, self._forgetting.excluded = self._folders, after.excluded
        return after

    def _covered(self, places: list[tuple[str, str | None]]) -> set[str]:
        from agentctl.search.excluded import Excluded

        return Excluded(self._home, self._folders).among(places)

    def _redact_stored(self) -> None:
        """Reading the transcripts again does not reach the messages of those that are gone."""
        while self._redacted_to is not None:
            from agentctl.recall.reading import redacted_anew

            self._problems.check_deadline()
            batch = self._index.after(self._redacted_to, _REDACTED_AT_ONCE)
            for message in batch.values():
                if (redacted := redacted_anew(message)).text != message.text:
                    self._index.overwrite(redacted)
            self._redacted_to = max(batch) if len(batch) == _REDACTED_AT_ONCE else None
            self._forgetting.write()
            self._index.commit()

    def _look_at_beginnings(self, history: History) -> None:
        """Once. From then on they are noted as messages are refused or expire."""
        too_old = oldest_mtime(self._oldest)
        for transcript in (it for it in history.transcripts if it.mtime >= too_old):
            self._problems.check_deadline()
            head = history.peek(transcript, lambda reader: reader.head())
            if head and head.timestamp and head.timestamp < self._oldest:
                path, session_id = (valid_utf8(it) for it in (transcript.path, head.session_id))
                self._begun_before.add((path.decode(), session_id.decode()))

    def _with_outside(self, state: State, history: History) -> State:
        too_old = oldest_mtime(self._oldest)
        sessions = [it for it in history.transcripts if it.size and not it.is_subagent]
        ended = sum(it.mtime < too_old for it in sessions)
        paths = {path for path, _ in self._begun_before}
        # A database holds many sessions, and a file one.
        recent = {(it.path, it.key) for it in sessions if it.path in paths and it.mtime >= too_old}
        went_on = frozenset(it for it in self._begun_before if recent & {it, (it[0], None)})
        return replace(state, outside=ended + len(went_on), begun_before=went_on)

    def _read_changed(self, history: History) -> None:
        versions = self._index.versions()
        changed = [
            transcript
            for transcript in history.transcripts
            if versions.pop(_source(transcript), None) != _version(transcript)
        ]
        # Their messages stay.
        self._index.drop_bookmarks(versions)
        too_old = oldest_mtime(self._oldest)
        if not (changed := [transcript for transcript in changed if transcript.mtime >= too_old]):
            return
        from agentctl.recall.reading import Batch, in_order_of_age, read_on
        from agentctl.search.ahead import Ahead

        def read(task: tuple[Transcript, Bookmark | None], use: Callable[[Batch], object]) -> None:
            def visit(reader: Reader) -> None:
                for batch in read_on(reader, task[1], _version(task[0])):
                    use(batch)

            history.read(task[0], visit)

        # A fork must not touch the index.
        tasks = [
            (it, self._index.bookmark(_source(it))) for it in in_order_of_age(history, changed)
        ]
        unread = sum(max(0, it.size - (mark.offset if mark else 0)) for it, mark in tasks)
        done, total = 0, sum(transcript.size for transcript in changed)
        with closing(Ahead(tasks, unread, read, Batch, self._problems)) as ahead:
            for number, (transcript, _) in enumerate(tasks):
                self._problems.check_deadline()
                self._progress("Indexing", done, total)
                ahead.take(number, partial(self._store, _source(transcript)))
                done += transcript.size
        self._progress("Indexing", total, total)

    def _store(self, source: bytes, batch: "Batch") -> None:
        for message, terms in batch.entries:
            if self._forgetting.refuses(message):
                continue
            if message.timestamp >= self._oldest:
                corrects = self._corrects or sessions_of(message.runtime).REWRITES_MESSAGES
                self.added += self._index.add(message, corrects, terms)
            else:
                self._begun_before.add((message.path, message.session_id))
        if batch.bookmark:
            self._index.set_bookmark(source, batch.bookmark)
        self._met_unknown_format |= batch.has_unknown_format
        if time.monotonic() > self._committed + _SECONDS_BETWEEN_COMMITS:
            self._forgetting.write()
            self._index.commit()
            self._committed = time.monotonic()


def only_writer(home: Home, problems: Problems) -> ExitStack:
    try:
        return locked(home.path, "recall", problems.seconds_left())
    except Locked as error:
        raise TimedOut(
            "another agentctl is updating the index, which may lack the latest sessions",
            hint=error.hint,
            code=error.code,
        ) from None


def _checksum(transcripts: list[Transcript]) -> int:
    """Far cheaper than a look at each bookmark. Numbers hash alike in every process."""
    return hash(tuple(map(attrgetter("size", "mtime"), transcripts)))


def _source(transcript: Transcript) -> bytes:
    return f"{transcript.path}\0{transcript.key or ''}".encode(errors="surrogatepass")


def _version(transcript: Transcript) -> str:
    return f"{transcript.size} {transcript.mtime:f}"


def _refreshed(noted: str, at: str) -> str:
    is_fresh = noted and at and abs(to_epoch(at) - to_epoch(noted)) < _SECONDS_STILL_FRESH
    return noted if is_fresh else at


def _unfinished(home: Home, what: str) -> TimedOut:
    return TimedOut(
        f"there was no time to bring {what} up to date; what was done is kept",
        hint=f"run `agentctl index update {home.agent}`",
        code="index_behind",
    )
