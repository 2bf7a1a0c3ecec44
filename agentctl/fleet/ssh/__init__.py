"""Reaching other hosts through their own sshd: to relay a query, or to act as the operator."""

import shlex
from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec import Raw

from agentctl.core.errors import EXIT_BAD_INPUT, AgentctlError
from agentctl.core.process import Finished
from agentctl.fleet import wire
from agentctl.fleet.proxy import NoProxy
from agentctl.fleet.ssh.failures import last_line
from agentctl.fleet.ssh.keys import relay_key_path
from agentctl.fleet.ssh.login import Login, operator
from agentctl.fleet.ssh.transport import run, transport_of
from agentctl.store.ledger.entries import Host

# sshd runs the key's forced command in place of this one.
RELAY_COMMAND = "agentd relay"

_NOT_FOUND = 127


def relay(host: Host, request: bytes, deadline: float, folder: Path) -> bytes:
    """The reply of that host's agentd, by a new login. `deadline` is on the monotonic clock."""
    login = relay_login(host, folder)
    return reply_in(run(host, login, RELAY_COMMAND, request, deadline, folder), host)


def relay_login(host: Host, folder: Path) -> Login:
    key = relay_key_path(folder)
    if not key.exists():
        raise AgentctlError(
            f"there is no relay key at {key}",
            hint=f"run `sudo agentctl hosts enrol {host.name}`",
            code="not_enrolled",
        )
    return Login(host.relay_user, key)


def reply_in(done: Finished, host: Host) -> bytes:
    """Raises if the relay failed, or brought a failure."""
    if done.status and not done.stdout.endswith(wire.END):
        raise AgentctlError(
            f"the relay on host {host.name!r} failed: {last_line(done)}",
            hint=f"install agentctl there, and run `sudo agentctl hosts enrol {host.name}`",
            code="relay_failed",
        )
    try:
        wire.read_reply(done.stdout, Raw, "agentd")
    except AgentctlError as error:
        # What agentd says of "this host" must name it. A bad pattern is no fault of the host.
        if error.exit_status != EXIT_BAD_INPUT:
            error.message = f"on host {host.name!r}, {error.message}"
        if error.code == NoProxy.code:
            error.hint = "there, run `sudo systemctl start agentd.socket` or `sudo agentd serve`"
        elif error.code == "unsupported":
            error.hint = f"upgrade agentctl on host {host.name!r}, and restart its agentd"
        raise
    return done.stdout


def run_as_operator(
    host: Host,
    arguments: Sequence[str],
    stdin: bytes,
    deadline: float,
    folder: Path,
    *,
    quiet: float | None = None,
    on_output: Callable[[bytes], object] = lambda _: None,
) -> Finished:
    """Run agentctl there as root. Raises if it could not be started; its own status is returned."""
    user = host.ssh_user or transport_of(host).default_user(host, operator(), deadline)
    sudo = [] if user == "root" else ["sudo", "-n", "--"]
    command = shlex.join([*sudo, host.command, *arguments])
    done = run(host, Login(user), command, stdin, deadline, folder, quiet, on_output)
    if done.status and not done.stdout:
        cause = last_line(done)
        if done.status == _NOT_FOUND or cause.endswith("command not found"):
            raise AgentctlError(
                f"cannot run {host.command!r} on host {host.name!r}: {cause}",
                hint="install agentctl there, or give its path with "
                f"`sudo agentctl hosts enrol {host.name} --command PATH`",
                code="not_installed",
            )
        if sudo and (cause.startswith(("sudo:", "Sorry, user")) or "sudoers" in cause):
            raise AgentctlError(
                f"{user!r} cannot use sudo on host {host.name!r}: {cause}",
                hint=f"let {user} run {host.command} there with NOPASSWD, or name another login "
                f"with `sudo agentctl hosts enrol {host.name} --ssh-user USER`",
                code="sudo_refused",
            )
    return done
