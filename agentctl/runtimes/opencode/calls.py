"""One model call through `opencode run`."""

import json

import msgspec

from agentctl.core.home import Home
from agentctl.core.jsonl import salvage
from agentctl.core.writes import storing
from agentctl.runtimes.calls import SYSTEM_PROMPT, Invocation, Response, token_count
from agentctl.runtimes.opencode import CONFIG_DIR_VARIABLE
from agentctl.runtimes.opencode.setup import OpencodeSetup, configs, parsed
from agentctl.runtimes.settings import as_object, as_text
from agentctl.store.places import state_dir

_AGENT = "agentctl"
_NOTHING = {"*": "deny"}


def invocation(home: Home, model: str | None) -> Invocation:
    arguments = [
        *["run", "--pure", "--agent", _AGENT, "--format", "json"],
        *(["--model", model] if model else []),
        # Or a second call would think one up.
        *["--title", _AGENT],
    ]
    # An agent's own rules come after the user's, and the last one wins.
    agent = {"mode": "primary", "prompt": SYSTEM_PROMPT, "permission": _NOTHING}
    # It may be where the provider is set.
    config = parsed(home.env.get("OPENCODE_CONFIG_CONTENT", ""))
    # Denying a server's tools does not keep it from starting.
    servers = (name for each in configs(home) for name in as_object(each.get("mcp")))
    config["mcp"] = {name: {"enabled": False} for name in servers}
    config |= {"agent": {_AGENT: agent}, "share": "disabled", "snapshot": False}
    env = {
        **home.env,
        CONFIG_DIR_VARIABLE: _bare_folder(home),
        # A moved folder must still be named, since the provider may be set there.
        **OpencodeSetup().folder_variables(home),
        "OPENCODE_CONFIG_CONTENT": json.dumps(config),
        "OPENCODE_PERMISSION": json.dumps(_NOTHING),
        "OPENCODE_DB": ":memory:",
        "OPENCODE_AUTO_SHARE": "0",
        "OPENCODE_DISABLE_AUTOUPDATE": "1",
        "OPENCODE_DISABLE_CLAUDE_CODE": "1",
        "OPENCODE_DISABLE_PROJECT_CONFIG": "1",
    }
    return Invocation(arguments, env)


def _bare_folder(home: Home) -> str:
    """Where opencode then looks for AGENTS.md. It would install packages in one it could write."""
    folder = state_dir(home.path) / "opencode-call"
    with storing(folder):
        folder.mkdir(mode=0o500, exist_ok=True)
    return str(folder)


def response(stdout: bytes) -> Response | None:
    texts, tokens, error = [], 0, None
    for line in stdout.split(b"\n"):
        for record in map(msgspec.json.decode, salvage(line).records):
            part, failure = as_object(record.get("part")), as_object(record.get("error"))
            if record.get("type") == "text":
                texts.append(as_text(part.get("text")))
            elif record.get("type") == "step_finish":
                tokens += token_count(as_object(part.get("tokens")), "total") or 0
            elif failure and not error:
                cause = as_object(failure.get("data")).get("message")
                error = as_text(cause) or as_text(failure.get("name")) or "an unnamed error"
    return Response("".join(texts), tokens or None, error) if texts or error else None
