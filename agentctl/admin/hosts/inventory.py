"""Hosts from an Ansible inventory. Ansible itself reads it, so every kind of inventory works."""

import os
import time
from typing import Any, NamedTuple

import msgspec

from agentctl.admin.editor import Editor
from agentctl.admin.hosts.enrol import check_is_free, with_fields
from agentctl.admin.hosts.relay_key import own_name
from agentctl.core.errors import AgentctlError, BadInput, did_you_mean
from agentctl.core.files import MIB
from agentctl.core.process import run_child
from agentctl.fleet.ssh.login import as_operator
from agentctl.store.ledger.files import file_of

# As in Ansible, the later name of each wins.
_VARIABLES = {
    "address": ("ansible_host", "ansible_ssh_host"),
    "port": ("ansible_port", "ansible_ssh_port"),
    "ssh_user": ("ansible_user", "ansible_ssh_user"),
}
_FOR_SSH_CONFIG = (
    *("ansible_ssh_args", "ansible_ssh_common_args", "ansible_ssh_extra_args"),
    *("ansible_private_key_file", "ansible_ssh_private_key_file"),
)
_SSH_CONNECTIONS = ("ssh", "smart", "paramiko", "paramiko_ssh")


class Imported(NamedTuple):
    host: str
    # `added`, `updated`, `unchanged` or `skipped`.
    outcome: str
    note: str | None = None


def read_inventory(source: str, group: str, seconds: float) -> dict[str, dict[str, Any]]:
    """The variables of each host in the group."""
    # An inventory may be a program, which must not run as root for being read under sudo.
    identity = as_operator()
    env = {**identity.pop("env", os.environ), "ANSIBLE_INVENTORY_UNPARSED_FAILED": "true"}
    command = ["ansible-inventory", f"--inventory={source}", "--list"]
    try:
        done = run_child(command, b"", time.monotonic() + seconds, 256 * MIB, env=env, **identity)
    except OSError as error:
        raise AgentctlError(
            f"cannot run ansible-inventory: {error.strerror}",
            hint="install Ansible; on Debian, `sudo apt install ansible-core`",
            code="no_ansible",
        ) from error
    try:
        groups = msgspec.json.decode(done.stdout, type=dict[str, dict[str, Any]])
    except (msgspec.DecodeError, UnicodeDecodeError):
        raise BadInput(
            f"Ansible cannot read the inventory {source}: {' '.join(done.stderr.split())[-500:]}",
            hint="try it with `ansible-inventory --list -i INVENTORY`",
            code="bad_inventory",
        ) from None
    variables = groups.pop("_meta", {}).get("hostvars", {})
    # An empty group is named only as a child.
    known = {"all", *groups, *(c for each in groups.values() for c in each.get("children", ()))}
    if group not in known:
        raise BadInput(
            f"the inventory has no group {group!r}{did_you_mean(group, known)}",
            hint="see its groups with `ansible-inventory --graph -i INVENTORY`",
        )
    within = [group]
    names: set[str] = set()
    for each in within:
        names.update(map(_plain, groups.get(each, {}).get("hosts", ())))
        within += [c for c in groups.get(each, {}).get("children", ()) if c not in within]
    return {name: variables.get(name, {}) for name in sorted(names)}


def import_hosts(ledger: Editor, hosts: dict[str, dict[str, Any]], write: bool) -> list[Imported]:
    """Keys that the inventory does not give stay as they are, and no host is removed."""
    results, own, names = [], own_name(ledger, None), ledger.host_names()
    entries = {}
    for name, variables in hosts.items():
        try:
            check_is_free(name, own, names)
            before = ledger.find_host(name)
            entry = with_fields(before, _fields_of(variables), "its variables")
        except BadInput as error:
            results.append(Imported(name, "skipped", error.message))
            continue
        names.append(name)
        is_same = before and entry.given() == before.given()
        if not is_same:
            entries[file_of("host", name)] = entry
        unread = [each for each in _FOR_SSH_CONFIG if variables.get(each)]
        note = f"put what {unread[0]} says in ssh_config" if unread else None
        outcome = "unchanged" if is_same else "updated" if before else "added"
        results.append(Imported(name, outcome, note))
    if write:
        ledger.put(entries)
    return results


def _fields_of(variables: dict[str, Any]) -> dict[str, object]:
    connection = str(_plain(variables.get("ansible_connection", "ssh")))
    if connection.rpartition(".")[2] not in _SSH_CONNECTIONS:
        raise BadInput(f"its connection is {connection!r}, not SSH", hint="leave it out")
    fields: dict[str, object] = {}
    for field, names in _VARIABLES.items():
        for name in filter(variables.get, names):
            fields[field] = text = str(_plain(variables[name]))
            if "{{" in text or "{%" in text or isinstance(_plain(variables[name]), dict):
                raise BadInput(
                    f"{name} is a template or encrypted, which only a playbook resolves",
                    hint="enrol it by hand",
                )
    if any(map(variables.get, _FOR_SSH_CONFIG)):
        fields["transport"] = "openssh"
    return fields


def _plain(value: Any) -> Any:
    """Ansible wraps the text that came from a dynamic inventory."""
    return value.get("__ansible_unsafe", value) if isinstance(value, dict) else value
