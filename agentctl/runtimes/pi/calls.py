"""One model call through `pi -p`."""

import msgspec

from agentctl.core.home import Home
from agentctl.core.jsonl import salvage
from agentctl.runtimes.calls import SYSTEM_PROMPT, Invocation, Response, token_count
from agentctl.runtimes.pi import root
from agentctl.runtimes.settings import as_object, as_text

_USAGE = ("input", "output", "cacheRead", "cacheWrite")


def invocation(home: Home, model: str | None) -> Invocation:
    arguments = [
        "-p",
        *(["--model", model] if model else []),
        "--no-tools",
        "--no-extensions",
        "--no-skills",
        "--no-prompt-templates",
        "--no-context-files",
        "--no-session",
        "--offline",
        *["--thinking", "off"],
        # Plain text would have no token counts.
        *["--mode", "json"],
        *["--system-prompt", SYSTEM_PROMPT],
        # Takes the place of APPEND_SYSTEM.md.
        *["--append-system-prompt", ""],
    ]
    return Invocation(arguments, {**home.env, "PI_CODING_AGENT_DIR": str(root(home))})


def response(stdout: bytes) -> Response | None:
    """pi exits 0 after a failed call, and writes one message for each try."""
    ends = (line for line in stdout.split(b"\n") if b'"message_end"' in line)
    records = [msgspec.json.decode(record) for line in ends for record in salvage(line).records]
    messages = [as_object(r.get("message")) for r in records if r.get("type") == "message_end"]
    if not (tries := [message for message in messages if message.get("role") == "assistant"]):
        return None
    tokens = sum(token_count(as_object(each.get("usage")), *_USAGE) or 0 for each in tries) or None
    last = tries[-1]
    if (stop := last.get("stopReason")) in ("error", "aborted"):
        return Response(tokens=tokens, error=as_text(last.get("errorMessage")) or stop)
    blocks = map(as_object, last.get("content") or ())
    return Response("".join(as_text(block.get("text")) for block in blocks), tokens)
