"""Enrolling a host, and taking it out again, from the host that will ask it."""

import re
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import msgspec
from msgspec import Struct

from agentctl.admin.cleanup import abandon, clean_host
from agentctl.admin.editor import Editor
from agentctl.admin.hosts.relay_key import own_name, relay_key, take_name
from agentctl.core.errors import AgentctlError, BadInput, did_you_mean
from agentctl.fleet import wire
from agentctl.fleet.ssh import relay, run_as_operator
from agentctl.fleet.ssh.failures import SHOW_FINGERPRINT, last_line, last_printed
from agentctl.fleet.ssh.keys import ALGORITHMS, PublicKey, has_authorities, pin, pinned
from agentctl.fleet.ssh.transport import transport_of
from agentctl.store.ledger.checking import BadFile, checked
from agentctl.store.ledger.entries import Host, HostEntry
from agentctl.store.ledger.roster import Roster
from agentctl.verbs.queries import ListCandidates

# Asks a person whether this is the host's key.
Confirm = Callable[[Host, PublicKey], bool]


class _Report(Struct):
    changes: list[str]


def enrol(
    ledger: Editor,
    name: str,
    fields: Mapping[str, object],
    *,
    fingerprint: str | None,
    known_as: str | None,
    confirm: Confirm | None,
    seconds: float,
) -> list[str]:
    """What had to change. The lock is never held while another host or a person is awaited."""
    folder = ledger.folder
    wanted = fingerprint and parse_fingerprint(fingerprint)
    with ledger.locked():
        peer = own_name(ledger, known_as)
        check_is_free(name, peer, ledger.host_names())
        before = ledger.find_host(name)
        entry = with_fields(before, fields, f"the options for host {name!r}")
        ledger.audit()
        public, changes = relay_key(ledger)
    host = msgspec.convert({**entry.given(), "name": name}, Host)

    key = None
    if wanted and wanted not in (each.fingerprint for each in pinned(folder, name)):
        key = key_with(host, wanted, seconds)
    elif not (pinned(folder, name) or _is_certified(host, folder, seconds)):
        key = vouched_key(host, confirm, seconds)
    with ledger.locked():
        changes += take_name(ledger, peer)
        if key and pin(folder, name, key):
            changes.append(f"pinned the host key {key.fingerprint}")
        # Now, so that a second try needs no options. An entry that exists waits for the proof.
        if not before:
            ledger.put_host(name, entry)

    accept = ["accept", peer, "--name", name, "--key", str(public)]
    accept += ["--relay-user", entry.relay_user] if entry.relay_user else []
    try:
        changes += _change_there(host, accept, folder, seconds)
    except AgentctlError as error:
        # Someone else, such as a playbook, may have run `hosts accept` there.
        if error.code not in ("login_refused", "sudo_refused") or _fault(host, folder, seconds):
            raise
    else:
        if fault := _fault(host, folder, seconds):
            raise fault
    if not before or entry.given() != before.given():
        with ledger.locked():
            ledger.put_host(name, entry)
        changes.append(f"wrote {ledger.host_path(name)}")
    return changes


def remove(ledger: Editor, name: str, revoke: bool, seconds: float) -> list[str]:
    with ledger.locked():
        roster = Roster(ledger.folder)
    if name not in (names := ledger.host_names()):
        raise BadInput(
            f"cannot find host {name!r} in the ledger{did_you_mean(name, names)}",
            hint="run `agentctl hosts list` to see the names",
            code="unknown_host",
        )
    if hosted := [each.name for each in roster.members.values() if each.host == name]:
        raise BadInput(
            f"host {name!r} still has agents: {', '.join(hosted[:10])}",
            hint=f"run `sudo agentctl agents remove {hosted[0]}`, or give it another host",
            code="host_in_use",
        )
    ledger.audit()
    changes = []
    is_trusted = pinned(ledger.folder, name) or has_authorities(ledger.folder)
    if revoke and is_trusted and (peer := roster.here.name):
        try:
            changes += clean_host(name, ledger)
            changes += _change_there(roster.host(name), ["revoke", peer], ledger.folder, seconds)
        except AgentctlError as error:
            error.hint += "; if the host is gone for good, add --no-revoke"
            raise
    with ledger.locked():
        given_up = abandon(ledger, lambda leftover: leftover.host == name)
        changes += [f"{each.agent}: {each.message}" for each in given_up]
        ledger.put_host(name, None)
        changes.append(f"removed {ledger.host_path(name)}")
        if pin(ledger.folder, name, None):
            changes.append("forgot its host key")
    return changes


def check_is_free(name: str, own: str, hosts: Sequence[str]) -> None:
    if name == own:
        raise BadInput(
            f"{name!r} is the name of this host, which needs no enrolment",
            hint="give the other host another name, and its address with --address",
        )
    # ssh compares the names in known_hosts without their case.
    if twins := [each for each in hosts if each != name and each.lower() == name.lower()]:
        raise BadInput(
            f"{name!r} differs from the host {twins[0]!r} only in letter case",
            hint="use that name, or another one",
        )


def with_fields(entry: HostEntry | None, fields: Mapping[str, object], source: str) -> HostEntry:
    given = {key: value for key, value in fields.items() if value is not None}
    try:
        return checked(HostEntry, (entry.given() if entry else {}) | given, source)
    except BadFile as error:
        raise BadInput(error.message, hint="see `agentctl hosts enrol --help`") from None


def _change_there(host: Host, arguments: list[str], folder: Path, seconds: float) -> list[str]:
    words = ["hosts", *arguments, "--output", "json"]
    done = run_as_operator(host, words, b"", time.monotonic() + seconds, folder)
    try:
        report = msgspec.json.decode(last_printed(done), type=_Report)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        said = dict(line.partition(": ")[::2] for line in done.stderr.splitlines())
        raise AgentctlError(
            f"on host {host.name!r}, {said.get('error') or last_line(done)}",
            hint=f"there, {said.get('hint') or 'install the same version of agentctl'}",
            code="remote_failed",
        ) from None
    return [f"on {host.name}: {change}" for change in report.changes]


def _fault(host: Host, folder: Path, seconds: float) -> AgentctlError | None:
    """Why a relayed query fails, if it does. This one matches no agent, so it reads nothing."""
    nobody = {"agentctl.enrol": host.name}
    call = wire.call(
        wire.QUERY_METHOD, agents=["all"], labels=nobody, query=ListCandidates(), caller="root"
    )
    try:
        relay(host, call, time.monotonic() + seconds, folder)
    except AgentctlError as error:
        return error
    return None


def _is_certified(host: Host, folder: Path, seconds: float) -> bool:
    """Whether an `@cert-authority` line vouches for it. It then needs no pin, and can rotate."""
    if host.transport != "openssh" or not has_authorities(folder):
        return False
    fault = _fault(host, folder, seconds)
    return not fault or fault.code != "unknown_host_key"


def parse_fingerprint(text: str) -> str:
    """Also from the whole line that ssh-keygen prints."""
    found = re.search(r"(?:^|(?i:sha256:))([A-Za-z0-9+/]{43})=?(?:\s|$)", text.strip())
    if not found:
        raise BadInput(
            f"cannot use {text[:80]!r} for --fingerprint: it is not SHA256: and 43 characters",
            hint=f"on that host, {SHOW_FINGERPRINT} prints it",
        )
    return f"SHA256:{found[1]}"


def key_with(host: Host, fingerprint: str, seconds: float) -> PublicKey:
    """A host shows one kind of key for each connection, and the fingerprint may be of any."""
    deadline, kinds = time.monotonic() + seconds, list(ALGORITHMS)
    while kinds and (key := transport_of(host).host_key(host, kinds, deadline)):
        if key.fingerprint == fingerprint:
            return key
        kinds.remove(key.kind)
    raise AgentctlError(
        f"host {host.name!r} has no key with the fingerprint {fingerprint}",
        hint=f"check its address, and on its console run {SHOW_FINGERPRINT}",
        code="wrong_fingerprint",
    )


def vouched_key(host: Host, confirm: Confirm | None, seconds: float) -> PublicKey:
    """The key that the operator knows already, or confirms now."""
    transport, deadline = transport_of(host), time.monotonic() + seconds
    if key := transport.known_to_operator(host, deadline):
        return key
    key = transport.host_key(host, list(ALGORITHMS), deadline)
    if key and confirm and confirm(host, key):
        return key
    shown = f"shows the {key.kind} key {key.fingerprint}" if key else "shows no usable key"
    raise AgentctlError(
        f"host {host.name!r} {shown}, and nothing vouches for it",
        hint=f"on its console run {SHOW_FINGERPRINT}, then run this command again with "
        "`--fingerprint SHA256:...`",
        code="unknown_host_key",
    )
