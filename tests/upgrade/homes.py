"""An agent's home, driven only by commands and by what `apply` wrote, so by any release."""

import json
import re
import shlex
import tomllib
from pathlib import Path

import yaml

from tests.support.dreaming import ANCHOR
from tests.support.learning import ScriptedModel, settle
from tests.support.runtimes import BIN
from tests.support.thinking import script_run
from tests.support.transcripts import SESSION, ago, line

CANDIDATES = ".cache/agentctl/turn-review-candidates.jsonl"


class AgentHome:
    """A real user. It has what `ScriptedModel` and the transcript writers need of a sandbox."""

    def __init__(self, cron, runtimes, name, runtime="claude", **fields):
        self.cron, self.machine, self.name, self.runtime = cron, cron.machine, name, runtime
        self.account = self.machine.add_user(name)
        self.root = self.home = Path(self.account.pw_dir)
        self.folder = runtimes.for_user(self.machine, self.account, runtime).root
        self.env = {}
        self.model = script_run(ScriptedModel(self))
        _, *arguments = shlex.split(self.env["AGENTCTL_MODEL_COMMAND"])
        self.machine.write_entry(
            name,
            user=self.account.pw_name,
            runtime=runtime,
            runtime_command=str(BIN / runtime),
            model_command=shlex.join([str(self.machine.bin / "python"), *arguments]),
            **fields,
        )

    def write(self, path, content):
        return self.machine.write(self.account, path, content)

    def run(self, *words):
        done = self.cron.run(*words, user=self.account)
        assert done.returncode == 0, (words, done.stdout, done.stderr)
        return done

    def execute(self, words, payload=None):
        """With no more of an environment than cron gives. Gives what it printed."""
        done = self.cron.execute(self.account, *words, input=json.dumps(payload).encode())
        assert (done.returncode, done.stderr) == (0, b""), words
        settle(self)
        return done.stdout.decode()

    def propose(self, id, reply, kind="skill"):
        """The next dream-cycle makes `reply` of it."""
        idea = {"id": id, "kind": kind, "title": id, "idea": id, "created_at": ago(seconds=1)}
        source = {"runtime": self.runtime, "session_id": SESSION, "anchor": ANCHOR}
        path = self.home / CANDIDATES
        earlier = path.read_bytes() if path.exists() else b""
        self.write(path, earlier + line({**idea, **source, "cwd": "/srv/app"}))
        self.model.script("compose", reply)

    def learn(self, id, reply, kind="skill"):
        self.propose(id, reply, kind)
        self.run("dream", "run", "self")

    def statuses(self):
        return {row["id"]: row["status"] for row in self.run("candidates", "self").items}

    def cron_commands(self, containing):
        lines = self.cron.table(self.account).decode().splitlines()
        return [["/bin/sh", "-c", it.split(None, 5)[5]] for it in lines if containing in it]

    def hooks(self):
        """Each as (event, words), in the way that its runtime starts it."""
        match self.runtime:
            case "claude":
                return [
                    (event, ["/bin/sh", "-c", hook["command"]])
                    for event, groups in self._read("settings.json")["hooks"].items()
                    for group in groups
                    for hook in group["hooks"]
                ]
            case "hermes":
                return [
                    (event, shlex.split(hook["command"]))
                    for event, hooks in self._read("config.yaml")["hooks"].items()
                    for hook in hooks
                ]
            case "codex":
                return [("notify", [*self._read("config.toml")["notify"], "{}"])]
            case "opencode":
                return [("idle", _words(**self._constant("plugins/agentctl-turn-review.js")))]
            case "pi":
                turn = self._constant("extensions/agentctl-turn-review.ts")
                hooks = [*self._constant("extensions/agentctl-think.ts").items(), ("turn", turn)]
                return [(event, _words(**hook)) for event, hook in hooks]

    def mcp_server(self):
        file, key = {
            "claude": (self.home / ".claude.json", "mcpServers"),
            "pi": ("mcp.json", "mcpServers"),
            "hermes": ("config.yaml", "mcp_servers"),
            "codex": ("config.toml", "mcp_servers"),
            "opencode": ("opencode.jsonc", "mcp"),
        }[self.runtime]
        entry = self._read(file)[key]["agentctl"]
        if self.runtime == "opencode":
            return _words(entry["command"], entry["environment"])
        return _words([entry["command"], *entry["args"]], entry["env"])

    def _read(self, name):
        path = self.folder / name
        parse = {".yaml": yaml.safe_load, ".toml": tomllib.loads}.get(path.suffix, json.loads)
        return parse(path.read_text())

    def _constant(self, name):
        return json.loads(re.search(r"const hooks? = (.*);", (self.folder / name).read_text())[1])


def _words(words, env):
    return ["env", *map("=".join, env.items()), *words]
