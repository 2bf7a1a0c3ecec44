"""Debian's cron for the users of a `Machine`, in a mount namespace that hides every other table."""

import subprocess

from tests.support.system import require, require_root_and

_PRIVATE = """
mount -n -t tmpfs tmpfs /var/spool/cron
install -d -m 1730 -g crontab /var/spool/cron/crontabs
mount -n -t tmpfs tmpfs /run
[ ! -d /etc/cron.d ] || mount -n -t tmpfs -o mode=755 tmpfs /etc/cron.d
[ ! -f /etc/crontab ] || mount -n --bind /dev/null /etc/crontab
echo up
exec cat
"""


class Cron:
    """Anything that may touch a crontab goes through this, and not through the machine."""

    def __init__(self, machine):
        require_root_and("cron", "crontab", "unshare", "nsenter", "setpriv")
        self.machine = machine
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._holder = machine.start(["unshare", "--mount", "sh", "-ec", _PRIVATE], **pipes)
        require(self._holder.stdout.readline(), "leave to make a mount namespace")

    def run(self, *args, user=None, env=None):
        """agentctl, as root unless a `user` is given."""
        home = {"HOME": user.pw_dir} if user else {}
        return self.machine.run(*args, prefix=self.enter(user), env=home | (env or {}))

    def table(self, user):
        """None when the user has none."""
        done = self.execute(user, "crontab", "-l")
        assert done.returncode == 0 or b"no crontab" in done.stderr, done.stderr
        return None if done.returncode else done.stdout

    def install(self, user, table):
        self.execute(user, "crontab", "-", input=table).check_returncode()

    def execute(self, user, *words, **options):
        env = {"PATH": "/usr/bin:/bin", "HOME": user.pw_dir}
        return subprocess.run([*self.enter(user), *words], env=env, capture_output=True, **options)

    def start(self):
        """Jobs end with the daemon, which is the first process of a namespace of their own."""
        self.machine.start([*self.enter(), "unshare", "--pid", "--kill-child", "cron", "-f"])

    def enter(self, user=None):
        """The words before a command that run it in the namespace."""
        enter = ["nsenter", "--mount", "-t", str(self._holder.pid)]
        if not user:
            return enter
        ids = [f"--reuid={user.pw_uid}", f"--regid={user.pw_gid}", "--init-groups"]
        return [*enter, "setpriv", *ids]
