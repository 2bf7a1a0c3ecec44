"""What Copilot asks of GitHub before it calls a model, served by the scripted model's server."""

import json

from tests.support.model_server import _Handler

MODEL = "claude-haiku-4.5"
_LIMITS = {"max_prompt_tokens": 90_000, "max_output_tokens": 32_000}
_LISTED = {
    "id": MODEL,
    "name": MODEL,
    "model_picker_enabled": True,
    "policy": {"state": "enabled"},
    "supported_endpoints": ["/v1/messages"],
    "capabilities": {
        "type": "chat",
        "family": MODEL,
        "limits": _LIMITS | {"max_context_window_tokens": 128_000},
        "supports": {"streaming": True, "tool_calls": True},
    },
}


def serve_as_github(server):
    """Gives the variables that send all of Copilot's requests to this server."""

    class Handler(_Handler):
        def do_GET(self):
            user = {"login": "ada", "chat_enabled": True, "endpoints": {"api": server.url}}
            answers = {"/models": {"data": [_LISTED]}, "/copilot_internal/user": user}
            found = answers.get(self.path.partition("?")[0])
            self._send(200 if found else 404, "application/json", json.dumps(found or {}))

    server._server.RequestHandlerClass = Handler
    named = ("COPILOT_DEBUG_GITHUB_API_URL", "COPILOT_API_URL", "HTTPS_PROXY")
    return dict.fromkeys(named, server.url) | {"NO_PROXY": "127.0.0.1", "COPILOT_OFFLINE": "false"}
