"""A throwaway Debian host with a real systemd, in namespaces of its own. See `boot`."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

from tests.support.sandbox import Result
from tests.support.system import SYSTEM_PATH, require, require_root_and, wait_for
from tests.support.transcripts import PROJECT, SESSION, line, user

BOOT = Path(__file__).with_name("boot")
ENV = {"PATH": SYSTEM_PATH, "LANG": "C.UTF-8", "HOME": "/root"}
NAMESPACES = ["--mount", "--pid", "--net", "--uts", "--ipc", "--cgroup"]


def own_cgroup():
    mounts = [row.split() for row in Path("/proc/mounts").read_text().splitlines()]
    tops = [row[1] for row in mounts if row[2] == "cgroup2" and row[3].startswith("rw")]
    require(tops, "a writable cgroup2 hierarchy")
    return tops[0] + Path("/proc/self/cgroup").read_text().partition("0::")[2].strip()


class DebianHost:
    def __init__(self, name, folder):
        require_root_and("systemctl", "dpkg", "unshare", "nsenter", "setpriv")
        self.name = name
        (root := folder / name).mkdir()
        # systemd takes charge of the cgroup that it starts in.
        self._cgroup = Path(tempfile.mkdtemp(prefix="agentctl-", dir=own_cgroup()))
        self._cgroup.chmod(0o755)
        join = ["sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', self._cgroup]
        unshare = ["setpriv", "--pdeathsig=KILL", "unshare", *NAMESPACES, "--kill-child"]
        self._process = subprocess.Popen(
            [*join, *unshare, BOOT, root, name], env=ENV, stdin=subprocess.DEVNULL, umask=0o022
        )

    def wait_until_up(self):
        children = Path(f"/proc/{self._process.pid}/task/{self._process.pid}/children")

        def init():
            assert self._process.poll() is None, "the host did not boot"
            pid = children.read_text().strip()
            return pid and Path(f"/proc/{pid}/comm").read_text() == "systemd\n" and pid

        # Only systemd's pid is known to be past the change of root.
        self.pid = wait_for(init, "systemd")
        wait_for(lambda: self.succeeds("systemctl is-active systemd-journald test.target"), "boot")

    def command(self, script, user=None):
        login = ["runuser", "-u", user, "--"] if user else []
        return ["nsenter", "-t", self.pid, *NAMESPACES, *login, "sh", "-ec", script]

    def run(self, script, user=None, input=b"", check=True):
        done = subprocess.run(
            self.command(script, user), env=ENV, input=input, capture_output=True, timeout=240
        )
        result = Result(script, done.returncode, done.stdout.decode(), done.stderr.decode())
        assert not (check and done.returncode), f"{script}\n{result.stdout}\n{result.stderr}"
        return result

    def output(self, script, user=None):
        return self.run(script, user).stdout.strip()

    def succeeds(self, script, user=None):
        return self.run(script, user, check=False).returncode == 0

    def write(self, path, content, user=None):
        content = content if isinstance(content, bytes) else content.encode()
        self.run(f"mkdir -p '{Path(path).parent}'; cat >'{path}'", user, content)

    def install(self, package):
        self.write("/tmp/agentctl.deb", package.read_bytes())
        return self.run("dpkg -i /tmp/agentctl.deb; rm /tmp/agentctl.deb")

    def add_user(self, name):
        """With a 0700 home, and one prompt that names the user."""
        self.run(f"useradd -m -K HOME_MODE=0700 -s /bin/sh -p '*' {name}")
        self.write(f"/home/{name}/{PROJECT}/{SESSION}.jsonl", line(user(f"pear of {name}")), name)

    def write_entry(self, name, **fields):
        entry = {"schema": 1, "runtime": "claude", **fields}
        self.write(f"/etc/agentctl/agents/{name}.yaml", json.dumps(entry))

    def close(self):
        self._process.kill()
        self._process.wait()
        wait_for(lambda: "populated 0" in (self._cgroup / "cgroup.events").read_text(), "the end")
        for folder, _, _ in os.walk(self._cgroup, topdown=False):
            os.rmdir(folder)
