"""The operator's record of each agent and host, read whole and changed under a lock."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from agentctl.core.errors import AgentctlError, Denied
from agentctl.core.files import read_text
from agentctl.core.locks import Locked, hold
from agentctl.core.scratch import clear_scratch
from agentctl.core.writes import replace_file, storing, unchanged_from_now
from agentctl.core.yaml_edit import dumped
from agentctl.store.ledger.checking import BadFile, Versioned
from agentctl.store.ledger.entries import AgentEntry, HostEntry, OwnEntry, ThisHostEntry
from agentctl.store.ledger.roster import (
    names_in,
    read_entry,
    unknown_agent,
    valid_name,
)
from agentctl.store.ledger.yaml_file import MAX_BYTES, rewritten
from agentctl.store.places import config_dir, user_config_dir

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

    def put_agent(self, name: str, entry: AgentEntry | None) -> None:
        """None removes it."""
        if entry and name == "self":
            entry = OwnEntry().updated(**entry.given())
        self._write(self.agent_path(name), entry)

    def put_host(self, name: str, entry: HostEntry | None) -> None:
        self._write(self.host_path(name), entry)

    def put_this_host(self, entry: ThisHostEntry) -> None:
        self._write(self.folder / "host.yaml", entry)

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

    def _write(self, path: Path, entry: Versioned | None) -> None:
        check = (self._checks or {}).pop(path, None) or unchanged_from_now(path)
        clear_scratch(path.parent, is_only_writer=self._checks is not None)
        with storing(path):
            if entry is None:
                check()
                path.unlink(missing_ok=True)
                return
            _make_readable_folder(path.parent)
            replace_file(path, _text_for(path, entry).encode(), mode=0o644, check=check)


def _text_for(path: Path, entry: Versioned) -> str:
    """The present text with only its changed values rewritten, where its layout allows that."""
    with suppress(FileNotFoundError, BadFile, ValueError):
        return rewritten(read_text(path, MAX_BYTES), entry)
    return dumped(entry.given())


def _make_readable_folder(folder: Path) -> None:
    """Whatever the umask: every agent reads the ledger to find its own entry."""
    if not os.path.isdir(folder):
        folder.mkdir(parents=True, exist_ok=True)
        folder.chmod(0o755)
