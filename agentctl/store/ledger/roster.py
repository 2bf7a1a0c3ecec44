"""What routing a query needs from the ledger.

Every verb and every proxied request reads this, so it goes without pydantic, and parses a file
again only when it has changed. `ledger.py` checks whole entries, and writes them.
"""

import os
import pwd
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, TypeVar

import msgspec
from msgspec import Struct, field

from agentctl.core.errors import AgentctlError, BadInput, Unreadable, did_you_mean
from agentctl.store.places import config_dir, user_config_dir

SCHEMA = 1
RESERVED_NAMES = ("self", "all")

# The spellings that pydantic takes, besides those that msgspec knows.
_TRUTH = dict.fromkeys(("yes", "y", "on", "t"), True) | dict.fromkeys(
    ("no", "n", "off", "f"), False
)


class Named(Struct, frozen=True, kw_only=True):
    schema: int = SCHEMA
    # From the file's name.
    name: str = ""


class Member(Named, frozen=True, kw_only=True):
    """An agent: `agents/<name>.yaml`, or a user's own `self.yaml`."""

    runtime: str | None = None
    user: str | None = None
    host: str | None = None
    admin: bool = False
    labels: dict[str, str] = field(default_factory=dict)
    workspace: str | None = None
    runtime_home: str | None = None

    @property
    def login(self) -> str:
        return self.user or self.name


class Host(Named, frozen=True, kw_only=True):
    """Another machine of the fleet: `hosts/<name>.yaml`."""

    address: str | None = None
    port: int | None = None
    transport: Literal["paramiko", "openssh"] = "paramiko"
    # The operator's login there, for `apply` and enrolment. Reads never use it.
    ssh_user: str | None = None
    relay_user: str = "agentctl-relay"
    command: str = "agentctl"


class ThisHost(Struct, frozen=True, kw_only=True):
    """`host.yaml`, which enrolment writes. A lone machine needs none."""

    schema: int = SCHEMA
    name: str | None = None
    # The hosts whose relayed queries are answered.
    peers: tuple[str, ...] = ()
    relay_user: str = "agentctl-relay"
    operator_group: str = "agentctl"


Record = TypeVar("Record", Member, Host, ThisHost)

_parsed: dict[Path, tuple[tuple[int, int, int], object]] = {}


class Roster:
    """The ledger as it is now."""

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder or config_dir()
        self.here = _load(self.folder / "host.yaml", ThisHost) or ThisHost()
        self.members: dict[str, Member] = {}
        # One bad file stops only its own agent, which then has no rights either.
        self.broken: dict[str, AgentctlError] = {}
        for name in names_in(self.folder / "agents"):
            try:
                if member := _load(self.folder / "agents" / f"{name}.yaml", Member):
                    self.members[name] = member
            except AgentctlError as error:
                self.broken[name] = error

    def member(self, name: str) -> Member:
        if name in self.broken:
            raise self.broken[name]
        if name not in self.members:
            raise BadInput(
                f"cannot find agent {name!r} in the ledger{did_you_mean(name, self.members)}",
                hint="run `agentctl agents list` to see the names, or use `self`",
                code="unknown_agent",
            )
        return self.members[name]

    def host(self, name: str) -> Host:
        path = self.folder / "hosts" / f"{name}.yaml"
        if name not in names_in(path.parent) or not (host := _load(path, Host)):
            raise AgentctlError(
                f"cannot find host {name!r} in {path.parent}",
                hint=f"add it with `sudo agentctl hosts enrol {name}`",
                code="unknown_host",
            )
        return host

    def is_local(self, member: Member) -> bool:
        return member.host in (None, self.here.name)

    def matching(self, labels: Mapping[str, str]) -> list[Member]:
        return [each for each in self.members.values() if labels.items() <= each.labels.items()]

    def members_of(self, uid: int) -> list[Member]:
        """The entries of a user of this host. A like-named user elsewhere is someone else."""
        try:
            login = pwd.getpwuid(uid).pw_name
        except KeyError:
            return []
        return [m for m in self.members.values() if m.login == login and self.is_local(m)]


def own_entry(home: Path) -> Member | None:
    """The settings of a user who is not in the ledger."""
    return _load(user_config_dir(home) / "self.yaml", Member)


def names_in(folder: Path) -> list[str]:
    try:
        files = os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise Unreadable.because(folder, error) from error
    stems = (file[:-5] for file in files if file.endswith(".yaml") and not file.startswith("."))
    return sorted(stem for stem in stems if stem not in RESERVED_NAMES)


def check_trusted(path: Path) -> os.stat_result | None:
    """None if there is no such file."""
    try:
        status = path.stat()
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


def _load(path: Path, kind: type[Record]) -> Record | None:
    if not (status := check_trusted(path)):
        return None
    version = (status.st_ino, status.st_ctime_ns, status.st_size)
    known_version, record = _parsed.get(path, (None, None))
    if known_version != version or not isinstance(record, kind):
        record = _parse(path, kind)
        _parsed[path] = (version, record)
    return record


def _parse(path: Path, kind: type[Record]) -> Record:
    from agentctl.store.ledger.yaml_file import BadFile, canonical, read_mapping

    typed = read_mapping(path)
    fields = {canonical(key): value for key, value in typed.items() if value not in (None, "")}
    if len({canonical(key) for key in typed}) < len(typed):
        raise BadFile(path, None, "a key is given twice, in two spellings")
    if kind is not ThisHost:
        fields["name"] = path.stem
    for key in fields.keys() & {"admin", "transport"}:
        word = str(fields[key]).lower()
        fields[key] = _TRUTH.get(word, word)
    try:
        record = msgspec.convert(fields, kind, strict=False)
    except msgspec.ValidationError as error:
        raise BadFile(path, None, str(error)) from error
    if record.schema != SCHEMA:
        raise BadFile(
            path, None, f"its schema is {record.schema}, and this agentctl reads {SCHEMA}"
        )
    return record
