"""One model call through `claude -p`."""

import msgspec

from agentctl.core.home import Home
from agentctl.core.jsonl import salvage
from agentctl.runtimes.calls import SYSTEM_PROMPT, Invocation, Response, token_count
from agentctl.runtimes.claude import root
from agentctl.runtimes.settings import as_object, as_text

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
_USAGE = ("input_tokens", "output_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")


def invocation(home: Home, model: str | None) -> Invocation:
    env = {name: value for name, value in home.env.items() if name not in _OF_A_SESSION}
    # Naming the default folder would move `.claude.json`, which holds part of the login.
    if env.get("CLAUDE_CONFIG_DIR") or root(home) != home.path / ".claude":
        env["CLAUDE_CONFIG_DIR"] = str(root(home))
    # The switches are given twice, as `env` in the user's settings wins over the process's.
    settings = msgspec.json.encode({"disableAllHooks": True, "env": _SWITCHES}).decode()
    arguments = [
        "-p",
        *(["--model", model] if model else []),
        *["--tools", ""],
        "--strict-mcp-config",
        "--no-session-persistence",
        "--disable-slash-commands",
        *["--settings", settings],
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
            return Response(text, tokens)
    return None
