"""The control host's library: a record for each entry, and a file for each version's content.

Every user can read it, as they can the ledger. It is changed under the ledger's lock.
"""

import os
from collections.abc import Iterable, Mapping
from hashlib import sha256
from pathlib import Path
from typing import TypeVar

import msgspec

from agentctl.core.errors import AgentctlError, BadInput, Unreadable, did_you_mean
from agentctl.core.files import MIB, read_bytes
from agentctl.core.scratch import clear_scratch
from agentctl.core.versions import NewerSchema, schema_in
from agentctl.core.writes import replace_file, storing, sync_folder
from agentctl.store.ledger.roster import check_trusted
from agentctl.store.library.content import BadContent, check_copy, check_name, is_name, short
from agentctl.store.library.copies import Copy, File
from agentctl.store.library.entries import SCHEMA, Entry
from agentctl.store.places import config_dir

_MAX_FILE_BYTES = 16 * MIB


class _Content(msgspec.Struct, frozen=True):
    schema: int
    files: tuple[File, ...]


class _Withdrawn(msgspec.Struct, frozen=True):
    schema: int
    # Digests, since most of these ids are nowhere else for every user to read.
    sessions: tuple[str, ...]


_Stored = TypeVar("_Stored", Entry, _Content, _Withdrawn)


class Records:
    """Hold `Ledger().locked()` from the first read to the last write of a change."""

    def __init__(self, config: Path | None = None) -> None:
        self.folder = (config or config_dir()) / "library"
        self._withdrawn_path = self.folder / "withdrawn/sessions.json"

    def names(self) -> list[str]:
        """Removed and broken entries too."""
        try:
            files = os.listdir(self.folder)
        except FileNotFoundError:
            return []
        except OSError as error:
            raise Unreadable.because(self.folder, error) from error
        return sorted(filter(is_name, (file[:-5] for file in files if file.endswith(".json"))))

    def path(self, name: str) -> Path:
        return self.folder / f"{check_name(name)}.json"

    def content_path(self, name: str, version: str) -> Path:
        return self.folder / "content" / check_name(name) / f"{version}.json"

    def find(self, name: str) -> Entry | None:
        """Raises if it is broken, or from a newer release."""
        path = self.path(name)
        if not os.path.lexists(path):
            return None
        hint = "restore it from a backup; or delete it, and run `sudo agentctl library add` again"
        entry = _read(path, Entry, hint)
        if entry.name != name:
            raise Unreadable(f"cannot read {path}: it is about {entry.name[:80]!r}", hint=hint)
        return entry

    def entry(self, name: str) -> Entry:
        if is_name(name) and (entry := self.find(name)):
            return entry
        raise BadInput(
            f"cannot find {name[:80]!r} in the library{did_you_mean(name, self.names())}",
            hint="run `agentctl library list` on the control host to see the names",
            code="unknown_entry",
        )

    def copy(self, entry: Entry, version: str, *, even_withdrawn: bool = False) -> Copy:
        """Raises if its content is gone, or does not match its hash."""
        held = entry.find(version)
        if held.withdrawn and not even_withdrawn:
            raise withdrawn_version(entry.name, held.version)
        path = self.content_path(entry.name, held.version)
        hint = f"on the control host, `sudo agentctl library update {entry.name}` stores it again"
        copy = Copy(
            name=entry.name,
            kind=held.kind,
            version=held.version,
            files=_read(path, _Content, hint).files,
            project=held.project,
            promoted=held.promoted,
        )
        try:
            check_copy(copy)
        except BadContent as error:
            raise Unreadable(f"cannot use {path}: {error}", hint=hint, code=error.code) from error
        return copy

    def put(self, entry: Entry, copies: Iterable[Copy] = ()) -> None:
        """Content first, so that no record names what a crash has lost."""
        for copy in copies:
            self._write(self.content_path(copy.name, copy.version), _Content(SCHEMA, copy.files))
        self._write(self.path(entry.name), entry)

    def put_back(self, name: str, entry: Entry | None) -> None:
        """Undoes a `put`. None is for an entry that was new."""
        if entry:
            self.put(entry)
        else:
            with storing(self.path(name)):
                self.path(name).unlink(missing_ok=True)

    def erase(self, entry: Entry, version: str) -> bool:
        """Deletes the content of a version that is stored as withdrawn. False if it had none."""
        assert entry.find(version).withdrawn
        path = self.content_path(entry.name, entry.find(version).version)
        if not os.path.lexists(path):
            return False
        with storing(path):
            clear_scratch(path.parent, is_only_writer=True)
            path.unlink()
            sync_folder(path.parent)
        return True

    def withdrawn_among(self, sessions: Iterable[str]) -> list[str]:
        withdrawn = self._withdrawn()
        return [it for it in sessions if _digest(it) in withdrawn]

    def put_withdrawn(self, session: str) -> None:
        sessions = sorted({*self._withdrawn(), _digest(session)})
        self._write(self._withdrawn_path, _Withdrawn(SCHEMA, tuple(sessions)))

    def _withdrawn(self) -> set[str]:
        if not os.path.lexists(self._withdrawn_path):
            return set()
        hint = "restore it from a backup; or delete it, and repeat any unfinished withdrawal"
        return set(_read(self._withdrawn_path, _Withdrawn, hint).sessions)

    def _write(self, path: Path, value: msgspec.Struct) -> None:
        with storing(path):
            for folder in reversed(path.parents):
                if folder.is_relative_to(self.folder) and not folder.is_dir():
                    folder.mkdir()
                    folder.chmod(0o755)
                    sync_folder(folder.parent)
        clear_scratch(path.parent, is_only_writer=True)
        replace_file(path, msgspec.json.format(msgspec.json.encode(value)) + b"\n", mode=0o644)


class Library:
    """The library as it is now, read once for any number of agents and threads."""

    def __init__(self, config: Path | None = None) -> None:
        self.records = Records(config)
        # Removed ones too, and those of which only the content is broken.
        self.entries: dict[str, Entry] = {}
        # What their agents should have is not known, so their copies must be left as they are.
        self.broken: dict[str, AgentctlError] = {}
        self._copies: dict[str, dict[str, Copy]] = {}
        for name in self.records.names():
            try:
                self.assume(self.records.entry(name))
            except AgentctlError as error:
                self.broken[name] = error

    def assume(self, entry: Entry, copies: Iterable[Copy] = ()) -> None:
        """Answer as if this were stored, as a dry run needs."""
        self.entries[entry.name] = entry
        known = {copy.version: copy for copy in copies}
        self._copies[entry.name] = {
            version: known.get(version) or self.records.copy(entry, version)
            for version in entry.live
        }
        self.broken.pop(entry.name, None)

    def copies_for(self, agent: str, labels: Mapping[str, str]) -> list[Copy]:
        """Agents share the objects. Broken entries are left out."""
        return [
            copies[version]
            for name, copies in self._copies.items()
            if (version := self.entries[name].version_for(agent, labels))
        ]


def withdrawn_version(name: str, version: str) -> BadInput:
    return BadInput(
        f"version {short(version)} of {name!r} was withdrawn, and is never given out again",
        hint="change its content, or use another version",
        code="withdrawn",
    )


def _digest(session: str) -> str:
    return sha256(session.encode(errors="replace")).hexdigest()


def _read(path: Path, kind: type[_Stored], hint: str) -> _Stored:
    check_trusted(path)
    try:
        data = read_bytes(path, _MAX_FILE_BYTES).removeprefix(b"\xef\xbb\xbf")
        if (schema := schema_in(data)) > SCHEMA:
            raise NewerSchema(path, schema, SCHEMA)
        return msgspec.json.decode(data, type=kind)
    except OSError as error:
        raise Unreadable(f"cannot read {path}: {error.strerror}", hint=hint) from error
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise Unreadable(f"cannot read {path}: {error}", hint=hint) from error
