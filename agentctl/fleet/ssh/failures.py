"""Why a host could not be used, in the same words for both transports."""

import os
from pathlib import Path

from agentctl.core.errors import AgentctlError, TimedOut
from agentctl.core.process import Finished
from agentctl.fleet.ssh.login import Login, operator
from agentctl.store.ledger.entries import Host

SHOW_FINGERPRINT = "`ssh-keygen -lf /etc/ssh/ssh_host_ed25519_key.pub`"


def last_printed(done: Finished) -> bytes:
    """A command's answer: a shell's start-up file may have printed something first."""
    return done.stdout.rstrip().rpartition(b"\n")[2]


def last_line(done: Finished) -> str:
    return done.stderr.rpartition("\n")[2][:300] or f"exit status {done.status}"


def unreachable(host: Host, cause: str) -> AgentctlError:
    port = f" port {host.port}" if host.port else ""
    address = host.address or host.name
    hint = "check its address, and that it is up and runs sshd"
    # An IPv6 address has several colons.
    if "@" in address or address.count(":") == 1:
        hint = "give `hosts enrol` the address alone, with --ssh-user and --port for the rest"
    return AgentctlError(
        f"cannot reach host {host.name!r} at {address}{port}: {cause}",
        hint=hint,
        code="unreachable",
    )


def too_slow(host: Host) -> AgentctlError:
    return TimedOut(
        f"host {host.name!r} did not answer in time",
        hint="check that it is up, or allow it more time with --timeout",
    )


def unknown_key(host: Host) -> AgentctlError:
    return AgentctlError(
        f"the key of host {host.name!r} is not known",
        hint=f"run `sudo agentctl hosts enrol {host.name}`",
        code="unknown_host_key",
    )


def changed_key(host: Host) -> AgentctlError:
    # The hint leaves out the new fingerprint: pasted from here, it would prove nothing.
    return AgentctlError(
        f"the key of host {host.name!r} has changed: it was reinstalled, or this is another "
        "machine",
        hint=f"on its console run {SHOW_FINGERPRINT}, then here "
        f"`sudo agentctl hosts enrol {host.name} --fingerprint SHA256:...`",
        code="host_key_changed",
    )


def bad_relay_key(path: Path, cause: str) -> AgentctlError:
    return AgentctlError(
        f"cannot use the relay key {path}: {cause}",
        hint="make a new one with `sudo agentctl hosts key --new`, and enrol each host again",
        code="bad_relay_key",
    )


def login_refused(host: Host, login: Login) -> AgentctlError:
    if login.relay_key:
        return AgentctlError(
            f"host {host.name!r} refused the relay key for user {login.user!r}",
            hint=f"run `sudo agentctl hosts enrol {host.name}`; its sshd must let that user in, "
            "and read `.ssh/authorized_keys`",
            code="not_enrolled",
        )
    hint = f"check that `ssh {login.user}@{host.address or host.name}` works without a prompt"
    if not os.environ.get("SSH_AUTH_SOCK"):
        hint += "; to use your SSH agent, run `sudo --preserve-env=SSH_AUTH_SOCK agentctl ...`"
    return AgentctlError(
        f"host {host.name!r} took none of {operator().pw_name}'s keys for user {login.user!r}",
        hint=hint,
        code="login_refused",
    )
