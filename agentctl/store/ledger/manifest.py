"""A manifest: a whole fleet in one file; the changes that it asks for, and their rules."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from msgspec import field

from agentctl.core.errors import BadInput, did_you_mean
from agentctl.core.events import strings_in
from agentctl.core.redaction import find_secrets
from agentctl.store.ledger.checking import BadFile, Located, Section, Versioned, canonical, checked
from agentctl.store.ledger.entries import AgentEntry, HostEntry
from agentctl.store.ledger.fields import Line, Name, Positive
from agentctl.store.ledger.files import Ledger
from agentctl.store.ledger.roster import Roster, has_labels, why_none_match
from agentctl.store.ledger.yaml_file import read_mapping


def _start_of_a_hash(text: str) -> str:
    if not re.fullmatch("[0-9a-f]{12,64}", text.lower()):
        raise ValueError(
            f"{text[:80]!r} is not a version's hash, or 12 or more of its first digits"
        )
    return text.lower()


class LibraryItem(Section, frozen=True, kw_only=True):
    source: Line | None = None
    ref: Line | None = None
    path: Line | None = None
    version: Annotated[str, _start_of_a_hash] | None = None
    labels: dict[Name, Line] = field(default_factory=dict)
    canary: Positive | None = None
    vouch: tuple[Line, ...] = ()


class Manifest(NamedTuple):
    # With the defaults filled in.
    agents: dict[str, AgentEntry]
    hosts: dict[str, HostEntry]
    # None if it has no such section.
    library: dict[str, LibraryItem] | None = None
    # Where a relative source is.
    folder: Path = Path()


class LedgerChange(NamedTuple):
    """None is for no entry. `before` is also None where the entry cannot be read."""

    kind: Literal["agent", "host"]
    name: str
    before: AgentEntry | HostEntry | None
    after: AgentEntry | HostEntry | None


class _ManifestFile(Versioned, frozen=True, kw_only=True):
    defaults: AgentEntry = field(default_factory=AgentEntry)
    hosts: dict[Name, HostEntry] = field(default_factory=dict)
    agents: dict[Name, AgentEntry] = field(default_factory=dict)
    library: dict[Line, LibraryItem] | None = None


def read_manifest(path: Path) -> Manifest:
    if not path.exists():
        raise BadInput(f"cannot find the manifest {path}", hint="manifests/ has some examples")
    return manifest_from(read_mapping(path), path)._replace(folder=path.parent)


def manifest_from(data: Located, source: object) -> Manifest:
    file = checked(_ManifestFile, data, source)
    if not (file.agents or file.hosts) and file.library is None:
        raise BadFile(source, None, "it names no agent and no host")
    typed = {canonical(key): value for key, value in data.items()}.get("agents") or {}
    typed = {name.strip(): fields or {} for name, fields in typed.items()}
    agents = {
        name: _with_defaults(name, entry, file.defaults, typed[name])
        for name, entry in file.agents.items()
    }
    return Manifest(agents, file.hosts, file.library)


def narrowed(manifest: Manifest, labels: Mapping[str, str]) -> Manifest:
    """Just the agents to which it gives these labels, and their hosts."""
    if not labels or (manifest.library is not None and not manifest.agents):
        return manifest
    agents = {name: it for name, it in manifest.agents.items() if has_labels(it, labels)}
    known = [entry.labels for entry in manifest.agents.values()]
    if cause := why_none_match(labels, known, "agent of the manifest"):
        raise BadInput(cause, hint="check the file, or leave out -l", code="unknown_agent")
    used = {entry.host for entry in agents.values()}
    hosts = {name: entry for name, entry in manifest.hosts.items() if name in used}
    return manifest._replace(agents=agents, hosts=hosts)


def manifest_changes(
    ledger: Ledger, manifest: Manifest, prune: bool, prunable: Collection[str] | None = None
) -> list[LedgerChange]:
    """Writes nothing. An entry that the manifest names becomes just what the manifest says."""
    agents: dict[str, AgentEntry | None] = dict(manifest.agents)
    # A manifest of just the library says nothing about agents.
    prune = prune and bool(agents or manifest.library is None)
    if prune and not agents.keys() - {"self"}:
        raise BadInput(
            "the manifest names no agent of the ledger, so --prune would remove them all",
            hint="check the file; `agentctl agents remove` removes one",
        )
    names = ledger.agent_names() if prunable is None else sorted(prunable)
    agents |= {name: None for name in names if prune and name not in agents}
    check_entries(ledger, agents, {*ledger.host_names(), *manifest.hosts})
    changes = [
        *(_change(ledger, "host", name, entry) for name, entry in manifest.hosts.items()),
        *(_change(ledger, "agent", name, entry) for name, entry in agents.items()),
    ]
    return [
        change
        for change in changes
        if not (change.before and change.after and change.before.given() == change.after.given())
    ]


def _change(
    ledger: Ledger, kind: Literal["agent", "host"], name: str, after: AgentEntry | HostEntry | None
) -> LedgerChange:
    try:
        before = ledger.find_host(name) if kind == "host" else ledger.find_agent(name)
    except BadFile:
        before = None
    return LedgerChange(kind, name, before, after)


def _with_defaults(
    name: str, entry: AgentEntry, defaults: AgentEntry, typed: dict[str, Any]
) -> AgentEntry:
    """Labels and rules add to the default ones. A key given with no value cancels its default."""
    named = {canonical(key) for key in typed}
    fields = {key: value for key, value in defaults.given().items() if key not in named}
    labels = {"labels": defaults.labels | entry.labels} if entry.labels else {}
    fields |= entry.given() | labels
    if entry.permissions and defaults.permissions:
        fields["permissions"] = entry.permissions.over(defaults.permissions)
    return checked(AgentEntry, fields, f"agent {name!r} with the manifest's defaults")


def check_entries(
    ledger: Ledger, changed: Mapping[str, AgentEntry | None], hosts: Collection[str]
) -> None:
    """`changed` is about to be written, with None for a removal. `hosts` will exist by then."""
    roster = Roster(ledger.folder)
    here = roster.here.name
    owners = {
        (member.host or here, member.login): member.name
        for member in (*roster.guesses(), *roster.members.values())
        if member.name not in changed
    }
    for name, entry in changed.items():
        if entry is None:
            continue
        _check_alone(name, entry)
        if entry.host not in (None, here, *hosts):
            raise BadInput(
                f"agent {name!r} is on the host {entry.host!r}, which the ledger does not have"
                + did_you_mean(str(entry.host), hosts),
                hint=f"add it with `sudo agentctl hosts enrol {entry.host}`, or under `hosts:`",
                code="unknown_host",
            )
        login = entry.user or name
        if (
            name != "self"
            and (owner := owners.setdefault((entry.host or here, login), name)) != name
        ):
            raise BadInput(
                f"agents {owner!r} and {name!r} would both be the user {login!r} of one host",
                hint="give each agent a user of its own",
            )


def _check_alone(name: str, entry: AgentEntry) -> None:
    given = entry.given()
    if name == "self":
        if keys := [key for key in ("user", "host", "admin", "reads") if key in given]:
            raise BadInput(
                f"`self` cannot have {keys[0]!r}: only the operator's ledger can say that",
                hint="add an agent with `sudo agentctl agents add`",
            )
    elif not entry.runtime:
        raise BadInput(f"agent {name!r} has no runtime", hint="give it one, such as `claude`")
    elif (entry.user or name) == "root":
        raise BadInput("root cannot be an agent", hint="give it a user of its own, or use `self`")
    for key, value in given.items():
        if any(find_secrets(text) for _, text in strings_in(value)):
            raise BadInput(
                f"{key} of agent {name!r} seems to hold a secret, and every user can read entries",
                hint="keep it in the agent's own 0600 file, and name that as `env_file`",
                code="secret_in_ledger",
            )
