"""What stands between a runtime and a model: its login, its provider, and an administrator."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from agentctl.core.home import Home
from agentctl.runtimes.setup import PROVIDER_KEY

_AFTER_THE_PROVIDER = re.compile(r"(?<=^AWS_).*|(API_KEY|(O?AUTH_)?TOKEN|CREDENTIALS)$")
_BESIDE_A_KEY = re.compile(r"(ANTHROPIC|AWS|CLAUDE_CODE_(USE|OAUTH))_\w+|\w+_BASE_URL")


def without_login(variables: Mapping[str, str]) -> dict[str, str]:
    """Less the keys, and what chooses their provider and server."""
    return {
        name: value
        for name, value in variables.items()
        if not (PROVIDER_KEY.fullmatch(name) or _BESIDE_A_KEY.fullmatch(name))
    }


class Obstacle(NamedTuple):
    message: str
    fix: str


class Access:
    """The usual answers, which are those of a runtime with many providers and no policy."""

    # What a session has, and does not give to its hooks.
    WITHHELD: tuple[str, ...] = ()
    # When `alias` gives one, for a reader who cannot look in the home.
    ALIAS_RULE = ""

    def fallback(self, home: Home, spare: Mapping[str, str]) -> dict[str, str]:
        """Those of `spare` that cannot displace or redirect the login of a hook with `home.env`."""
        keys = (name for name, value in home.env.items() if value and PROVIDER_KEY.fullmatch(name))
        providers = tuple(_AFTER_THE_PROVIDER.sub("", name) for name in keys)
        theirs = {it for it in spare if it.startswith(providers) and not it.endswith("_MODEL")}
        return {name: value for name, value in spare.items() if name not in theirs}

    def beside_own_login(self, home: Home, shared: Mapping[str, str]) -> dict[str, str]:
        """Those of `shared` that cannot displace a login in this account's own files."""
        return dict(shared)

    def alias(self, home: Home, model: str) -> tuple[str, str] | None:
        """The name to send in place of this one, and the setting that calls for it."""
        return None

    def against_model(self, home: Home, model: str) -> Obstacle | None:
        """What would make the runtime call another model, and not say so."""
        return None

    def against_server(self, home: Home, model: str | None) -> Obstacle | None:
        """Why a call or a job must not start: it would go where the sessions did not."""
        return None

    def against_hooks(self, home: Home) -> Obstacle | None:
        """What keeps our hooks from running, outside the files that `apply` edits."""
        return None
