"""`hosts ...`: the other machines of the fleet."""

import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from agentctl.cli.commands import Printing
from agentctl.cli.options import choice
from agentctl.cli.output import format_of, print_items, print_value, tell_problems
from agentctl.cli.streams import STDERR, escape, tell, write_stderr

if TYPE_CHECKING:
    from agentctl.admin.editor import Editor
    from agentctl.fleet.ssh.keys import PublicKey
    from agentctl.store.ledger.entries import Host

app = typer.Typer()

Name = Annotated[str, typer.Argument(metavar="NAME", help="The host's name in the ledger.")]
Peer = Annotated[str, typer.Argument(metavar="PEER", help="The name of the host that asks.")]
Seconds = Annotated[int, typer.Option(min=1, max=3600, metavar="SECONDS", help="For each step.")]
KnownAs = Annotated[
    str | None,
    typer.Option("--as", metavar="NAME", help="Names this host, once; by default its hostname."),
]


def _text(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help)


@app.callback()
def hosts() -> None:
    """Enrol other machines, so that queries and `apply` reach their agents.

    $ sudo agentctl hosts enrol build-1 --address build-1.example.com
    $ agentctl hosts list
    """


@app.command(cls=Printing)
def enrol(
    ctx: typer.Context,
    name: Name,
    address: Annotated[str | None, _text("HOST", "By default, NAME.")] = None,
    port: Annotated[int | None, _text("N", "Of its sshd.")] = None,
    ssh_user: Annotated[str | None, _text("LOGIN", "Your login there: root, or with sudo.")] = None,
    transport: Annotated[
        Literal["paramiko", "openssh"] | None, choice(help="`openssh` follows ssh_config.")
    ] = None,
    fingerprint: Annotated[str | None, _text("SHA256:...", "Of its host key.")] = None,
    command: Annotated[str | None, _text("PATH", "Where agentctl is there.")] = None,
    known_as: KnownAs = None,
    timeout: Seconds = 30,
) -> None:
    """Pin a host's key, have it accept this host's relay key, and try a query.

    It logs in with your own SSH identity. The host key must match --fingerprint or your
    known_hosts, or be confirmed on the terminal. Running it again fixes what is amiss.

    $ sudo agentctl hosts enrol build-1 --address build-1.example.com
    $ sudo --preserve-env=SSH_AUTH_SOCK agentctl hosts enrol lab --transport openssh
    """
    from agentctl.admin.hosts.enrol import enrol

    fields = {"address": address, "port": port, "transport": transport}
    changes = enrol(
        _ledger("enrol", host=name, **fields, ssh_user=ssh_user, fingerprint=fingerprint),
        name,
        {**fields, "ssh_user": ssh_user, "command": command},
        fingerprint=fingerprint,
        known_as=known_as,
        confirm=_confirm if os.isatty(0) and os.isatty(STDERR) else None,
        seconds=timeout,
    )
    _print_changes(ctx, {"host": name}, changes, f"{name} is enrolled, and answers queries")


@app.command("list", cls=Printing)
def list_hosts(
    ctx: typer.Context,
    offline: Annotated[bool, typer.Option("--offline", help="Ask no host its version.")] = False,
    timeout: Annotated[
        int, typer.Option(min=1, max=60, metavar="SECONDS", help="For all hosts to answer.")
    ] = 5,
) -> None:
    """List the hosts that this one asks, with their versions, and the peers that may ask it.

    A host that does not answer has no version, and `version_error` says why.

    $ agentctl hosts list
    """
    from agentctl.admin.hosts.listing import listing

    items = listing(None if offline else timeout)
    columns = ("name", "role", "version", "address", "port", "transport", "agents", "fingerprint")
    unknown = {} if offline else {"version": "unknown"}
    rows = [it | unknown if it["role"] == "host" and not it["version"] else it for it in items]
    # First, since printing the items exits.
    if format_of(ctx) == "table":
        causes = dict.fromkeys(it["version_error"] for it in items if it["version_error"])
        tell_problems("warning", list(causes))
    print_items(ctx, items, lambda: _table(rows, columns))


@app.command(cls=Printing)
def remove(
    ctx: typer.Context,
    name: Name,
    no_revoke: Annotated[
        bool, typer.Option("--no-revoke", help="Do not log in there, and give up on cleaning it.")
    ] = False,
    timeout: Seconds = 30,
) -> None:
    """Revoke this host's relay key on a host that has no agents left, and forget that host.

    $ sudo agentctl hosts remove build-1
    """
    from agentctl.admin.hosts.enrol import remove

    ledger = _ledger("remove", host=name, no_revoke=no_revoke)
    _print_changes(ctx, {"host": name}, remove(ledger, name, not no_revoke, timeout))


@app.command("import", cls=Printing)
def import_inventory(
    ctx: typer.Context,
    inventory: Annotated[str, typer.Argument(metavar="INVENTORY", help="As for `ansible -i`.")],
    group: Annotated[str, _text("NAME", "Only the hosts of this group.")] = "all",
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Write nothing.")] = False,
    timeout: Seconds = 120,
) -> None:
    """Add the hosts of an Ansible inventory to the ledger. Each still needs `hosts enrol`.

    $ sudo agentctl hosts import inventory.ini --group agents
    """
    from agentctl.admin.hosts.inventory import import_hosts, read_inventory

    found = read_inventory(inventory, group, timeout)
    ledger = _ledger("import", inventory=inventory, group=group)
    with nullcontext() if dry_run else ledger.locked():
        items = [each._asdict() for each in import_hosts(ledger, found, write=not dry_run)]
    # First, since printing the items exits.
    if dry_run:
        tell("note", "this is the plan; nothing was written")
    elif added := [each["host"] for each in items if each["outcome"] == "added"]:
        tell("hint", f"enrol each new host, as with `sudo agentctl hosts enrol {added[0]}`")
    print_items(ctx, items, lambda: _table(items, ("host", "outcome", "note")))


@app.command(cls=Printing)
def key(
    ctx: typer.Context,
    new: Annotated[bool, typer.Option("--new", help="Replace it with a new one.")] = False,
    known_as: KnownAs = None,
) -> None:
    """Print the public half of this host's relay key, and make the key if there is none.

    $ sudo agentctl hosts key
    """
    from agentctl.admin.hosts.relay_key import own_name, relay_key, take_name

    with (ledger := _ledger("key", new=new)).locked():
        name = own_name(ledger, known_as)
        public, changes = relay_key(ledger, renew=new)
        changes += take_name(ledger, name)
    value = {"name": name, "key": str(public), "fingerprint": public.fingerprint}
    document = {"schema": 1, **value, "changed": bool(changes), "changes": changes}
    print_value(document, format_of(ctx), lambda: [f"{public} {name}"])
    if new:
        tell("hint", "each host trusts the old key until you run `sudo agentctl hosts enrol NAME`")


@app.command(cls=Printing)
def accept(
    ctx: typer.Context,
    peer: Peer,
    name: Annotated[str, _text("NAME", "This host's name in the peer's ledger.")],
    key: Annotated[str, _text("KEY", "What `hosts key` prints on the peer.")],
    relay_user: Annotated[str | None, _text("LOGIN", "By default, agentctl-relay.")] = None,
) -> None:
    """Let a peer's relay key read every agent of this host. `hosts enrol` runs this for you.

    $ sudo agentctl hosts accept control --name build-1 --key "$(cat relay_key.pub)"
    """
    from agentctl.admin.hosts.accept import accept

    ledger = _ledger("accept", peer=peer, name=name, relay_user=relay_user)
    _print_changes(ctx, {"peer": peer}, accept(ledger, peer, name, key, relay_user))


@app.command(cls=Printing)
def revoke(ctx: typer.Context, peer: Peer) -> None:
    """Stop a peer from reading this host, at once.

    $ sudo agentctl hosts revoke control
    """
    from agentctl.admin.hosts.accept import revoke

    if not (changes := revoke(_ledger("revoke", peer=peer), peer)):
        tell("warning", f"{peer!r} was no peer of this host; `agentctl hosts list` shows them")
    _print_changes(ctx, {"peer": peer}, changes)


def _ledger(command: str, **options: object) -> "Editor":
    from agentctl.admin.editor import Editor

    return Editor(f"hosts.{command}", options)


def _confirm(host: "Host", key: "PublicKey") -> bool:
    from agentctl.fleet.ssh.failures import SHOW_FINGERPRINT

    write_stderr(
        f"Host {host.name} shows the {key.kind} key {key.fingerprint}.\n"
        f"On its console, {SHOW_FINGERPRINT} prints its own.\n"
        "Are they the same? (yes/no) ".encode()
    )
    return sys.stdin.buffer.readline().strip().lower() in (b"yes", b"y")


def _print_changes(
    ctx: typer.Context, subject: Mapping[str, str], changes: list[str], *last: str
) -> None:
    document = {"schema": 1, **subject, "changed": bool(changes), "changes": changes}
    lines = [*(changes or ["nothing changed"]), *last]
    print_value(document, format_of(ctx), lambda: map(escape, lines))


def _table(items: Sequence[Mapping[str, Any]], names: Sequence[str]) -> Iterable[str]:
    from agentctl.cli.render.table import Column, Screen, table

    least = {"fingerprint": 16, "note": 20, "address": 16}
    columns = [Column(name, [item[name] for item in items], least.get(name)) for name in names]
    return table(columns, Screen.of_stdout()) if items else []
