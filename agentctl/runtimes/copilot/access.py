"""Copilot's logins. It gives a hook none of its keys, and does not say where its provider is."""

import re
from collections.abc import Mapping

from agentctl.core.home import Home
from agentctl.runtimes.access import Access
from agentctl.runtimes.copilot import config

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
