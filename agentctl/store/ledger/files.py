"""The operator's record of each agent and host, read whole and changed under a lock."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from agentctl.core.errors import AgentctlError, Denied
from agentctl.core.files import read_bytes, read_text
from agentctl.core.locks import Locked, hold
from agentctl.core.problems import Problem
from agentctl.core.scratch import clear_scratch
from agentctl.core.writes import replace_file, storing, sync_folder, unchanged_from_now
from agentctl.core.yaml_edit import dumped
from agentctl.store.ledger import NAME_PATTERN, PENDING
from agentctl.store.ledger.checking import Record, Versioned, checked
from agentctl.store.ledger.entries import AgentEntry, HostEntry, OwnEntry, ThisHostEntry
from agentctl.store.ledger.roster import (
    names_in,
    read_entry,
    unknown_agent,
    valid_name,
)
from agentctl.store.ledger.yaml_file import MAX_BYTES, parse_mapping, rewritten
from agentctl.store.places import config_dir, user_config_dir

if TYPE_CHECKING:
    from agentctl.store.ledger.history import Edit, History

SELF, THIS_HOST = "self", "host"
_SECONDS_TO_WAIT = 60


class Ledger:
    """The agent `self` is the caller's own `self.yaml`, which needs no root.

    Hold `locked()` from the first read to the last write of a change.
    """

    def __init__(self, folder: Path | None = None, home: Path | None = None) -> None:
        self._home = home
        self.folder = folder or config_dir()
        # Under the lock, which an editor does not take: whether each file is still as it was read.
        self._checks: dict[Path, Callable[[], None]] | None = None

    def agent_names(self) -> list[str]:
        return names_in(self.folder / "agents")

    def host_names(self) -> list[str]:
        return names_in(self.folder / "hosts")

    def agent_path(self, name: str) -> Path:
        if name == "self":
            return user_config_dir(self._home or Path.home()) / "self.yaml"
        return self.folder / "agents" / f"{valid_name(name)}.yaml"

    def host_path(self, name: str) -> Path:
        return self.folder / "hosts" / f"{valid_name(name)}.yaml"

    def find_agent(self, name: str) -> AgentEntry | None:
        return read_entry(
            self._watched(self.agent_path(name)), OwnEntry if name == "self" else AgentEntry
        )

    def agent(self, name: str) -> AgentEntry:
        if entry := self.find_agent(name):
            return entry
        if name == "self":
            return AgentEntry()
        raise unknown_agent(name, self.agent_names())

    def find_host(self, name: str) -> HostEntry | None:
        return read_entry(self._watched(self.host_path(name)), HostEntry)

    def this_host(self) -> ThisHostEntry:
        found = read_entry(self._watched(self.folder / "host.yaml"), ThisHostEntry)
        return found or ThisHostEntry()

    def path(self, file: str) -> Path:
        """`file` is `agents/NAME`, `hosts/NAME`, `host` or `self`."""
        return self.agent_path(SELF) if file == SELF else self.folder / f"{file}.yaml"

    def text(self, file: str) -> str | None:
        """None if there is no such file."""
        return _text_in(self._watched(self.path(file)))

    def texts(self, is_own: bool = False) -> dict[str, str]:
        """Of every file of the ledger, or of the caller's own."""
        files = [SELF] if is_own else [THIS_HOST]
        for folder in () if is_own else ("agents", "hosts"):
            names = names_in(self.folder / folder)
            files += [f"{folder}/{name}" for name in names if re.fullmatch(NAME_PATTERN, name)]
        return {file: text for file in files if (text := _text_in(self.path(file))) is not None}

    def rendered(self, file: str, entry: Versioned) -> str:
        """The present text with only its changed values rewritten, where its layout allows that."""
        if file == SELF:
            entry = OwnEntry().updated(**entry.given())
        with suppress(OSError, AgentctlError, ValueError):
            return rewritten(read_text(self.path(file), MAX_BYTES), entry)
        return dumped(entry.given())

    def write(self, texts: Mapping[str, str | None]) -> None:
        """None removes a file. This is for `admin.editor`, which records what it changes."""
        paths = {self.path(file): text for file, text in texts.items()}
        folders = {path.parent for path in paths}
        for folder in folders:
            clear_scratch(folder, is_only_writer=self._checks is not None)
        for path, text in paths.items():
            check = (self._checks or {}).pop(path, None) or unchanged_from_now(path)
            with storing(path):
                if text is None:
                    check()
                    path.unlink(missing_ok=True)
                else:
                    _make_readable_folder(path.parent)
                    replace_file(path, text.encode(), 0o644, check, is_one_of_many=True)
        for folder in filter(Path.is_dir, folders):
            with storing(folder):
                sync_folder(folder)

    def unrecorded(self, is_own: bool = False) -> list["Edit"]:
        """What was edited by hand since the last change."""
        from agentctl.store.ledger.history import hand_edits

        history, present = self.history(is_own), self.texts(is_own)
        # A change that is half made is nobody's edit.
        return [] if history.is_unfinished else hand_edits(history.seen(present), present)

    def unfinished(self) -> list[Problem]:
        """A warning for a reader, which cannot undo a half-made change as a writer does."""
        if not os.path.exists(self.folder / PENDING):
            return []
        message = "a change of the ledger is under way, or was cut short and is half made"
        hint = "the next change or `sudo agentctl apply` undoes one that was cut short"
        return [Problem("self", "unfinished_change", message, hint)]

    def history(self, is_own: bool = False) -> "History":
        from agentctl.store.ledger.history import History

        if is_own:
            return History(self.agent_path(SELF).parent)
        with suppress(AgentctlError):
            here = read_entry(self.path(THIS_HOST), ThisHostEntry) or ThisHostEntry()
            return History(self.folder, here.operator_group)
        return History(self.folder)

    @contextmanager
    def locked(self, agent: str | None = None) -> Iterator[None]:
        """The ledger's lock, or for the agent `self` the caller's own. It can be taken again."""
        folder = self.agent_path("self").parent if agent == "self" else self.folder
        with storing(folder):
            try:
                _make_readable_folder(folder)
                lock = hold(folder / ".lock", _SECONDS_TO_WAIT)
            except PermissionError:
                raise Denied(
                    f"cannot change {folder}: it is another user's",
                    hint="run it with sudo; for your own settings, use the agent `self`",
                ) from None
            except Locked:
                raise AgentctlError(
                    f"another agentctl has held {folder}/.lock for {_SECONDS_TO_WAIT} seconds",
                    hint="wait for it to end, then try again",
                    code="locked",
                ) from None
        outer = self._checks
        with lock:
            self._checks = {} if outer is None else outer
            try:
                yield
            finally:
                self._checks = outer

    def _watched(self, path: Path) -> Path:
        if self._checks is not None and path not in self._checks:
            self._checks[path] = unchanged_from_now(path)
        return path


def file_of(kind: Literal["agent", "host"], name: str) -> str:
    return SELF if (kind, name) == ("agent", SELF) else f"{kind}s/{valid_name(name)}"


def agent_in(file: str) -> str | None:
    folder, _, name = file.partition("/")
    return SELF if file == SELF else name if folder == "agents" else None


def parsed(kind: type[Record], text: str, source: object) -> Record:
    return checked(kind, parse_mapping(text.removeprefix("\ufeff"), source), source)


def _text_in(path: Path) -> str | None:
    """A file that cannot be read counts as empty, so that it can still be replaced."""
    try:
        return read_bytes(path, MAX_BYTES).decode(errors="backslashreplace")
    except (OSError, AgentctlError):
        return "" if os.path.lexists(path) else None


def _make_readable_folder(folder: Path) -> None:
    """Whatever the umask: every agent reads the ledger to find its own entry."""
    if not os.path.isdir(folder):
        folder.mkdir(parents=True, exist_ok=True)
        folder.chmod(0o755)
