"""One model call through `claude -p`."""

import os

import msgspec

from agentctl.core.home import Home
from agentctl.core.jsonl import salvage
from agentctl.core.problems import Problems
from agentctl.runtimes.calls import SYSTEM_PROMPT, Invocation, Response, token_count
from agentctl.runtimes.claude import root
from agentctl.runtimes.claude.managed import managed_folder
from agentctl.runtimes.settings import as_object, as_text, read_settings

_SWITCHES = {
    # Else `@/some/file` in a transcript would send that file to the model.
    "CLAUDE_CODE_DISABLE_ATTACHMENTS": "1",
    "CLAUDE_CODE_DISABLE_CLAUDE_MDS": "1",
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
    "MAX_THINKING_TOKENS": "0",
    # Else a refused key is tried for three minutes.
    "CLAUDE_CODE_MAX_RETRIES": "1",
}
# A hook inherits these from its session, which this call is no part of.
_OF_A_SESSION = (
    "CLAUDECODE",
    "CLAUDE_CODE_ENTRYPOINT",
    "CLAUDE_CODE_SESSION_ID",
    "CLAUDE_PROJECT_DIR",
)
# Each would add the user's own instructions to the prompt.
_PLAIN = {"outputStyle": "default", "language": "", "agent": ""}
_USAGE = ("input_tokens", "output_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")


def invocation(home: Home, model: str | None) -> Invocation:
    env = {name: value for name, value in home.env.items() if name not in _OF_A_SESSION}
    # Naming the default folder would move `.claude.json`, which holds part of the login.
    if env.get("CLAUDE_CONFIG_DIR") or root(home) != home.path / ".claude":
        env["CLAUDE_CONFIG_DIR"] = str(root(home))
    # The switches are given twice, as `env` in the user's settings wins over the process's.
    settings: dict[str, object] = {"disableAllHooks": True, "env": _SWITCHES, **_PLAIN}
    no_servers = ["--strict-mcp-config"]
    # Beside this file that flag is an error, and only the file's own servers are loaded.
    if os.path.exists(path := managed_folder() / "managed-mcp.json"):
        names = as_object(read_settings(path, Problems(home.agent)).get("mcpServers"))
        settings["deniedMcpServers"] = [{"serverName": name} for name in names if name]
        no_servers = ["--disallowedTools", "mcp__*"]
    arguments = [
        "-p",
        *(["--model", model] if model else []),
        *["--tools", ""],
        *no_servers,
        "--no-session-persistence",
        "--disable-slash-commands",
        *["--settings", msgspec.json.encode(settings).decode()],
        *["--output-format", "json"],
        *["--system-prompt", SYSTEM_PROMPT],
    ]
    return Invocation(arguments, env | _SWITCHES)


def response(stdout: bytes) -> Response | None:
    # With the `verbose` setting, the result is the last of a list of records.
    for record in map(msgspec.json.decode, reversed(salvage(stdout).records)):
        if record.get("type") == "result":
            text = as_text(record.get("result"))
            tokens = token_count(as_object(record.get("usage")), *_USAGE)
            # `subtype` says "success" even then.
            if record.get("is_error"):
                return Response(tokens=tokens, error=text or str(record.get("errors") or record))
            return Response(text, tokens, model=_busiest(as_object(record.get("modelUsage"))))
    return None


def _busiest(usage: dict[str, object]) -> str | None:
    written = {name: token_count(as_object(it), "outputTokens") or 0 for name, it in usage.items()}
    return max(written, key=written.__getitem__, default=None)
