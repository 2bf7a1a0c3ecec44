"""One model call through `codex exec`.

No one switch takes Codex's tools away. Some come from features, some from MCP servers, and code
mode from its catalogue of models, so Codex is first asked what it has of each.
"""

import re
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from agentctl.core.errors import AgentctlError
from agentctl.core.home import Home
from agentctl.core.jsonl import salvage
from agentctl.core.writes import replace_file
from agentctl.runtimes.calls import SYSTEM_PROMPT, Invocation, Response, token_count
from agentctl.runtimes.codex import root
from agentctl.runtimes.settings import Settings, as_object, as_text
from agentctl.runtimes.setup import command_of
from agentctl.store.places import state_dir

_ANSWER_SECONDS = 30
_FEATURES_OFF = (
    *("shell_tool", "code_mode", "code_mode_only", "js_repl", "apply_patch_freeform", "view_image"),
    *("multi_agent", "multi_agent_v2", "goals", "sleep_tool", "image_generation", "tool_suggest"),
    *("apps", "plugins", "browser_use", "computer_use", "model_catalog_lookup", "hooks"),
    *("memories", "request_permissions_tool", "defer_async_user_messaging", "shell_snapshot"),
    "unbounded_connection_retries",
)
_REACHES_THE_MODEL = re.compile("auth|identity|proxy")
_SETTINGS = (
    "notify=[]",
    'web_search="disabled"',
    "tools.experimental_request_user_input.enabled=false",
    "project_doc_max_bytes=0",
    "skills.include_instructions=false",
    "include_environment_context=false",
    "include_permissions_instructions=false",
    'developer_instructions=""',
)
_WITHOUT_TOOLS: Settings = {
    "tool_mode": None,
    "multi_agent_version": None,
    "apply_patch_tool_type": None,
    "experimental_supported_tools": [],
    "supports_search_tool": False,
    "model_messages": None,
    "base_instructions": SYSTEM_PROMPT,
}
_NOT_TOOLS = ("agent_message", "reasoning", "error")


class Catalogue(msgspec.Struct):
    models: list[dict[str, Any]]


class Server(msgspec.Struct):
    name: str


def invocation(home: Home, model: str | None) -> Invocation:
    env = {**home.env, "CODEX_HOME": str(root(home))}
    try:
        disabled = [f"--disable={name}" for name in _unwanted(_ask(env, "features", "list"))]
        listed = _ask(env, "mcp", "list", "--json", *disabled)
        servers = msgspec.json.decode(listed, type=list[Server])
        catalogue = msgspec.json.decode(_ask(env, "debug", "models", "--bundled"), type=Catalogue)
    except (OSError, subprocess.TimeoutExpired, msgspec.DecodeError) as error:
        raise _cannot_prepare(error) from error
    bare = Catalogue([entry | _WITHOUT_TOOLS for entry in catalogue.models])
    off = ", ".join(f"{_quoted(server.name)}={{enabled=false}}" for server in servers)
    settings = [
        *_SETTINGS,
        f"mcp_servers={{{off}}}",
        f"model_catalog_json={_file(home, 'models.json', msgspec.json.encode(bare))}",
        f"model_instructions_file={_file(home, 'instructions.md', SYSTEM_PROMPT.encode())}",
    ]
    arguments = [
        *("exec", "--json", "--ephemeral", "--skip-git-repo-check", "--sandbox=read-only"),
        *([f"--model={model}"] if model else []),
        *disabled,
        *(f"--config={setting}" for setting in settings),
        "-",
    ]
    return Invocation(arguments, env)


def _unwanted(listing: str) -> Iterator[str]:
    """Only from the listing, since Codex refuses the name of a feature that this version lacks."""
    for name, stage, state in re.findall(r"^(\S+) +(\S.*?) +(true|false)$", listing, re.MULTILINE):
        # There are some hundred of these, and any that the user has turned on may bring a tool.
        is_on_trial = state == "true" and stage not in ("stable", "removed")
        if name in _FEATURES_OFF or (is_on_trial and not _REACHES_THE_MODEL.search(name)):
            yield name


def _ask(env: dict[str, str], *arguments: str) -> str:
    done = subprocess.run(
        [*command_of("codex", env), *arguments],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        env=env,
        # Where no project adds settings of its own.
        cwd="/",
        timeout=_ANSWER_SECONDS,
    )
    if done.returncode:
        raise _cannot_prepare(f"`codex {' '.join(arguments[:2])}` said: {done.stderr[-400:]}")
    return done.stdout


def _cannot_prepare(cause: object) -> AgentctlError:
    return AgentctlError(
        f"cannot turn off codex's tools: {' '.join(str(cause).split())}",
        hint="check its config.toml by running `codex` as the agent; with a version that lacks "
        "the command, run `agentctl agents set AGENT model_command ...`",
    )


def _file(home: Home, name: str, content: bytes) -> str:
    path = state_dir(home.path) / "codex-call-v1" / name
    replace_file(path, content)
    return _quoted(path)


def _quoted(text: str | Path) -> str:
    """A JSON string is a TOML one."""
    return msgspec.json.encode(str(text)).decode()


def response(stdout: bytes) -> Response | None:
    lines = stdout.split(b"\n")
    records = [msgspec.json.decode(record) for line in lines for record in salvage(line).records]
    items = [as_object(record["item"]) for record in records if "item" in record]
    if used := [item.get("type") for item in items if item.get("type") not in _NOT_TOOLS]:
        return Response(error=f"this version still gave the model a tool, {used[0]}")
    for record in records:
        if record.get("type") == "turn.failed":
            return Response(
                error=as_text(as_object(record.get("error")).get("message")) or "failed"
            )
        if record.get("type") == "turn.completed":
            said = [as_text(it.get("text")) for it in items if it.get("type") == "agent_message"]
            tokens = token_count(as_object(record.get("usage")), "input_tokens", "output_tokens")
            return Response(said[-1] if said else "", tokens)
    return None
