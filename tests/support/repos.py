"""Real git repositories, with commits at chosen times."""

import os
import subprocess
import time

HOUR = 3600
WEEK = 168
ODD_NAMES = ["with space", "line\nbreak", "-dash", ":(glob)*", "naïve", "tab\t", "R100"]


def ago(hours):
    return int(time.time() - hours * HOUR)


class Repo:
    def __init__(self, path, *options):
        self.path = path
        path.mkdir(parents=True, exist_ok=True)
        self.env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1", "HOME": "/nonexistent"}
        for who in ("AUTHOR", "COMMITTER"):
            self.env |= {f"GIT_{who}_NAME": "test", f"GIT_{who}_EMAIL": "test@example.com"}
        if not (path / ".git").exists():
            self.git("init", "-b", "main", *options)

    def git(self, *args, check=True, stdin=None, **env):
        command = ["git", "-c", "protocol.file.allow=always", *args]
        done = subprocess.run(
            command, cwd=self.path, env=self.env | env, input=stdin, capture_output=True
        )
        assert not (check and done.returncode), done.stderr
        return os.fsdecode(done.stdout).rstrip("\n")

    def write(self, *names, text=None, hours=None):
        for name in names:
            path = self.path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text or f"{name!a} {time.time_ns()}\n")
            if hours is not None:
                os.utime(path, (ago(hours), ago(hours)))

    def commit(self, *names, hours=0):
        self.write(*names, hours=hours)
        self.git("add", "-A")
        self.git("commit", "-m", "Change", GIT_COMMITTER_DATE=f"@{ago(hours)} +0000")
        return self.git("rev-parse", "HEAD")


def changes(box, **options):
    items = box.items("ws.changes", **options)
    found = {item["path"]: (item["change"], item["commit"]) for item in items}
    assert len(found) == len(items)
    return found
