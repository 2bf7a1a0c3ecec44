"""Letting another host's relay key ask this one, and ending that."""

import os
import pwd
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from agentctl.admin.editor import Editor
from agentctl.admin.hosts.relay_key import own_name, take_name
from agentctl.core.errors import AgentctlError, BadInput, Denied
from agentctl.core.files import MIB, read_text
from agentctl.core.writes import replace_file, storing, unchanged_from_now
from agentctl.fleet.ssh.keys import PublicKey, make_folder
from agentctl.store.ledger.checking import checked
from agentctl.store.ledger.entries import ThisHostEntry
from agentctl.store.ledger.roster import Roster, valid_name
from agentctl.store.places import socket_path

_ADMIN_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"


def accept(ledger: Editor, peer: str, name: str, key: str, relay_user: str | None) -> list[str]:
    """What had to change. A peer has one key: a new one replaces the old."""
    public = PublicKey.parse(key) if len(key.strip().splitlines()) == 1 else None
    if not public:
        raise BadInput(
            "cannot use --key: it is not one public key, as in `ssh-ed25519 AAAA...`",
            hint="on the other host, `sudo agentctl hosts key` prints it",
        )
    if os.geteuid():
        raise Denied("only root can accept a host", hint="run it with sudo")
    line = f'restrict,command="{_forced_command(valid_name(peer))}" {public}'
    with ledger.locked():
        own_name(ledger, name)
        asked = {"relay_user": relay_user or ledger.this_host().relay_user}
        login = checked(ThisHostEntry, asked, "--relay-user").relay_user
        ledger.audit()
        changes = _relay_account(login, ledger.folder)
        changes += take_name(ledger, name)
        # sshd goes by the first line that has the key, so no other line may keep it.
        lines = _lines(ledger.folder)
        kept = [e for e in lines if e == line or not (_peer_of(e) == peer or str(public) in e)]
        if _write_keys(ledger.folder, kept if line in kept else [*kept, line]):
            changes.append(f"let the key {public.fingerprint} relay for {peer!r}")
        here = ledger.this_host()
        if peer not in here.peers or login != here.relay_user:
            peers = list(dict.fromkeys([*here.peers, peer]))
            moved = {"relay_user": login} if relay_user else {}
            ledger.put_this_host(here.updated(peers=peers, **moved))
            changes.append(f"made {peer!r} a peer")
    return changes


def revoke(ledger: Editor, peer: str) -> list[str]:
    changes = []
    with ledger.locked():
        # First, since agentd reads it for each request, also on a connection that is open.
        if peer in (here := ledger.this_host()).peers:
            ledger.put_this_host(here.updated(peers=[each for each in here.peers if each != peer]))
            changes.append(f"{peer!r} is a peer no more")
        lines = _lines(ledger.folder)
        if (kept := [each for each in lines if _peer_of(each) != peer]) != lines:
            ledger.audit()
            _write_keys(ledger.folder, kept)
            changes.append(f"removed the key of {peer!r}")
    return changes


def _forced_command(peer: str) -> str:
    places = (Path(sysconfig.get_path("scripts")), Path(sys.argv[0]).absolute().parent)
    agentd = shutil.which("agentd", path=os.pathsep.join(map(str, places)))
    words = [str(agentd), "relay", "--peer", peer]
    # sshd passes on none of our environment.
    words += ["--socket", str(socket_path().absolute())] if os.getenv("AGENTCTL_SOCKET") else []
    if not agentd or not (command := shlex.join(words)).isprintable():
        raise AgentctlError(
            f"cannot find the program agentd in {places[0]}, or its path is not one line of text",
            hint="install agentctl again, in a folder such as /opt/agentctl",
            code="not_installed",
        )
    return command.replace('"', '\\"')


def _relay_account(login: str, folder: Path) -> list[str]:
    """Its home is root's, so it can add no key and no start-up file of its own."""
    home = folder / "relay"
    try:
        account = pwd.getpwnam(login)
    except KeyError:
        _add_account(login, home)
        return [f"made the user {login!r}"]
    roster, uid = Roster(folder), account.pw_uid
    if uid == 0 or roster.members_of(uid) or roster.broken_of(uid):
        raise BadInput(
            f"{login!r} cannot be the relay account: it is root or an agent",
            hint="name a user that does not exist yet, with --relay-user",
        )
    # sshd runs a forced command through the login shell.
    if Path(account.pw_dir) != home or Path(account.pw_shell).name in ("nologin", "false"):
        raise AgentctlError(
            f"the user {login!r} exists, but not with the home {home} and a shell",
            hint=f"if it serves nothing else, run `sudo usermod -d {home} -s /bin/sh {login}`",
            code="bad_relay_account",
        )
    return []


def _add_account(login: str, home: Path) -> None:
    # With useradd's own `!` for a password, an sshd without PAM would refuse keys too.
    options = ["--system", "-M", "--home-dir", str(home), "--shell", "/bin/sh", "--password", "*"]
    command = ["useradd", *options, "--comment", "agentctl relay", "--", login]
    try:
        done = subprocess.run(command, env={"PATH": _ADMIN_PATH}, capture_output=True, text=True)
        if not done.returncode:
            return
        cause = done.stderr.strip()
    except OSError as error:
        cause = f"useradd: {error.strerror}"
    raise AgentctlError(
        f"cannot make the user {login!r}: {cause}",
        hint=f"make it yourself, with the home {home} and the shell /bin/sh, then try again",
        code="bad_relay_account",
    )


def _keys_path(folder: Path) -> Path:
    return folder / "relay/.ssh/authorized_keys"


def _lines(folder: Path) -> list[str]:
    path = _keys_path(folder)
    return read_text(path, MIB).splitlines() if path.exists() else []


def _peer_of(line: str) -> str | None:
    found = re.search(r" relay --peer ([\w.-]+)", line)
    return found[1] if found else None


def _write_keys(folder: Path, lines: list[str]) -> bool:
    """Gives whether anything differed, be it only an owner or a mode."""
    path = _keys_path(folder)
    make_folder(path.parent)
    check = unchanged_from_now(path)
    if changed := lines != _lines(folder):
        replace_file(path, "".join(f"{line}\n" for line in lines).encode(), 0o644, check)
    for each, mode in ((path.parents[1], 0o755), (path.parent, 0o755), (path, 0o644)):
        with storing(each):
            status = each.stat()
            if (status.st_uid, status.st_mode & 0o7777) != (0, mode):
                os.chown(each, 0, 0)
                each.chmod(mode)
                changed = True
    return changed
