"""Copilot's logins. It gives a hook none of its keys, and does not say where its provider is."""

import re
from collections.abc import Mapping
from functools import cache, partial

from agentctl.core.files import MIB, open_regular
from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.runtimes.access import Access, Obstacle
from agentctl.runtimes.copilot import config
from agentctl.runtimes.copilot.sessions import CopilotSessions
from agentctl.runtimes.settings import as_text

_CONSENT = "AGENTCTL_COPILOT_TO_GITHUB"
# In the record of a reply. In a message's text its quotes would be escaped.
_ON_OWN_PROVIDER = b'"isByok":true'
_OF_A_PROVIDER = (
    *("BASE_URL", "TYPE", "API_KEY", "API_KEY_COMMAND", "BEARER_TOKEN", "HEADERS"),
    *("WIRE_API", "WIRE_MODEL", "MODEL_ID"),
)
_OF_A_LOGIN = re.compile("|".join((r"COPILOT_PROVIDER_\w+", "COPILOT_OFFLINE", *config.TOKENS)))


class CopilotAccess(Access):
    WITHHELD = (
        *(f"COPILOT_PROVIDER_{it}" for it in _OF_A_PROVIDER),
        *("COPILOT_OFFLINE", "COPILOT_GITHUB_TOKEN", "GITHUB_TOKEN"),
    )

    def beside_own_login(self, home: Home, shared: Mapping[str, str]) -> dict[str, str]:
        has_own = config.stored_login(home) or config.own_models(home)
        return {n: v for n, v in shared.items() if not (has_own and _OF_A_LOGIN.fullmatch(n))}

    def against_server(self, home: Home, model: str | None) -> Obstacle | None:
        """With no provider Copilot turns to GitHub, even on the login of `gh`. Any session that
        is kept may be quoted in a prompt, and its lessons load in a job."""
        if home.env.get(config.PROVIDER_URL) or home.env.get(_CONSENT, "").strip() == "1":
            return None
        saved = as_text(config.user_settings(home, Problems(home.agent)).get("model"))
        if (model or home.env.get("COPILOT_MODEL") or saved) in config.own_models(home):
            return None
        if not (session := _session_on_own_provider(home)):
            return None
        return Obstacle(
            f"copilot would go to GitHub, and its session {session} used your own provider",
            "set a model of providers.json, or put the COPILOT_PROVIDER_ variables in the agent's "
            f"`env_file`; to let GitHub see such sessions, put {_CONSENT}=1 there",
        )


def _session_on_own_provider(home: Home) -> str | None:
    ignored = Problems(home.agent)
    sessions = CopilotSessions().transcripts(home, ignored)
    for session in sorted(sessions, key=lambda it: -it.mtime):
        with ignored.reading(session.path):
            if _used_own_provider(session.path, session.size):
                return session.session_id
    return None


@cache
def _used_own_provider(path: str, size: int) -> bool:
    """A night makes many calls, so a file is read again only at another size."""
    with open(open_regular(path)[0], "rb") as file:
        pieces = iter(partial(file.read, MIB), b"")
        return any(_ON_OWN_PROVIDER in piece + file.readline(MIB) for piece in pieces)
