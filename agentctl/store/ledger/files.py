"""The operator's record of each agent and host, read whole and changed under a lock."""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from pydantic import TypeAdapter, ValidationError

from agentctl.core.errors import AgentctlError, BadInput, Denied, did_you_mean
from agentctl.core.files import read_text
from agentctl.core.locks import Locked, hold
from agentctl.core.writes import replace_file, storing
from agentctl.store.ledger.entries import AgentEntry, HostEntry, ThisHostEntry
from agentctl.store.ledger.fields import Name, Versioned, checked
from agentctl.store.ledger.roster import RESERVED_NAMES, check_trusted, names_in
from agentctl.store.ledger.yaml_edit import dumped, edited
from agentctl.store.ledger.yaml_file import MAX_BYTES, BadFile, parse_mapping, read_mapping
from agentctl.store.places import config_dir, user_config_dir

Entry = TypeVar("Entry", bound=Versioned)

_SECONDS_TO_WAIT = 60


class Ledger:
    """The agent `self` is the caller's own `self.yaml`, which needs no root.

    Hold `locked()` from the first read to the last write of a change.
    """

    def __init__(
        self, runtimes: Collection[str], folder: Path | None = None, home: Path | None = None
    ) -> None:
        self._home = home
        self.runtimes = runtimes
        self.folder = folder or config_dir()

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
        return self._read(self.agent_path(name), AgentEntry)

    def agent(self, name: str) -> AgentEntry:
        if entry := self.find_agent(name):
            return entry
        if name == "self":
            return AgentEntry.model_validate({})
        raise self.unknown_agent(name)

    def unknown_agent(self, name: str) -> BadInput:
        return BadInput(
            f"cannot find agent {name!r} in the ledger{did_you_mean(name, self.agent_names())}",
            hint="run `agentctl agents list` to see the names, or use `self`",
            code="unknown_agent",
        )

    def find_host(self, name: str) -> HostEntry | None:
        return self._read(self.host_path(name), HostEntry)

    def this_host(self) -> ThisHostEntry:
        found = self._read(self.folder / "host.yaml", ThisHostEntry)
        return found or ThisHostEntry.model_validate({})

    def put_agent(self, name: str, entry: AgentEntry | None) -> None:
        """None removes it."""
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
        with lock:
            yield

    def _read(self, path: Path, kind: type[Entry]) -> Entry | None:
        if not check_trusted(path):
            return None
        return checked(kind, read_mapping(path), path, self.runtimes)

    def _write(self, path: Path, entry: Versioned | None) -> None:
        with storing(path):
            if entry is None:
                path.unlink(missing_ok=True)
                return
            _make_readable_folder(path.parent)
            replace_file(path, self._text_for(path, entry).encode(), mode=0o644)

    def _text_for(self, path: Path, entry: Versioned) -> str:
        """The present text with only its changed keys rewritten, if that comes out right."""

        def meaning(text: str) -> dict[str, object]:
            return checked(type(entry), parse_mapping(text, path), path, self.runtimes).given()

        with suppress(FileNotFoundError, BadFile):
            text = read_text(path, MAX_BYTES)
            text = edited(text, meaning(text), entry.given())
            if meaning(text) == entry.given():
                return text
        return dumped(entry.given())


def valid_name(name: str) -> str:
    try:
        if name.lower() not in RESERVED_NAMES:
            return TypeAdapter(Name).validate_python(name)
        cause = "it is reserved"
    except ValidationError as error:
        cause = error.errors()[0]["msg"].removeprefix("Value error, ")
    raise BadInput(f"cannot use {name!r} as a name here: {cause}", hint="use a name such as `ada`")


def _make_readable_folder(folder: Path) -> None:
    """Whatever the umask: every agent reads the ledger to find its own entry."""
    if not os.path.isdir(folder):
        folder.mkdir(parents=True, exist_ok=True)
        folder.chmod(0o755)
