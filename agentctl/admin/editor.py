"""The one way to change the ledger: audited, all or nothing, and kept in its history."""

import os
import pwd
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

from agentctl.core.errors import AgentctlError
from agentctl.fleet.access import person
from agentctl.fleet.audit import record_change
from agentctl.store.ledger.checking import Versioned
from agentctl.store.ledger.entries import AgentEntry, HostEntry, ThisHostEntry
from agentctl.store.ledger.files import SELF, THIS_HOST, Ledger, agent_in, file_of, parsed
from agentctl.store.ledger.history import Cause, Edit, History, Record, Seen, hand_edits, take_in
from agentctl.store.ledger.leftovers import Leftover, place_of, read_leftovers, write_leftovers
from agentctl.store.ledger.roster import Member, Roster


class Editor(Ledger):
    """The ledger, for one command, such as `agents set`. `options` are for the audit log."""

    def __init__(self, command: str, options: Mapping[str, object] | None = None) -> None:
        super().__init__()
        self._command = command
        self._options = {key: value for key, value in (options or {}).items() if value}
        self._is_audited = False
        # For a handover: the control host, and who it says asked.
        self.peer: str | None = None
        self.claimed: str | None = None
        self.is_handover = False

    @property
    def is_mine(self) -> bool:
        """Whether the caller may change it, as root may."""
        return os.access(self.folder, os.W_OK)

    def audit(self, agents: Sequence[str] = ()) -> None:
        """One line for the command. `put` sees to it, unless something else is changed first."""
        if not self._is_audited:
            record_change(
                self._command, agents, self._options, peer=self.peer, claimed=self.claimed
            )
            self._is_audited = True

    @contextmanager
    def locked(self, agent: str | None = None) -> Iterator[None]:
        """First undoes what a killed command left half done."""
        with super().locked(agent):
            self._recover(self.history(agent == SELF))
            yield

    def put_agent(self, name: str, entry: AgentEntry | None) -> None:
        """None removes it."""
        self.put({file_of("agent", name): entry})

    def put_host(self, name: str, entry: HostEntry | None) -> None:
        self.put({file_of("host", name): entry})

    def put_this_host(self, entry: ThisHostEntry) -> None:
        self.put({THIS_HOST: entry})

    def put(self, entries: Mapping[str, Versioned | None], cause: Cause = "command") -> None:
        """Hold the lock. The entries, by their files, have been checked."""
        edits = [
            Edit(file=file, before=self.text(file), after=self.rendered(file, it) if it else None)
            for file, it in entries.items()
        ]
        self.commit([edit for edit in edits if edit.before != edit.after], cause)

    def commit(self, edits: Sequence[Edit], cause: Cause = "command") -> None:
        if shared := [edit for edit in edits if edit.file != SELF]:
            seen = self.notice()
            self.audit([name for edit in shared if (name := agent_in(edit.file))])
            # The control host keeps track of what a handover leaves behind.
            if not self.is_handover:
                self._remember(shared)
            self._write(self.history(), seen, shared, cause)
        if own := [edit for edit in edits if edit.file == SELF]:
            with self.locked(SELF):
                self._write(self.history(True), self.notice(True), own, cause)

    def notice(self, is_own: bool = False) -> Seen:
        """Records what was edited by hand since the last change. Hold the lock."""
        history, present = self.history(is_own), self.texts(is_own)
        seen = history.seen(present)
        if edits := hand_edits(seen, present):
            self._remember(edits)
            history.append(record := Record(change=seen.last + 1, cause="hand", edits=tuple(edits)))
            take_in(seen, record)
        if edits or not seen.last:
            history.keep(seen)
        return seen

    def _write(self, history: History, seen: Seen, edits: Sequence[Edit], cause: Cause) -> None:
        who = f"{self.claimed}@{self.peer}" if self.claimed and self.peer else person()
        record = Record(
            change=seen.last + 1, cause=cause, person=who, command=self._command, edits=tuple(edits)
        )
        history.begin(record)
        try:
            self.write({edit.file: edit.after for edit in edits})
            history.append(record)
        except BaseException:
            # If this fails too, the next command tries again.
            with suppress(AgentctlError):
                self._recover(history)
            raise
        take_in(seen, record)
        # The change is made. The next one does what is left of this.
        with suppress(AgentctlError):
            history.end()
            history.keep(seen)

    def _recover(self, history: History) -> None:
        if not (record := history.pending()):
            return
        if not history.has(record):
            # What a person has edited since stays, and is noticed as theirs.
            written = [edit for edit in record.edits if self.text(edit.file) == edit.after]
            self.write({edit.file: edit.before for edit in written})
        history.end()

    def _remember(self, edits: Sequence[Edit]) -> None:
        """Before the entries change. If they then do not, each agent still has its place."""
        if new := left_by(edits, Roster(self.folder)):
            write_leftovers(self.folder, [*read_leftovers(self.folder), *new])


def left_by(edits: Iterable[Edit], roster: Roster) -> list[Leftover]:
    found: list[Leftover | None] = []
    guesses: dict[str, list[Member]] = {}
    for member in roster.guesses():
        guesses.setdefault(member.name, []).append(member)
    for edit in edits:
        if not (name := agent_in(edit.file)) or name == SELF or edit.before is None:
            continue
        before, after = (_member(name, text) for text in (edit.before, edit.after))
        if before:
            found.append(left_behind(before, after, roster))
        elif (guessed := guesses.get(name)) and (after or edit.after is None):
            found.append(left_behind(guessed[0], after, roster, is_sure=len(guessed) == 1))
    return [each for each in found if each]


def left_behind(
    before: Member, after: Member | None, roster: Roster, is_sure: bool = True
) -> Leftover | None:
    """None if it stays, or if nothing can have been put there."""
    host, user = place = place_of(before, roster)
    if after and place_of(after, roster) == place:
        return None
    if not (_is_enrolled(host, roster) if host else is_sure and _is_user(before.login)):
        return None
    return Leftover(
        agent=before.name,
        host=host,
        user=user if is_sure else None,
        runtime=before.runtime,
        runtime_home=before.runtime_home,
        labels=before.labels,
        has_copy=bool(host),
    )


def _member(name: str, text: str | None) -> Member | None:
    with suppress(AgentctlError):
        if text is not None:
            return Member.of(name, parsed(AgentEntry, text, name))
    return None


def _is_enrolled(host: str, roster: Roster) -> bool:
    from agentctl.fleet.ssh.keys import has_authorities, pinned

    return bool(pinned(roster.folder, host)) or has_authorities(roster.folder)


def _is_user(login: str) -> bool:
    try:
        return bool(pwd.getpwnam(login).pw_uid)
    except KeyError:
        return False
