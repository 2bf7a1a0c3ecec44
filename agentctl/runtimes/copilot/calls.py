"""One model call through `copilot`, with its prompt on stdin.

No option keeps Copilot from storing the session, or from starting the user's hooks, plugins and MCP
servers. So each call has a COPILOT_HOME of its own, which holds only the login and then goes.
"""

import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

import msgspec

from agentctl.core.home import Home
from agentctl.core.jsonl import salvage
from agentctl.core.locks import Locked, hold, locked
from agentctl.core.problems import Problems
from agentctl.core.writes import storing
from agentctl.runtimes.calls import Invocation, Response, token_count
from agentctl.runtimes.copilot import config
from agentctl.runtimes.settings import Settings, as_object, as_text
from agentctl.store.places import state_dir

_FLAGS = (
    # An empty list would mean all of them. No tool has this name.
    "--available-tools=none",
    "--no-custom-instructions",
    "--disable-builtin-mcps",
    "--no-ask-user",
    "--no-remote-export",
    "--output-format=json",
    "--log-level=none",
)
_SETTINGS_KEPT = ("model", "proxyUrl", "proxyKerberosServicePrincipal", "storeTokenPlaintext")
_SWITCHES = {"disableAllHooks": True, "memory": False, "autoUpdate": False}
# What a hook inherits from its session, and what would make Copilot trust the folder that it is in.
_LEFT_OUT = re.compile(
    r"COPILOT_(LOADER_PID|CLI_RESOLVED_DIST_DIR|AGENT_SESSION_ID|ALLOW_ALL|SKILLS_DIRS)"
    r"|(GITHUB_)?COPILOT_PROMPT_MODE_\w+"
)
_USAGE_FILE = "usage.json"
_IN_USE = "agentctl.lock"


def invocation(home: Home, model: str | None) -> Invocation:
    settings = config.user_settings(home, Problems(home.agent))
    folder = state_dir(home.path) / "copilot-call" / os.urandom(8).hex()
    env = {name: value for name, value in home.env.items() if not _LEFT_OUT.fullmatch(name)}
    env["COPILOT_HOME"] = str(folder)
    if os.path.exists(providers := config.providers_file(home)):
        env[config.PROVIDERS_VARIABLE] = str(providers)
    kept = {key: settings[key] for key in _SETTINGS_KEPT if key in settings}
    files = {config.SETTINGS_FILE: kept | _SWITCHES, config.STATE_FILE: config.stored_login(home)}
    choice = [f"--model={model}"] if model else []
    return Invocation(
        [*_FLAGS, f"--usage-output-file={folder / _USAGE_FILE}", *choice],
        env,
        around=_holding(home, folder, files),
        tokens=partial(_tokens_in, folder / _USAGE_FILE),
    )


@contextmanager
def _holding(home: Home, folder: Path, files: Mapping[str, Settings]) -> Iterator[None]:
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        # Or another call might find the folder before it is locked.
        with locked(home.path, "copilot-call"), storing(folder):
            folder.parent.mkdir(mode=0o700, exist_ok=True)
            _clear_abandoned(folder.parent)
            folder.mkdir(mode=0o700)
            stack.enter_context(hold(folder / _IN_USE, wait=0))
            for name, content in files.items():
                (folder / name).touch(mode=0o600)
                (folder / name).write_bytes(msgspec.json.encode(content))
        yield


def _clear_abandoned(parent: Path) -> None:
    """A call that was killed has left its prompt, and a copy of the login."""
    for folder in parent.iterdir():
        with suppress(Locked, OSError), hold(folder / _IN_USE, wait=0):
            shutil.rmtree(folder, ignore_errors=True)


def _tokens_in(path: Path) -> int | None:
    """Its count of input has the cached tokens in it."""
    models = as_object(config.read_config(path, Problems("")).get("modelMetrics"))
    usages = (as_object(as_object(it).get("usage")) for it in models.values())
    return sum(token_count(it, "inputTokens", "outputTokens") or 0 for it in usages) or None


def response(stdout: bytes) -> Response | None:
    marks = (b'"assistant.message"', b'"session.error"')
    lines = (line for line in stdout.split(b"\n") if any(mark in line for mark in marks))
    records = [msgspec.json.decode(record) for line in lines for record in salvage(line).records]
    last = {as_text(it.get("type")): as_object(it.get("data")) for it in records}
    if failure := last.get("session.error"):
        return Response(error=as_text(failure.get("message")) or "an unnamed error")
    if reply := last.get("assistant.message"):
        return Response(as_text(reply.get("content")))
    return None
