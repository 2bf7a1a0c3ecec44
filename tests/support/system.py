"""Real Unix users, and a copy of agentctl that they can run. These need root."""

import json
import os
import pwd
import secrets
import shutil
import socket
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

import pytest

from tests.support.sandbox import REPO, Result

SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def require(condition, what):
    """Skip a test on a machine that lacks something. In CI, that is a failure."""
    if not condition:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def require_root_and(*programs):
    require(os.geteuid() == 0, "root")
    for program in programs:
        require(shutil.which(program, path=f"{os.environ['PATH']}:{SYSTEM_PATH}"), program)


def open_folder():
    """A scratch folder that other users may enter, which pytest's own are not."""
    folder = Path(tempfile.mkdtemp(prefix="agentctl-", dir="/tmp"))
    folder.chmod(0o755)
    return folder


def install_for_everyone(folder):
    """Copy this environment and this source to where any user can run them; gives its `bin`."""
    python = Path(sys.executable).resolve()
    reachable = all(parent.stat().st_mode & 0o001 for parent in python.parents)
    require(reachable, "a Python that other users can run, such as the system's")
    subprocess.run([python, "-m", "venv", "--without-pip", folder], check=True, umask=0o022)
    (packages,) = folder.glob("lib/*/site-packages")
    ours = shutil.ignore_patterns("*agentctl*.pth", "agentctl", "agentd", "*mypy*")
    shutil.copytree(sysconfig.get_path("purelib"), packages, ignore=ours, dirs_exist_ok=True)
    shutil.copytree(REPO / "agentctl", packages / "agentctl")
    shutil.copytree(REPO / "proxy/agentd", packages / "agentd")
    compiled = [packages / "agentctl", packages / "agentd"]
    subprocess.run([python, "-m", "compileall", "-qq", *compiled], umask=0o022)
    for name in ("agentctl", "agentd"):
        script = (Path(sys.executable).parent / name).read_text()
        body = script[script.index("import ") :]
        (folder / "bin" / name).write_text(f"#!{folder}/bin/python\n{body}")
        (folder / "bin" / name).chmod(0o755)
    subprocess.run(["chmod", "-R", "a+rX", folder], check=True)
    return folder / "bin"


def wait_for(condition, what, seconds=20):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return value


def is_listening(path):
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(str(path)) == 0


class Machine:
    """A scratch ledger and socket, and the users, groups and daemons that a test makes."""

    def __init__(self, bin):
        self.bin = bin
        self.root = open_folder()
        self.config = self.root / "etc"
        self.socket = self.root / "run/agentd.sock"
        self.env = {
            "PATH": f"{bin}:{SYSTEM_PATH}",
            "LANG": "C.UTF-8",
            "AGENTCTL_CONFIG_DIR": str(self.config),
            "AGENTCTL_SOCKET": str(self.socket),
        }
        self._tag = secrets.token_hex(3)
        self._users, self._groups, self._processes = [], [], []
        for folder in (self.config / "agents", self.root / "home", self.root / "root"):
            folder.mkdir(parents=True)

    def add_user(self, name, groups=()):
        """A real user with a 0700 home. Its login is unlike any that the machine has."""
        login, home = f"t{self._tag}-{name}", self.root / "home" / name
        options = ["-G", ",".join(groups)] if groups else []
        self._system("useradd", "-M", "-l", "-s", "/bin/sh", "-p", "*", "-d", home, *options, login)
        self._users.append(login)
        account = pwd.getpwnam(login)
        home.mkdir(mode=0o700)
        self.give(account)
        return account

    def add_group(self, name):
        self._system("groupadd", group := f"t{self._tag}-{name}")
        self._groups.append(group)
        return group

    def add_agent(self, name, runtime="claude", **fields):
        account = self.add_user(name)
        self.write_entry(name, runtime=runtime, user=account.pw_name, **fields)
        return account

    def write_entry(self, name, **fields):
        (self.config / "agents" / f"{name}.yaml").write_text(json.dumps({"schema": 1, **fields}))

    def write(self, account, path, content):
        """Write a file in a user's home, as theirs."""
        path = Path(account.pw_dir) / path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        self.give(account)
        return path

    def give(self, account):
        self._system("chown", "-hR", f"{account.pw_uid}:{account.pw_gid}", account.pw_dir)

    def as_user(self, account, env=None):
        """Options for `subprocess` that run a command as the user, or as root with None."""
        home = account.pw_dir if account else str(self.root / "root")
        options = {"env": {**self.env, "HOME": home, **(env or {})}, "cwd": "/"}
        if account:
            groups = os.getgrouplist(account.pw_name, account.pw_gid)
            options |= {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": groups}
        return options

    def run(self, *args, user=None, env=None, prefix=(), **options):
        done = subprocess.run(
            [*prefix, self.bin / "agentctl", *args],
            capture_output=True,
            encoding="utf-8",
            timeout=120,
            **{**self.as_user(user, env), **options},
        )
        assert "Traceback" not in done.stderr, done.stderr
        return Result(done.args, done.returncode, done.stdout, done.stderr)

    def start(self, command, user=None, env=None, **options):
        """Start a process that ends with the test."""
        self._processes.append(subprocess.Popen(command, **self.as_user(user, env), **options))
        return self._processes[-1]

    def start_agentd(self, prefix=()):
        daemon = self.start([*prefix, self.bin / "agentd", "serve"])
        wait_for(lambda: is_listening(self.socket), "agentd")
        return daemon

    def close(self):
        for process in self._processes:
            process.kill()
            process.wait()
        for login in self._users:
            # userdel leaves it behind.
            Path("/var/spool/cron/crontabs", login).unlink(missing_ok=True)
            self._system("userdel", "-f", login)
        for group in self._groups:
            self._system("groupdel", group)
        shutil.rmtree(self.root)

    def _system(self, *command):
        # Another test may hold the lock on the user database for a moment.
        def done():
            return not subprocess.run(command, env=self.env, capture_output=True).returncode

        wait_for(done, command, seconds=10)
