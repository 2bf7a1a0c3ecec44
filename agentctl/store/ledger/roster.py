"""The ledger as routing and access see it.

Every verb and every proxied request reads this, so it parses a file again only when that has
changed, and imports the entries' forms only when there is a file. `files.py` changes the ledger,
and reads it with the same `read_entry`.
"""

from __future__ import annotations

import os
import pwd
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct, field

from agentctl.core.errors import AgentctlError, BadInput, Unreadable, did_you_mean
from agentctl.core.files import MIB, AnyPath, read_bytes
from agentctl.store.ledger import NAME_IN_WORDS, NAME_PATTERN
from agentctl.store.places import config_dir, user_config_dir

if TYPE_CHECKING:
    from agentctl.store.ledger.checking import Record
    from agentctl.store.ledger.entries import AgentEntry, Host, ThisHostEntry

RESERVED_NAMES = ("self", "all")

# In text that may not be YAML: what comes before a key on its line, the key, and its first word.
_PAIR = r"""(?m)(^|[^\w\n-])["']?([\w-]++)["']?[ \t]*+[:=](?=\W*+(\w[\w.@$-]*+))"""

UNKNOWN_LABEL = "unknown_label"


class Member(Struct, frozen=True):
    """The part of an agent's entry that says where it is. It goes to the agent's worker."""

    name: str
    runtime: str | None = None
    user: str | None = None
    host: str | None = None
    admin: bool = False
    labels: dict[str, str] = field(default_factory=dict)
    workspace: str | None = None
    runtime_home: str | None = None

    @classmethod
    def of(cls, name: str, entry: AgentEntry) -> Member:
        return cls(name, *_of_an_entry(entry))

    @property
    def login(self) -> str:
        return self.user or self.name


_of_an_entry = attrgetter(*Member.__struct_fields__[1:])
_parsed: dict[str, tuple[tuple[int, int, int], object]] = {}


class Roster:
    """The ledger as it is now."""

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder or config_dir()
        self.entries: dict[str, AgentEntry] = {}
        self.members: dict[str, Member] = {}
        # One bad file stops only its own agent, which then has no rights either.
        self.broken: dict[str, AgentctlError] = {}
        if check_trusted(self.folder / "host.yaml"):
            _ = self.here
        if names := names_in(self.folder / "agents"):
            self._read_agents(names)

    @cached_property
    def here(self) -> ThisHostEntry:
        from agentctl.store.ledger.entries import ThisHostEntry

        return _load(f"{self.folder}/host.yaml", ThisHostEntry) or ThisHostEntry()

    def member(self, name: str) -> Member:
        if name in self.broken:
            raise self.broken[name]
        if name not in self.members:
            raise unknown_agent(name, self.members)
        return self.members[name]

    def host(self, name: str) -> Host:
        from agentctl.store.ledger.entries import Host, HostEntry

        path = self.folder / "hosts" / f"{name}.yaml"
        is_listed = name in names_in(path.parent) and valid_name(name)
        if not is_listed or not (entry := _load(str(path), HostEntry)):
            raise AgentctlError(
                f"cannot find host {name!r} in {path.parent}",
                hint=f"add it with `sudo agentctl hosts enrol {name}`",
                code="unknown_host",
            )
        return Host(name=name, **entry.given())

    def is_local(self, member: Member) -> bool:
        return member.host in (None, self.here.name)

    def members_of(self, uid: int) -> list[Member]:
        """The entries of a user of this host. A like-named user elsewhere is someone else."""
        return self._of_user(uid, self.members.values())

    def broken_of(self, uid: int) -> list[str]:
        """The broken entries that seem to be that user's."""
        return [each.name for each in self._of_user(uid, self.guesses())]

    def guesses(self) -> list[Member]:
        """Whom each broken entry seems to be about. Grant nothing by this."""
        return [each for name in self.broken for each in _guess(self.folder / "agents", name)]

    def broken_like(self, labels: Mapping[str, str]) -> list[str]:
        """The broken entries, but for those whose text gives one of these labels another value."""

        def differs(text: str) -> bool:
            keys = {key for _, key, _ in re.findall(_PAIR, text)}
            return any(key in keys and value not in text for key, value in labels.items())

        return [it for it in self.broken if not differs(_text_of(self.folder / "agents", it))]

    def own_name(self) -> str:
        """What `self` means. For a user who is in the ledger, `self.yaml` is not read."""
        if not ((uid := os.geteuid()) and (self.members or self.broken)):
            return "self"
        return next(iter([it.name for it in self.members_of(uid)] or self.broken_of(uid)), "self")

    def _read_agents(self, names: Iterable[str]) -> None:
        from agentctl.store.ledger.entries import AgentEntry

        folder = str(self.folder / "agents")
        for name in names:
            try:
                if entry := _load(f"{folder}/{valid_name(name)}.yaml", AgentEntry):
                    self.entries[name], self.members[name] = entry, Member.of(name, entry)
            except AgentctlError as error:
                self.broken[name] = error

    def _of_user(self, uid: int, members: Iterable[Member]) -> list[Member]:
        try:
            login = pwd.getpwuid(uid).pw_name
        except KeyError:
            return []
        return [each for each in members if each.login == login and self.is_local(each)]


def own_member(roster: Roster | None, home: Path) -> Member | None:
    """The caller's entry in the ledger, else its own settings, if it has any."""
    if roster and (name := roster.own_name()) != "self":
        return roster.member(name)
    if not check_trusted(path := user_config_dir(home) / "self.yaml"):
        return None
    from agentctl.store.ledger.entries import OwnEntry

    return Member.of("self", _parse(path, OwnEntry))


class LiveEntry:
    """One agent's entry, for a process that may outlast a change to it."""

    def __init__(self, home: Path, agent: str = "self") -> None:
        name = Roster().own_name() if agent == "self" else agent
        self._is_own = name == "self"
        folder = user_config_dir(home) if self._is_own else config_dir() / "agents"
        self._path = f"{folder}/{name}.yaml"

    def now(self) -> AgentEntry | None:
        """Raises if it is broken."""
        if not check_trusted(self._path):
            return None
        from agentctl.store.ledger.entries import AgentEntry, OwnEntry

        return _load(self._path, OwnEntry if self._is_own else AgentEntry)


def check_enrolled_as(host: str | None, here: str | None) -> None:
    """For what a control host hands over, which is never passed on."""
    if host != here or not here:
        raise AgentctlError(
            f"agentctl is not enrolled under the name {host!r}",
            hint=f"check its address, then run `sudo agentctl hosts enrol {host}`",
            code="not_enrolled",
        )


def check_narrowing(agent: str | None, labels: Mapping[str, str]) -> None:
    if labels and agent not in (None, "all"):
        raise BadInput(f"-l narrows `all`, not {agent!r}", hint="ask for `all`, or leave out -l")


def has_labels(agent: AgentEntry | Member, labels: Mapping[str, str]) -> bool:
    return labels.items() <= agent.labels.items()


def why_none_match(
    labels: Mapping[str, str], known: Sequence[Mapping[str, str]], whom: str = "agent"
) -> str | None:
    """What to say of a selector that none of these sets of labels meets."""
    if not labels or any(labels.items() <= each.items() for each in known):
        return None
    in_use = {f"{key}={value}" for each in known for key, value in each.items()}
    asked = [f"{key}={value}"[:200] for key, value in labels.items()]
    for label in asked:
        if label not in in_use:
            return f"no {whom} has the label {label!r}{did_you_mean(label, in_use)}"
    return f"no {whom} has all of the labels {', '.join(map(repr, asked))}"


def read_entry(path: AnyPath, kind: type[Record]) -> Record | None:
    """None if there is no such file."""
    return _parse(path, kind) if check_trusted(path) else None


def unknown_agent(name: str, known: Iterable[str]) -> BadInput:
    return BadInput(
        f"cannot find agent {name!r} in the ledger{did_you_mean(name, known)}",
        hint="run `agentctl agents list` to see the names, or use `self`",
        code="unknown_agent",
    )


def valid_name(name: str) -> str:
    if name.lower() in RESERVED_NAMES:
        cause = "it is reserved"
    elif not re.fullmatch(NAME_PATTERN, name):
        cause = f"{name[:80]!r} is not {NAME_IN_WORDS}"
    else:
        return name
    raise BadInput(f"cannot use {name!r} as a name here: {cause}", hint="use a name such as `ada`")


def names_in(folder: Path) -> list[str]:
    try:
        files = os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise Unreadable.because(folder, error) from error
    stems = (file[:-5] for file in files if file.endswith(".yaml") and not file.startswith("."))
    return sorted(stem for stem in stems if stem not in RESERVED_NAMES)


def check_trusted(path: AnyPath) -> os.stat_result | None:
    """None if there is no such file."""
    try:
        status = os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise Unreadable.because(path, error) from error
    if status.st_uid not in (0, os.geteuid()) or status.st_mode & 0o002:
        raise AgentctlError(
            f"cannot trust {path}: another user may write to it",
            hint=f"run `sudo chown root: {path}` and `sudo chmod 644 {path}`",
            code="untrusted_ledger",
        )
    return status


def _load(path: str, kind: type[Record]) -> Record | None:
    if not (status := check_trusted(path)):
        return None
    version = (status.st_ino, status.st_ctime_ns, status.st_size)
    known_version, record = _parsed.get(path, (None, None))
    if known_version != version or not isinstance(record, kind):
        record = _parse(path, kind)
        _parsed[path] = (version, record)
    return record


def _parse(path: AnyPath, kind: type[Record]) -> Record:
    from agentctl.store.ledger.yaml_file import read_record

    return read_record(path, kind)


def _text_of(folder: Path, name: str) -> str:
    with suppress(OSError, AgentctlError):
        # Without its NULs, a name in UTF-16 can be made out too.
        data = read_bytes(folder / f"{name}.yaml", MIB).replace(b"\0", b"")
        return data.decode("utf-8-sig", errors="ignore")
    return ""


def _guess(folder: Path, name: str) -> list[Member]:
    """One for each user that the file names, under a misspelt key too."""
    pairs = re.findall(_PAIR, _text_of(folder, name))
    top = {key.lower(): word for before, key, word in pairs if not before}
    like_user = {key for key in {key for _, key, _ in pairs} if did_you_mean(key, ["user"])}
    logins = {top.get("user", name), *(word for _, key, word in pairs if key in like_user)}
    return [Member(name=name, user=login, host=top.get("host")) for login in sorted(logins)]
