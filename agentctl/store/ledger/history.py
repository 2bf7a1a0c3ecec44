"""Every change of the ledger, with each file's text before and after it."""

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import Literal, TypeVar

import msgspec
from msgspec import Struct

from agentctl.core.errors import AgentctlError, Denied, Unreadable
from agentctl.core.files import MIB, read_bytes
from agentctl.core.problems import Problems
from agentctl.core.versions import NewerSchema, schema_in
from agentctl.core.writes import replace_file, storing, sync_folder
from agentctl.store.journal import SCHEMA, JournalEntry, Log
from agentctl.store.ledger import PENDING

T = TypeVar("T")
Cause = Literal["command", "back-fill", "hand"]

_MAX_BYTES = 1024 * MIB


class Edit(Struct, frozen=True, kw_only=True, omit_defaults=True):
    # As `Ledger.path` takes it.
    file: str
    # None for no file.
    before: str | None
    after: str | None
    # For a rollback: the file is as it was just after this change.
    restores: int | None = None


class Record(JournalEntry, frozen=True, kw_only=True):
    """One change, which was made whole or not at all."""

    change: int
    cause: Cause
    # Neither is known of an edit by hand.
    person: str | None = None
    command: str | None = None
    edits: tuple[Edit, ...]


class Seen(Struct, kw_only=True):
    """The files as the change `last` left them, so that no writer reads the whole log."""

    schema: int = SCHEMA
    last: int = 0
    texts: dict[str, str]


class History:
    """For root and `readers` alone, since it outlasts a secret that was typed into an entry."""

    def __init__(self, ledger_folder: Path, readers: str | None = None) -> None:
        self._folder, self._readers = ledger_folder / "history", readers
        self._log = Log(self._folder / "changes.jsonl", Record)
        self._seen, self._pending = self._folder / "seen.json", ledger_folder / PENDING

    @property
    def is_readable(self) -> bool:
        files = (self._log.path, self._seen)
        return all(os.access(path, os.R_OK) or not os.path.exists(path) for path in files)

    @property
    def is_unfinished(self) -> bool:
        return os.path.exists(self._pending)

    def newest_first(self, problems: Problems) -> Iterator[Record]:
        if not self.is_readable:
            raise Denied(
                f"cannot read {self._log.path}: it is for root and operators",
                hint="run it with sudo, or as a member of the group `agentctl`",
            )
        return self._log.newest_first(problems)

    def whole(self) -> Iterator[Record]:
        """Newest first, for a writer, which must not act on a part of it."""
        problems = Problems("self", is_writer=True)
        yield from self.newest_first(problems)
        for error in problems.errors:
            raise AgentctlError(error.message, hint=str(error.hint), code=error.code)

    def seen(self, present: dict[str, str]) -> Seen:
        """A file that is older than the history is taken as it is now."""
        try:
            seen = read_json(self._seen, Seen)
        except Damaged:
            seen = None
        seen = seen or Seen(texts=dict(present))
        for record in reversed([*takewhile(lambda it: it.change > seen.last, self.whole())]):
            take_in(seen, record)
        return seen

    def keep(self, seen: Seen) -> None:
        self._put(self._seen, seen)

    def begin(self, record: Record) -> None:
        self._put(self._pending, record)

    def pending(self) -> Record | None:
        """A change that was begun and not ended. It was made if the log has it."""
        return read_json(self._pending, Record)

    def has(self, record: Record) -> bool:
        return next(self.whole(), None) == record

    def append(self, record: Record) -> None:
        if not self._log.path.exists():
            self._put(self._log.path, None)
        self._log.append(record)
        self._share(self._log.path)

    def end(self) -> None:
        with storing(self._pending):
            self._pending.unlink(missing_ok=True)
            sync_folder(self._folder)

    def _put(self, path: Path, value: Struct | None) -> None:
        with storing(path):
            if not self._folder.is_dir():
                self._folder.mkdir()
                self._folder.chmod(0o755)
        replace_file(path, msgspec.json.encode(value) + b"\n" if value else b"")
        self._share(path)

    def _share(self, path: Path) -> None:
        # The group may not exist yet.
        with suppress(LookupError, OSError):
            if self._readers:
                shutil.chown(path, group=self._readers)
                path.chmod(0o640)


class Damaged(AgentctlError):
    code = "bad_ledger"


def take_in(seen: Seen, record: Record) -> None:
    seen.last = record.change
    for edit in record.edits:
        if edit.after is None:
            seen.texts.pop(edit.file, None)
        else:
            seen.texts[edit.file] = edit.after


def hand_edits(seen: Seen, present: dict[str, str]) -> list[Edit]:
    return [
        Edit(file=file, before=seen.texts.get(file), after=present.get(file))
        for file in sorted(seen.texts.keys() | present.keys())
        if seen.texts.get(file) != present.get(file)
    ]


def read_json(path: Path, kind: type[T]) -> T | None:
    """None if there is no such file."""
    try:
        content = read_bytes(path, _MAX_BYTES)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise Unreadable.because(path, error) from error
    if (found := schema_in(content)) > SCHEMA:
        raise NewerSchema(path, found, SCHEMA)
    try:
        return msgspec.json.decode(content, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise Damaged(
            f"cannot use {path}: {error}", hint="restore it from a backup, or move it away"
        ) from error
