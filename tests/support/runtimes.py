"""The real runtimes, from `.ci/install-runtimes`, talking to a scripted model.

    def test_it(box, runtimes, model_server):
        claude = runtimes.in_sandbox(box, "claude")      # or .for_user(machine, account, "pi")
        model_server.script(claude.bash("ls"), "Done.")
        assert claude.prompt("List the files").stdout == "Done.\\n"

A test that uses either fixture runs in a network namespace with only loopback, and so does every
process that it starts from then on: `box.run`, `machine.run`, hooks and daemons. This needs root.
"""

import ctypes
import json
import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
import tomlkit
import yaml

from tests.support import codex
from tests.support.model_server import ModelServer, ToolCall
from tests.support.system import SYSTEM_PATH, require, require_root_and

FOLDER = Path(os.environ.get("TEST_RUNTIMES_DIR") or "/tmp/agentctl-test-runtimes")
BIN = FOLDER / "bin"
NAMES = ("claude", "pi")
KEY = "made-up-key"
# What pi uses when no model is named.
PI_MODEL = "claude-sonnet-4-6"

_ROOTS = {
    "claude": ".claude",
    "pi": ".pi/agent",
    "hermes": ".hermes",
    "codex": ".codex",
    "copilot": ".copilot",
    "opencode": ".config/opencode",
}
_SHELL_TOOLS = {"claude": "Bash", "hermes": "terminal"}
_CLONE_NEWNET = 0x40000000


@contextmanager
def only_loopback():
    """Moves this thread, whose later threads and children follow it."""
    require_root_and("ip")
    libc = ctypes.CDLL(None)
    with open("/proc/thread-self/ns/net") as outside:
        require(libc.unshare(_CLONE_NEWNET) == 0, "the right to make a network namespace")
        try:
            subprocess.run(["ip", "link", "set", "lo", "up"], env={"PATH": SYSTEM_PATH}, check=True)
            yield
        finally:
            assert libc.setns(outside.fileno(), _CLONE_NEWNET) == 0


def login_files(name, url):
    """By path under the runtime's own folder. A stored login is all that cron and workers have."""
    if name == "claude":
        env = {
            "ANTHROPIC_API_KEY": KEY,
            "ANTHROPIC_BASE_URL": url,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        }
        return {"settings.json": {"env": env, "permissions": {"allow": ["Bash", "Read", "Skill"]}}}
    if name == "hermes":
        model = {"provider": "custom", "api_mode": "anthropic_messages", "default": PI_MODEL}
        login = {"base_url": url, "api_key": KEY, "context_length": 200_000}
        no_downloads = {"tirith_enabled": False, "allow_lazy_installs": False}
        # As a user who has answered its question about hooks.
        rest = {"hooks_auto_accept": True, "security": no_downloads}
        # Probing for these is a third of its start-up.
        rest["agent"] = {"environment_probe": False, "disabled_toolsets": ["vision", "browser"]}
        return {"config.yaml": {"model": model | login, **rest}}
    if name == "codex":
        return {"config.toml": codex.settings(url, KEY)}
    if name == "copilot":
        provider = {"name": "anthropic", "type": "anthropic", "baseUrl": url, "apiKey": KEY}
        names = (PI_MODEL, "claude-haiku-4-5", "claude-opus-4-5", "claude-opus-4-6")
        models = [{"provider": "anthropic", "id": it} for it in names]
        return {
            "providers.json": {"providers": [provider], "models": models},
            "settings.json": {"model": f"anthropic/{PI_MODEL}"},
        }
    if name == "opencode":
        provider = {"anthropic": {"options": {"baseURL": f"{url}/v1", "apiKey": KEY}}}
        # As if it had fetched its plugin library. Offline, it would wait a minute for that.
        fetched = {"dependencies": {"@opencode-ai/plugin": "*"}}
        return {
            "opencode.json": {"provider": provider, "model": f"anthropic/{PI_MODEL}"},
            "package-lock.json": {"packages": {"": fetched}},
            "node_modules/.package-lock.json": {},
        }
    return {
        "auth.json": {"anthropic": {"type": "api_key", "key": KEY}},
        "models.json": {"providers": {"anthropic": {"baseUrl": url}}},
        "settings.json": {"defaultProvider": "anthropic", "defaultModel": PI_MODEL},
    }


class Agent:
    """One runtime, logged in, in one home."""

    def __init__(self, name, root, options):
        self.name = name
        self.root = root
        self._options = options

    def bash(self, command):
        """A reply for the model server that has this runtime run a command."""
        if self.name == "codex":
            return ToolCall("exec_command", {"cmd": command, "login": False})
        if self.name == "copilot":
            return ToolCall("bash", {"command": command, "description": "Run it"})
        return ToolCall(_SHELL_TOOLS.get(self.name, "bash"), {"command": command})

    def prompt(self, text, *args, **options):
        """One headless session, which must succeed."""
        if self.name == "hermes":
            done = self.run("chat", "--quiet", *args, "--query", text, **options)
        elif self.name == "codex":
            done = self.run("exec", "--skip-git-repo-check", *args, "-", input=text, **options)
        elif self.name == "copilot":
            done = self.run("--silent", "--allow-all-tools", *args, input=text, **options)
        else:
            # With a title, opencode makes no second call to think one up.
            start = ["run", "--title", "Work"] if self.name == "opencode" else ["-p"]
            done = self.run(*start, *args, input=text, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done

    def run(self, *args, input="", env=None, **options):
        base = self._options()
        return subprocess.run(
            [BIN / self.name, *args],
            input=input,
            capture_output=True,
            encoding="utf-8",
            timeout=120,
            **{**base, "env": {**base["env"], **(env or {})}, **options},
        )


class Runtimes:
    """Each method logs a runtime in, and puts the runtimes on the PATH of the box or machine.

    They write the runtime's `settings.json`, so call them before anything else edits it.
    """

    def __init__(self, server):
        self.server = server

    def in_sandbox(self, box, name, root=None):
        """Sessions start in `box.workspace`, with `box.env` as it is by then."""
        root = self._log_in(name, box.home, root, box.write, box.env)
        return Agent(name, root, lambda: {"env": box.env, "cwd": box.workspace})

    def for_user(self, machine, account, name, root=None):
        """Sessions start in the user's home, as the user."""
        home = Path(account.pw_dir)
        root = self._log_in(
            name, home, root, lambda path, text: machine.write(account, path, text), machine.env
        )
        return Agent(name, root, lambda: machine.as_user(account) | {"cwd": home})

    def _log_in(self, name, home, root, write, env):
        root = home / (root or _ROOTS[name])
        for path, content in login_files(name, self.server.url).items():
            dump = {".yaml": yaml.dump, ".toml": tomlkit.dumps}.get(Path(path).suffix)
            write(root / path, dump(content) if dump else json.dumps(content, indent=2) + "\n")
        env["PATH"] = f"{BIN}:{env['PATH']}"
        return root


@pytest.fixture
def model_server():
    with only_loopback():
        server = ModelServer()
        yield server
        server.close()


@pytest.fixture
def runtimes(model_server):
    require((FOLDER / "packages.installed").exists(), "the runtimes: run .ci/install-runtimes")
    return Runtimes(model_server)
