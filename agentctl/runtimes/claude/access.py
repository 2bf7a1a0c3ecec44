"""Claude Code's logins and providers, and the settings that overrule a hook or a model."""

import re
from collections.abc import Mapping

from msgspec.structs import replace

from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.runtimes.access import Access, Obstacle
from agentctl.runtimes.claude import DEFAULT_SKILL_MODEL, root
from agentctl.runtimes.claude.managed import in_force, managed, variables_in_force
from agentctl.runtimes.claude.setup import MARKER, ClaudeSetup
from agentctl.runtimes.settings import Settings, as_texts

_TOKEN = "CLAUDE_CODE_OAUTH_TOKEN"
_KEYS = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", _TOKEN)
_PROVIDERS = ("CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY")
_OWN_HAIKU = "ANTHROPIC_DEFAULT_HAIKU_MODEL"
_FAMILIES = ("haiku", "sonnet", "opus")
# These choose the account that pays, or the server that is shown its key.
_OF_A_LOGIN = re.compile(
    r"ANTHROPIC_(\w+_)?(API_KEY|AUTH_TOKEN|BASE_URL|CUSTOM_HEADERS)|CLAUDE_CODE_(USE|OAUTH)_\w+"
)


class ClaudeAccess(Access):
    WITHHELD = (_TOKEN, "CLAUDE_CODE_SUBSCRIPTION_TYPE")
    ALIAS_RULE = f"sent as haiku on Bedrock, Vertex and Foundry, or with {_OWN_HAIKU}"

    def fallback(self, home: Home, spare: Mapping[str, str]) -> dict[str, str]:
        if not ClaudeSetup().has_login(home):
            return dict(spare)
        env = variables_in_force(home, Problems(home.agent))
        if _provider(env):
            # Its own key may be what is missing, and Anthropic's do not count there.
            usable = super().fallback(home, spare)
            return {name: value for name, value in usable.items() if name not in _PROVIDERS}
        # In the session too, a token that was withheld would have outranked a stored login.
        allowed = () if any(map(env.get, _KEYS)) else (_TOKEN,)
        return {n: v for n, v in spare.items() if n in allowed or not _OF_A_LOGIN.fullmatch(n)}

    def beside_own_login(self, home: Home, shared: Mapping[str, str]) -> dict[str, str]:
        files = replace(home, env={})
        if _provider(variables_in_force(files, Problems(home.agent))):
            return self.fallback(files, shared)
        has_own = ClaudeSetup().has_login(files)
        return {n: v for n, v in shared.items() if not (has_own and _OF_A_LOGIN.fullmatch(n))}

    def alias(self, home: Home, model: str) -> tuple[str, str] | None:
        """Elsewhere the alias would follow Claude Code's releases to a newer, unchosen model."""
        if model != DEFAULT_SKILL_MODEL:
            return None
        env = variables_in_force(home, Problems(home.agent))
        cause = _OWN_HAIKU if env.get(_OWN_HAIKU) else _provider(env)
        return ("haiku", cause) if cause else None

    def against_model(self, home: Home, model: str) -> Obstacle | None:
        given = in_force(home, "availableModels", Problems(home.agent))
        lists = [it for it in given if isinstance(it.value, list)]
        entries = [entry for it in lists for entry in as_texts(it.value)]
        if not lists or model == "default" or any(_allows(it, model) for it in entries):
            return None
        return Obstacle(
            f"`availableModels` in {lists[-1].path} leaves out {model}, so Claude Code calls its "
            "default model, which may cost far more",
            f"have {model} added there, or choose one that it lists ({', '.join(entries) or 'none'}"
            ") with `agentctl agents set AGENT KEY MODEL`, and apply",
        )

    def against_hooks(self, home: Home) -> Obstacle | None:
        ignored = Problems(home.agent)
        copy = f", or to copy agentctl's `hooks` into it from {root(home) / 'settings.json'}"
        ways_out = {"disableAllHooks": ""}
        if not any(MARKER in str(it.value) for it in managed("hooks", ignored)):
            ways_out["allowManagedHooksOnly"] = copy
        for key, other_way in ways_out.items():
            if (given := managed(key, ignored)) and given[-1].value is True:
                return Obstacle(
                    f"Claude Code will review no turns while `{key}` is set in {given[-1].path}",
                    f"ask this machine's administrator to take `{key}` out of that file{other_way}",
                )
        return None


def _provider(env: Settings) -> str | None:
    on = ("1", "true", "yes", "on")
    return next((name for name in _PROVIDERS if str(env.get(name)).strip().lower() in on), None)


def _allows(entry: str, model: str) -> bool:
    """An entry is a family, a whole id, or the start of one."""
    entry, model = (it.strip().lower().removeprefix("claude-") for it in (entry, model))
    if model in _FAMILIES:
        return model in entry
    return entry in model if entry in _FAMILIES else f"{model}-".startswith(f"{entry}-")
