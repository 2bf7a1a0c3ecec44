"""The `agentd` program."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from agentctl.cli.commands import Group, Subcommand, program
from agentctl.cli.options import Version
from agentctl.cli.streams import tell, write
from agentctl.store.places import socket_path

serve_app = typer.Typer()
relay_app = typer.Typer()

Socket = Annotated[
    Path | None,
    typer.Option(metavar="PATH", help="By default AGENTCTL_SOCKET, or /run/agentctl/agentd.sock."),
]


@serve_app.command()
def serve(socket: Socket = None) -> None:
    """Answer queries on the Unix socket, or on the one that systemd passes. Needs root.

    $ sudo agentd serve
    """
    import signal

    from agentd import server
    from agentd.listener import listen

    server.check_can_serve()
    listener = listen(socket or socket_path())
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    tell("note", f"listening on {listener.getsockname()}")
    server.serve(listener)


@relay_app.command("relay")
def relay_query(
    peer: Annotated[str, typer.Option(metavar="HOST", help="The host that holds the key.")],
    socket: Socket = None,
) -> None:
    """Pass queries from standard input to agentd. sshd runs this for an enrolled host.

    $ agentd relay --peer control
    """
    from agentd.relay import relay

    for reply in relay(sys.stdin.fileno(), peer, socket or socket_path()):
        write(reply)


def agentd(version: Version = False) -> None:
    """The read-proxy of agentctl. It lets admins and operators read other agents, and logs it.

    $ sudo agentd serve
    """


def root() -> Group:
    commands = {
        "serve": Subcommand("Run the daemon.", lambda: serve_app),
        "relay": Subcommand("Pass on an enrolled host's query.", lambda: relay_app),
    }
    return program(agentd, commands)
