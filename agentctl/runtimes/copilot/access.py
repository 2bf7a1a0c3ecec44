"""Copilot's logins. It gives a hook none of its keys, and does not say where its provider is."""

import re
from collections.abc import Mapping
from heapq import nlargest
from operator import attrgetter

from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.runtimes.access import Access
from agentctl.runtimes.checkup import early_record
from agentctl.runtimes.copilot import config
from agentctl.runtimes.copilot.sessions import CopilotSessions
from agentctl.runtimes.settings import as_object

_SESSIONS_LOOKED_AT = 20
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


def works_on_own_provider(home: Home) -> bool:
    """Whether the latest session that got a reply began on one, and not on GitHub."""
    ignored = Problems(home.agent)
    sessions = CopilotSessions().transcripts(home, ignored)
    for session in nlargest(_SESSIONS_LOOKED_AT, sessions, key=attrgetter("mtime")):
        if record := early_record(session.path, b'"type":"session.usage_record"', ignored):
            return as_object(as_object(record.get("data")).get("usage")).get("isByok") is True
    return False
