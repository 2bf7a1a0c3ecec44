"""One model call through `copilot`, with its prompt on stdin.

No option keeps Copilot from storing the session, or from starting the user's hooks, plugins and MCP
servers. So each call has a COPILOT_HOME of its own, which holds only the login and then goes.
"""

import os
import re
import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import msgspec

from agentctl.core.errors import AgentctlError
from agentctl.core.home import Home
from agentctl.core.jsonl import salvage
from agentctl.core.problems import Problems
from agentctl.core.writes import storing
from agentctl.runtimes.calls import Invocation, Response, token_count
from agentctl.runtimes.copilot import config
from agentctl.runtimes.copilot.access import works_on_own_provider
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
_ABANDONED_AFTER = 86400


def invocation(home: Home, model: str | None) -> Invocation:
    settings = config.user_settings(home, Problems(home.agent))
    default = home.env.get("COPILOT_MODEL") or as_text(settings.get("model"))
    _check_goes_where_sessions_do(home, model or default)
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
        around=_holding(folder, files),
        tokens=partial(_tokens_in, folder / _USAGE_FILE),
    )


@contextmanager
def _holding(folder: Path, files: Mapping[str, Settings]) -> Iterator[None]:
    try:
        with storing(folder):
            folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            _clear_abandoned(folder.parent)
            folder.mkdir(mode=0o700)
            for name, content in files.items():
                (folder / name).touch(mode=0o600)
                (folder / name).write_bytes(msgspec.json.encode(content))
        yield
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _clear_abandoned(parent: Path) -> None:
    """A call that was killed has left its prompt, and a copy of the login."""
    for folder in parent.iterdir():
        with suppress(FileNotFoundError):
            if folder.stat().st_mtime < time.time() - _ABANDONED_AFTER:
                shutil.rmtree(folder, ignore_errors=True)


def _check_goes_where_sessions_do(home: Home, model: str) -> None:
    """With no provider Copilot turns to GitHub, even on the login of `gh`. Someone who works on a
    model of their own has not agreed to that, unless they give the call Copilot's own token."""
    if any(map(home.env.get, config.CHOOSE_A_SERVER)):
        return
    if model not in config.own_models(home) and works_on_own_provider(home):
        raise AgentctlError(
            "copilot's latest session used your own provider, and this call would go to GitHub",
            hint="hooks and cron get no COPILOT_PROVIDER_ variable: put those in the agent's "
            "`env_file`, or set a model of providers.json; to use GitHub, put "
            "COPILOT_GITHUB_TOKEN in that file",
        )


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
