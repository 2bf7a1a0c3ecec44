"""A network of hosts on one machine, each with a real sshd and agentd. These need root.

A host has network, mount and process namespaces of its own, and scratch folders in place of /etc,
/home, /root, /run and others. So its users, its sudo rules and its /etc/agentctl are real and at
their usual paths, and none of them touches the machine. The first host is `network.control`.

    far = network.add_host("far")
    far.add_agent("ada")
    network.enrol(far)
    network.control.run("sessions", "ada", "list")
"""

import json
import os
import pwd
import shlex
import shutil
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

from tests.support.sandbox import Result
from tests.support.system import SYSTEM_PATH, open_folder, require, require_root_and, wait_for

SCRATCH = ("etc", "home", "root", "run", "usr/local", "var/log", "var/spool", "opt")
FROM_ETC = (
    *("alternatives", "debian_version", "default/useradd", "ld.so.cache", "localtime"),
    *("login.defs", "os-release", "pam.d", "protocols", "python3*", "security", "services"),
    *("shells", "ssl/openssl.cnf"),
)
SSHD_CONFIG = """\
HostKey /etc/ssh/ssh_host_ed25519_key
PasswordAuthentication no
KbdInteractiveAuthentication no
Subsystem sftp internal-sftp
"""
OPERATOR = "op"


class Host:
    def __init__(self, network, name):
        self.network, self.name, self.address = network, name, None
        self.root = network.root / name
        self.config = self.path("/etc/agentctl")
        self.sshd = self.agentd = None
        self._processes = []
        self._furnish()
        mounts = [f"mount -n --bind {self.root / each} /{each}" for each in SCRATCH]
        script = [*mounts, f"hostname {name}", "ip link set lo up", "echo up"]
        # Its first process ends when we close its input, and takes every other with it.
        script.append("exec env --ignore-signal=CHLD cat")
        namespaces = ["--net", "--mount", "--uts", "--pid", "--fork", "--mount-proc"]
        self._init = subprocess.Popen(
            ["unshare", *namespaces, "sh", "-ec", "\n".join(script)],
            env={"PATH": SYSTEM_PATH},
            cwd="/",
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        require(self._init.stdout.readline(), "leave to make namespaces")
        self.pid = child_of(self._init)

    def path(self, path):
        """Where one of the host's files is, seen from outside."""
        return self.root / str(path).lstrip("/")

    def write(self, path, content, user=None, mode=0o644):
        """Write a file of root's; or, given a user, one of theirs under their home."""
        path = self.path(Path(user.pw_dir, path) if user else path)
        new = [folder for folder in path.parents if not folder.exists()]
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        path.chmod(mode)
        for each in (path, *new) if user else ():
            os.chown(each, user.pw_uid, user.pw_gid)
        return path

    def account(self, login):
        rows = (line.split(":") for line in self.path("/etc/passwd").read_text().splitlines())
        row = next(row for row in rows if row[0] == login)
        return pwd.struct_passwd([*row[:2], int(row[2]), int(row[3]), *row[4:]])

    def add_user(self, login):
        """A user of this host alone, with a 0700 home."""
        options = "-m -l -s /bin/sh -p * -K UID_MIN=50000 -K GID_MIN=50000 -K HOME_MODE=0700"
        self.check("useradd", *options.split(), login)
        return self.account(login)

    def add_agent(self, name, runtime="claude", **fields):
        """A user, and its entry both here and on the control host, as `apply` leaves them."""
        account, control = self.add_user(name), self.network.control
        if self is not control:
            fields["host"] = self.name
        for host in {self, control}:
            host.write_entry(name, runtime=runtime, **fields)
        return account

    def write_entry(self, name, **fields):
        self.write(f"/etc/agentctl/agents/{name}.yaml", json.dumps({"schema": 1, **fields}))

    def command(self, *words, user=None, env=None):
        """The words that run a program on this host, as root or as the given account."""
        user = user or self.account("root")
        enter = ["nsenter", "-t", self.pid, "--net", "--mount", "--uts", "--pid"]
        become = ["setpriv", "--reuid", user.pw_uid, "--regid", user.pw_gid, "--init-groups"]
        names = {"HOME": user.pw_dir, "USER": user.pw_name, "LOGNAME": user.pw_name}
        variables = {"PATH": SYSTEM_PATH, "LANG": "C.UTF-8", **names, **(env or {})}
        clean = ["env", "-i", *(f"{name}={value}" for name, value in variables.items())]
        return list(map(str, [*enter, *(become if user.pw_uid else []), *clean, *words]))

    def execute(self, *words, user=None, env=None, **options):
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        done = subprocess.run(
            self.command(*words, user=user, env=env),
            env={"PATH": SYSTEM_PATH},
            capture_output=True,
            **{"encoding": "utf-8", "timeout": 120, **options},
        )
        return Result(done.args, done.returncode, done.stdout, done.stderr)

    def check(self, *words, **options):
        done = self.execute(*words, **options)
        assert done.returncode == 0, (words, done.stdout, done.stderr)
        return done

    def run(self, *args, **options):
        """agentctl, as root unless a `user` is given."""
        return _without_traceback(self.execute("agentctl", *args, **options))

    def sudo(self, *args, **options):
        """`sudo agentctl`, as the operator."""
        done = self.execute("sudo", "-n", "agentctl", *args, user=self.operator, **options)
        return _without_traceback(done)

    def start(self, *words, user=None, env=None, **options):
        """Start a process that ends with the host."""
        command = self.command(*words, user=user, env=env)
        options.setdefault("stdin", subprocess.DEVNULL)
        self._processes.append(subprocess.Popen(command, env={"PATH": SYSTEM_PATH}, **options))
        return self._processes[-1]

    def stop(self, process):
        with suppress(ProcessLookupError):
            os.kill(child_of(process), signal.SIGKILL)
        _wait_out(process)

    def pause(self, process):
        """It stays there, and answers nothing."""
        os.kill(child_of(process), signal.SIGSTOP)

    def resume(self, process):
        os.kill(child_of(process), signal.SIGCONT)
        # nsenter stops when its child does.
        process.send_signal(signal.SIGCONT)

    def cut_ssh(self):
        """Its sshd ends, and so do the connections that others keep open to it."""
        sessions = descendants_of(child_of(self.sshd))
        self.stop(self.sshd)
        for pid in sessions:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    def start_sshd(self):
        """Its log is /var/log/sshd.log."""
        if self.sshd and self.sshd.poll() is None:
            self.stop(self.sshd)
        self.path("/run/sshd.pid").unlink(missing_ok=True)
        self.sshd = self.start("/usr/sbin/sshd", "-D", "-E", "/var/log/sshd.log")
        wait_for(self.path("/run/sshd.pid").exists, f"sshd on {self.name}")

    def start_agentd(self):
        self.agentd = self.start("agentd", "serve", stderr=self.path("/var/log/agentd").open("w"))
        wait_for(lambda: "listening" in self.path("/var/log/agentd").read_text(), "agentd")

    def new_host_key(self, kind="ed25519"):
        """sshd takes it up when it is started again."""
        path = self.path(f"/etc/ssh/ssh_host_{kind}_key")
        path.unlink(missing_ok=True)
        return make_key(path, kind)

    @property
    def host_key(self):
        return self.path("/etc/ssh/ssh_host_ed25519_key.pub").read_text().strip()

    @property
    def fingerprint(self):
        return fingerprint_of(self.path("/etc/ssh/ssh_host_ed25519_key.pub"))

    def close(self):
        self._init.stdin.close()
        for process in (*self._processes, self._init):
            _wait_out(process)
        self._init.stdout.close()

    def _furnish(self):
        for folder in (*SCRATCH, "etc/agentctl/agents", "etc/skel", "run/sshd", "usr/local/bin"):
            self.path(folder).mkdir(parents=True, exist_ok=True)
        self.path("/root").chmod(0o700)
        wanted = [f".{path}" for pattern in FROM_ETC for path in Path("/etc").glob(pattern)]
        subprocess.run(["cp", "-a", "--parents", *wanted, self.root], cwd="/", check=True)
        for name in ("passwd", "group"):
            rows = [line.split(":") for line in Path("/etc", name).read_text().splitlines()]
            system = [row for row in rows if not 1000 <= int(row[2]) < 65534]
            system = [row for row in system if not row[0].startswith("agentctl")]
            self.write(f"/etc/{name}", "".join(":".join(row) + "\n" for row in system))
        self.write("/etc/shadow", "root:*:20000::::::\n", mode=0o600)
        self.write("/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files\n")
        self.write("/etc/hosts", f"127.0.0.1 localhost {self.name}\n")
        rules = f'Defaults secure_path="{SYSTEM_PATH}"\n{OPERATOR} ALL=(ALL) NOPASSWD: ALL\n'
        self.write("/etc/sudoers", f"{rules}root ALL=(ALL) ALL\n", mode=0o440)
        self.write("/etc/ssh/sshd_config", SSHD_CONFIG)
        self.new_host_key()
        for program in ("agentctl", "agentd"):
            self.path(f"/usr/local/bin/{program}").symlink_to(self.network.bin / program)


class Network:
    """Each host has the user `op`, with sudo. The control host's `op` may log in to all of them."""

    def __init__(self, bin):
        require_root_and("sshd", "ssh", "ssh-keygen", "sudo", "ip", "unshare", "nsenter", "setpriv")
        self.bin, self.root, self.hosts = bin, open_folder(), []
        self.control = control = self._new_host("control")
        control.address = "192.0.2.1"
        _ip(control, "link add lan type bridge", "addr add 192.0.2.1/24 dev lan", "link set lan up")
        key = make_key(self.root / "operator_key")
        self.operator_key = key.with_suffix(".pub").read_text()
        control.write(".ssh/id_ed25519", key.read_bytes(), control.operator, mode=0o600)

    def add_host(self, name, behind=None, agentd=True):
        """A host that is not enrolled yet. One `behind` another can be reached only from there."""
        host, number = self._new_host(name), len(self.hosts)
        near, link = behind or self.control, f"to{number}"
        host.address = f"198.51.100.{number}" if behind else f"192.0.2.{number}"
        _ip(near, f"link add {link} type veth peer name eth0 netns {host.pid}")
        if behind:
            _ip(near, f"addr add 198.51.100.1 peer {host.address} dev {link}")
        else:
            _ip(near, f"link set {link} master lan")
        _ip(near, f"link set {link} up")
        _ip(host, f"addr add {host.address}/24 dev eth0", "link set eth0 up")
        with near.path("/etc/hosts").open("a") as names:
            names.write(f"{host.address} {name}\n")
        host.write(".ssh/authorized_keys", self.operator_key, host.operator)
        host.start_sshd()
        if agentd:
            host.start_agentd()
        return host

    def enrol(self, host, **fields):
        """Leave both hosts as `hosts enrol` does."""
        control = self.control
        key = control.path("/etc/agentctl/ssh/relay_key")
        if not key.exists():
            key.parent.mkdir()
            make_key(key)
        with (key.parent / "known_hosts").open("a") as pins:
            pins.write(f"{host.name} {host.host_key}\n")
        entry = {"schema": 1, "address": host.address, **fields}
        control.write(f"/etc/agentctl/hosts/{host.name}.yaml", json.dumps(entry))
        control.write("/etc/agentctl/host.yaml", json.dumps({"schema": 1, "name": "control"}))
        here = {"schema": 1, "name": host.name, "peers": ["control"]}
        host.write("/etc/agentctl/host.yaml", json.dumps(here))
        host.check(*shlex.split("useradd -r -s /bin/sh -p * -d /etc/agentctl/relay agentctl-relay"))
        forced = 'restrict,command="/usr/local/bin/agentd relay --peer control"'
        public = key.with_suffix(".pub").read_text()
        host.write("/etc/agentctl/relay/.ssh/authorized_keys", f"{forced} {public}")

    def close(self):
        for host in self.hosts:
            host.close()
        shutil.rmtree(self.root)

    def _new_host(self, name):
        self.hosts.append(host := Host(self, name))
        host.operator = host.add_user(OPERATOR)
        return host


def child_of(process):
    """nsenter and unshare stay outside, and run the program as their only child."""
    children = Path(f"/proc/{process.pid}/task/{process.pid}/children")
    return int(wait_for(children.read_text, "a process to start"))


def _wait_out(process):
    """nsenter stops itself soon after its child is stopped, even if that has since been killed."""

    def has_ended():
        process.send_signal(signal.SIGCONT)
        return process.poll() is not None

    wait_for(has_ended, f"process {process.pid} to end", seconds=120)


def descendants_of(pid):
    with suppress(FileNotFoundError):
        children = map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())
        return [it for child in children for it in (child, *descendants_of(child))]
    return []


def make_key(path, kind="ed25519"):
    subprocess.run(["ssh-keygen", "-q", "-t", kind, "-N", "", "-C", "", "-f", path], check=True)
    return path


def fingerprint_of(path):
    return subprocess.check_output(["ssh-keygen", "-lf", path], text=True).split()[1]


def _ip(host, *commands):
    # Only its network: a pid that names another host must mean what it does out here.
    enter = ["nsenter", "-t", str(host.pid), "--net", "ip", "-batch", "-"]
    subprocess.run(enter, input="\n".join(commands).encode(), env={"PATH": SYSTEM_PATH}, check=True)


def _without_traceback(done):
    assert "Traceback" not in done.stderr, done.stderr
    return done
