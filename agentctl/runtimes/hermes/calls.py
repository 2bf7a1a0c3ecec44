"""One model call through `hermes chat`.

Hermes takes a query only as an argument, which `ps` shows and its database keeps. So the prompt
goes in as a prefill message, read from stdin and never stored, and the query only points to it.
"""

import msgspec

from agentctl.core.home import Home
from agentctl.runtimes.calls import SYSTEM_PROMPT, Invocation, Response
from agentctl.runtimes.hermes import OWN_QUERY, OWN_SOURCE, active_profile, root

# What a session passes to its hook, and would bring tools or that session's identity with it.
_INHERITED = ("HERMES_KANBAN", "HERMES_SESSION_", "HERMES_TUI")


def invocation(home: Home, model: str | None) -> Invocation:
    # Given its default folder, Hermes would go on to the active profile.
    is_inactive = active_profile(root(home)) != root(home)
    arguments = [
        *(["--profile", "default"] if is_inactive else []),
        *["chat", "--quiet", "--cli", "--query", OWN_QUERY],
        *(["--model", model] if model else []),
        # An empty list would mean the usual tools. This set has none unless a plugin adds them.
        *["--toolsets", "context_engine"],
        *["--max-turns", "1"],
        *["--source", OWN_SOURCE],
        "--ignore-rules",
    ]
    env = {name: value for name, value in home.env.items() if not name.startswith(_INHERITED)}
    env |= {
        "HERMES_HOME": str(root(home)),
        # No plugins or hooks. The flag of that name would also drop the provider's settings.
        "HERMES_SAFE_MODE": "1",
        # Or it may stop to install the packages of tools that the call does not have.
        "HERMES_DISABLE_LAZY_INSTALLS": "1",
        "HERMES_PREFILL_MESSAGES_FILE": "/dev/stdin",
        "HERMES_EPHEMERAL_SYSTEM_PROMPT": SYSTEM_PROMPT,
    }
    return Invocation(arguments, env, _as_prefill)


def _as_prefill(prompt: bytes) -> bytes:
    return msgspec.json.encode([{"role": "user", "content": prompt.decode()}])


def response(stdout: bytes) -> Response | None:
    """Only the exit status tells a failure from a reply, and no tokens are counted."""
    text = stdout.decode(errors="replace").strip()
    return Response(text) if text else None
