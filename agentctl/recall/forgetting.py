"""What the journal says to forget, as an update carries it out."""

import os
from functools import cached_property
from pathlib import Path
from zlib import crc32

from agentctl.core.errors import AgentctlError
from agentctl.core.problems import Problems
from agentctl.recall.messages import Message
from agentctl.recall.sqlite import Index
from agentctl.store.journal.withdrawals import (
    ForgottenEvents,
    forgotten_events_log,
    forgotten_sessions,
)


class Forgetting:
    def __init__(self, home: Path) -> None:
        self._log = forgotten_events_log(home)
        self._problems = Problems("", is_writer=True)
        self.sessions = forgotten_sessions(home, self._problems)
        self._check()
        self._unwritten: dict[str, list[int]] = {}
        # Not journaled, since a project that is excluded no longer is indexed again.
        self.folders: tuple[str, ...] = ()
        self.excluded: frozenset[str] = frozenset()

    @property
    def stamp(self) -> str:
        """It changes whenever there is more to forget."""
        size = os.path.getsize(self._log.path) if self._log.path.exists() else 0
        stamp = f"{len(self.sessions)} {size}" if self.sessions else ""
        if not self.folders:
            return stamp
        return f"{stamp} {crc32(ascii((self.folders, sorted(self.excluded))).encode())}"

    @cached_property
    def _entries(self) -> list[ForgottenEvents]:
        entries = list(self._log.read(self._problems))
        self._check()
        return entries

    @cached_property
    def keys(self) -> set[int]:
        return {key for entry in self._entries for key in entry.keys}

    def begin(self, index: Index) -> None:
        """Note the events of each newly forgotten session, and have its transcripts read again."""
        for session in self.sessions - {entry.session_id for entry in self._entries}:
            self._unwritten[session] = index.keys_of(session)
            self.keys.update(self._unwritten[session])
            index.drop_bookmarks_of(session)
        index.commit()
        self.write()

    def refuses(self, message: Message) -> bool:
        """A forgotten session may go on, and be forked later."""
        if message.session_id in self.sessions and message.key not in self.keys:
            self.keys.add(message.key)
            self._unwritten.setdefault(message.session_id, []).append(message.key)
        return message.key in self.keys or message.session_id in self.excluded

    def write(self) -> None:
        for session, keys in self._unwritten.items():
            self._log.append(ForgottenEvents(session_id=session, keys=tuple(keys)))
        self._unwritten = {}

    def _check(self) -> None:
        """To go on without the list would bring back what is on it."""
        for error in self._problems.errors:
            raise AgentctlError(error.message, hint=error.hint or "", code=error.code)
