"""Our lines in the user's crontab. It is handled as bytes, so that other lines stay as they are."""

import os
import pwd
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from agentctl.core.errors import AgentctlError, BadInput
from agentctl.store.heartbeats import is_recent, scheduler_heartbeat

_MARKER = b" # managed by agentctl"
_SECONDS = 30
# Debian's cron and cronie both keep it here.
_PID_FILE = Path("/run/crond.pid")
# BusyBox has words of its own.
_NO_TABLE = re.compile(rb"no crontab for|can't open '[^/']+': No such file")

BY_THE_HOOK = "the turn hook starts each night, when the first turn after its time ends"


class NoCrontab(AgentctlError):
    code = "no_crontab"

    def __init__(self, cause: str) -> None:
        super().__init__(
            f"left the crontab alone, so no line was added or taken out: {cause}",
            hint="check that `crontab -l` works for this user, then apply again",
        )


def line(schedule: str, env: Mapping[str, str], words: Sequence[str], redirect: str) -> bytes:
    variables = [f"{name}={_quoted(value)}" for name, value in env.items()]
    parts = [*schedule.split(), *variables, *map(_quoted, words), redirect]
    return os.fsencode(" ".join(parts)) + _MARKER + b"\n"


def with_lines(table: bytes | None, ours: Sequence[bytes]) -> bytes | None:
    """None is no crontab. New lines go where the old ones began, else at the end."""
    lines = [each + b"\n" for each in table.removesuffix(b"\n").split(b"\n")] if table else []
    if [each for each in lines if _is_ours(each)] == list(ours):
        return table
    place = next((number for number, each in enumerate(lines) if _is_ours(each)), len(lines))
    others = [each for each in lines if not _is_ours(each)]
    return b"".join([*others[:place], *ours, *others[place:]]) or None


class Refused(NoCrontab):
    """As for a user whom `cron.allow` leaves out."""


def read(home: Path) -> bytes | None:
    """Raises NoCrontab when this home has no crontab that we may edit."""
    try:
        real_home = pwd.getpwuid(os.geteuid()).pw_dir
    except KeyError:
        raise NoCrontab(f"uid {os.geteuid()} has no account") from None
    # `crontab` goes by the account, so a trial in a scratch home would edit the real one.
    if os.path.realpath(home) != os.path.realpath(real_home):
        raise NoCrontab(f"HOME is {home}, and the account's home is {real_home}")
    done = _crontab("-l")
    if done.returncode == 0:
        return done.stdout
    if _NO_TABLE.search(done.stderr):
        return None
    raise Refused(_complaint(done))


def write(table: bytes | None) -> None:
    done = _crontab("-r") if table is None else _crontab("-", table)
    if done.returncode:
        hint = "check each schedule with `agentctl agents get`, and the rest with `crontab -l`"
        if sys.platform == "darwin":
            hint += "; for `Operation not permitted`, give your terminal Full Disk Access"
        raise AgentctlError(
            f"crontab refused the change: {_complaint(done)}",
            hint=hint,
            code="crontab_refused",
        )


def is_daemon_running(home: Path) -> bool:
    """A scheduler that keeps no pid file is known by its heartbeat alone."""
    # launchd starts cron once anyone has a crontab.
    if sys.platform == "darwin":
        return True
    try:
        os.kill(int(_PID_FILE.read_bytes()), 0)
    except PermissionError:
        return True
    except FileNotFoundError:
        return is_recent(scheduler_heartbeat(home))
    except (ProcessLookupError, ValueError):
        return False
    return True


def _is_ours(line: bytes) -> bool:
    # One that was commented out is the user's note by now.
    return line.rstrip().endswith(_MARKER) and not line.lstrip().startswith(b"#")


def _quoted(word: str) -> str:
    if "\n" in word or "\r" in word:
        raise BadInput(
            f"cannot write {word!r} in a crontab: it has a line break", hint="give it another name"
        )
    # cron ends a command at a bare `%`. Crons differ on what a backslash does to the backslash or
    # `%` after it, so an empty pair of quotes keeps them apart.
    return shlex.quote(word).replace("\\", "\\''").replace("%", "\\%")


def _crontab(option: str, stdin: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    if not (program := shutil.which("crontab")):
        raise NoCrontab("there is no `crontab` program; for jobs, install cron")
    try:
        return subprocess.run(
            [program, option],
            input=stdin,
            capture_output=True,
            env={"LC_ALL": "C"},
            timeout=_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise NoCrontab(str(error)) from error


def _complaint(done: subprocess.CompletedProcess[bytes]) -> str:
    return " ".join(done.stderr.decode(errors="replace").split()) or f"status {done.returncode}"
