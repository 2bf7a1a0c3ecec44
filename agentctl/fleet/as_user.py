"""Running one of our modules as an agent's user. Root itself never opens a path in a home."""

import os
import pwd
import sys
from collections.abc import Mapping
from typing import Any

from agentctl.core.errors import AgentctlError
from agentctl.core.process import Finished, run_child

PATH = "/usr/local/bin:/usr/bin:/bin"


def account_of(login: str) -> pwd.struct_passwd:
    try:
        account = pwd.getpwnam(login)
    except KeyError:
        raise AgentctlError(
            f"there is no user {login!r} on this host",
            hint="create it with `sudo useradd -m`, or correct `user` in the agent's entry",
            code="unknown_user",
        ) from None
    if account.pw_uid == 0:
        raise AgentctlError(
            f"user {login!r} is root, which cannot be an agent",
            hint="give the agent a user of its own; root reads its own home as `self`",
            code="root_agent",
        )
    return account


def run_as(
    account: pwd.struct_passwd,
    module: str,
    stdin: bytes,
    deadline: float,
    max_bytes: int,
    env: Mapping[str, str] | None = None,
    pass_fds: tuple[int, ...] = (),
) -> bytes:
    """The module's output, which its user could have tampered with."""
    identity: dict[str, Any] = {}
    if account.pw_uid != os.geteuid():
        groups = os.getgrouplist(account.pw_name, account.pw_gid)
        identity = {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": groups}
    fixed = {"HOME": account.pw_dir, "USER": account.pw_name, "LOGNAME": account.pw_name}
    try:
        done = run_child(
            [sys.executable, "-I", "-B", "-m", module],
            stdin,
            deadline,
            max_bytes,
            env={**(env or {}), **fixed, "PATH": PATH, "LANG": "C.UTF-8"},
            # The change of folder comes before the change of user.
            cwd="/",
            umask=0o077,
            pass_fds=pass_fds,
            **identity,
        )
    except PermissionError as error:
        raise _out_of_reach(account, error.strerror) from error
    except OSError as error:
        raise worker_failed(account, f"could not start: {error.strerror}") from error
    return output_of(account, done)


def output_of(account: pwd.struct_passwd, done: Finished) -> bytes:
    if done.status == 0:
        return done.stdout
    if done.status < 0:
        raise worker_failed(account, f"was killed by signal {-done.status}")
    last_line = done.stderr.rpartition("\n")[2][:300]
    if "No module named" in done.stderr or "Fatal Python error" in done.stderr:
        raise _out_of_reach(account, last_line)
    raise worker_failed(account, f"exited with status {done.status}: {last_line}")


def worker_failed(account: pwd.struct_passwd, cause: str) -> AgentctlError:
    return AgentctlError(
        f"the worker for user {account.pw_name!r} {cause}",
        hint="try again; if it keeps failing, run the same command as that user, on `self`",
        code="worker_failed",
    )


def _out_of_reach(account: pwd.struct_passwd, cause: str | None) -> AgentctlError:
    return AgentctlError(
        f"user {account.pw_name!r} cannot run agentctl with {os.path.realpath(sys.executable)}: "
        f"{cause}",
        hint="an interpreter or a package under root's home is out of other users' reach: install "
        "agentctl with the system's Python, in a folder such as /opt/agentctl",
        code="interpreter_unreachable",
    )
