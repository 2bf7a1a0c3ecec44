"""Claude Code's `permissions`. It skips a malformed rule, and takes some that never match."""

from collections.abc import Iterator, Mapping, Sequence

from agentctl.core.errors import did_you_mean
from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.runtimes.claude.managed import managed
from agentctl.runtimes.claude.permissions import FILE_RULES
from agentctl.runtimes.rules import (
    OUR_TOOLS,
    Effect,
    Inexpressible,
    Keys,
    ListedRules,
    Portable,
    Rule,
    value_at,
)
from agentctl.runtimes.settings import Settings, as_texts
from agentctl.store.applied import AddedRule

ONLY_MANAGED = "allowManagedPermissionRulesOnly"
# Versions add tools, so only a name that is one of these mistyped is refused.
_USUAL_TOOLS = {it.lower(): it for it in ("Bash", "WebFetch", "WebSearch", "Skill", *FILE_RULES)}


class ClaudeRules(ListedRules):
    MAY_REFUSE_OUR_TOOLS = True
    LISTS: Mapping[Effect, Keys] = {
        "allow": ("permissions", "allow"),
        "deny": ("permissions", "deny"),
    }

    def __init__(self, home: Home, rules: Sequence[Rule], has_server: bool) -> None:
        super().__init__(home, rules, has_server)
        given = managed(ONLY_MANAGED, Problems(home.agent)) if self.entries else []
        self._policy = given[-1].path if given and given[-1].value is True else None

    def translated(self, rule: Rule) -> list[AddedRule]:
        if not (portable := Portable.of(rule.text)):
            raise Inexpressible("a rule is `Tool` or `Tool(content)`, as in `Bash(git push *)`")
        _check(*portable, rule.effect)
        return [AddedRule(self.LISTS[rule.effect], rule.text)]

    def is_needless(self, rule: Rule, settings: Settings) -> bool:
        # Whoever has allowed some of our tools by name has chosen not to allow the rest.
        if rule != OUR_TOOLS or not self._is_implied:
            return False
        named = set(self._listed(settings, "allow")).difference(it.text for it in self.entries)
        return any(it.startswith(f"{OUR_TOOLS.text}__") for it in named)

    def overruled(self, settings: Settings) -> Iterator[tuple[Rule, str]]:
        yield from super().overruled(settings)
        asked = as_texts(value_at(settings, ("permissions", "ask")))
        for rule in (it for it in self.entries if it.effect == "allow" and it.text in asked):
            yield rule, "it is also in `permissions.ask`, which wins"
        for rule in self.entries if self._policy else ():
            yield rule, f"`{ONLY_MANAGED}` is set in {self._policy}"


def _check(tool: str, content: str | None, effect: Effect) -> None:
    for name, usual in _USUAL_TOOLS.items():
        is_near = abs(len(name) - len(tool)) < 2 and did_you_mean(tool, [name])
        if is_near and tool not in _USUAL_TOOLS.values() and set(tool.lower()) <= set(name):
            raise Inexpressible(f"it has no tool {tool!r}; did you mean {usual!r}?")
    if content is None:
        return
    if FILE_RULES.get(tool, tool) != tool:
        raise Inexpressible(f"a path is matched only in `{FILE_RULES[tool]}(PATH)`")
    if tool == "WebFetch" and (not content.startswith("domain:") or "/" in content):
        raise Inexpressible("write it as `WebFetch(domain:example.com)`")
    if tool == "WebSearch" and {"*", "?"}.intersection(content):
        raise Inexpressible("`WebSearch` takes no wildcard")
    if tool.startswith("mcp__") and (effect == "allow" or tool.count("__") < 2):
        raise Inexpressible("only a deny of one MCP tool takes parentheses")
