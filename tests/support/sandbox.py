"""A scratch home, and two ways to ask it: in this process, and through the installed command."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from agentctl.core.home import Home
from agentctl.store.applied import Installed, record_path, render_record
from agentctl.verbs.answer import to_json
from agentctl.verbs.table import answer, make_query
from tests.support import warm

REPO = Path(__file__).parents[2]
SAMPLE = REPO / "agentctl/sample/home"
FIXTURES = REPO / "tests/fixtures"
PUBLIC = REPO.parent / "shared/data/public"
COMMAND = Path(sys.executable).parent / "agentctl"


class Result(subprocess.CompletedProcess):
    def json(self):
        return json.loads(self.stdout)

    @property
    def items(self):
        return self.json()["items"]


class Sandbox:
    def __init__(self, root, is_warm=False):
        self.root, self.is_warm = root, is_warm
        self.home = root / "home"
        self.workspace = root / "work"
        for folder in (self.home, self.workspace, root / "tmp"):
            folder.mkdir(exist_ok=True)
        self.env = {
            "HOME": str(self.home),
            "PATH": os.environ["PATH"],
            "TMPDIR": str(root / "tmp"),
            "LANG": "C.UTF-8",
            "TZ": "UTC",
            "AGENTCTL_CONFIG_DIR": str(root / "etc"),
            "AGENTCTL_SOCKET": str(root / "agentd.sock"),
        }

    def with_home(self, source):
        """Copy a home in. The files get new mtimes, and write bits whatever the source has."""
        for path in Path(source).rglob("*"):
            if path.is_file():
                target = self.home / path.relative_to(source)
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, target)
        return self

    def with_sample(self):
        return self.with_home(SAMPLE)

    def as_if_applied(self):
        """Only the record of it, without which no hook, scheduled night or MCP call writes."""
        installed = Installed(runtime="claude", root=str(self.home / ".claude"))
        self.write(record_path(self.home), render_record([installed]))
        return self

    def write(self, path, content):
        """Write a file under the home, or at an absolute path."""
        path = self.home / path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def ask(self, verb, **options):
        """The JSON document of a verb, answered in this process."""
        home = Home(agent="self", path=self.home, workspace=self.workspace, env=self.env)
        return json.loads(to_json(answer(home, make_query(verb, options))))

    def items(self, verb, **options):
        document = self.ask(verb, **options)
        assert document["errors"] == [], document["errors"]
        return document["items"]

    def run(self, *args, env=None, prefix=(), timeout=120, **options):
        words = list(map(os.fsdecode, [*prefix, COMMAND, *args]))
        env = {name: os.fsdecode(value) for name, value in (self.env | (env or {})).items()}
        start = {"env": env, "cwd": self.workspace, "timeout": timeout}
        if self.is_warm and not (prefix or options) and warm.can_run(words, env):
            done = warm.run(words, **start)
        else:
            done = subprocess.run(words, capture_output=True, encoding="utf-8", **start, **options)
        assert "Traceback" not in done.stderr
        return Result(done.args, done.returncode, done.stdout, done.stderr)
