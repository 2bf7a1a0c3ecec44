"""Hermes's two lists of globs, which it matches against the whole of a shell command."""

import re
from collections.abc import Iterator, Mapping

from agentctl.runtimes.rules import (
    Effect,
    Inexpressible,
    Keys,
    ListedRules,
    Portable,
    Rule,
    value_at,
)
from agentctl.runtimes.settings import Settings
from agentctl.store.applied import AddedRule

# Where a command may be let through before any rule is looked at.
_CONTAINERS = ("docker", "singularity", "modal", "daytona")


class HermesRules(ListedRules):
    LISTS: Mapping[Effect, Keys] = {"allow": ("command_allowlist",), "deny": ("approvals", "deny")}
    MISSES = "it comes after `A=1`, `timeout` or `then`, or is called by its path"

    def translated(self, rule: Rule) -> list[AddedRule]:
        portable = Portable.of(rule.text)
        if portable and portable.tool == "Bash":
            globs = _globs(portable.command, rule.effect)
        elif portable or rule.text.startswith("{") or "(" in rule.text.split()[0]:
            raise Inexpressible("it has rules only for commands, as in `Bash(git push *)`")
        else:
            globs = [rule.text]
        return [AddedRule(self.LISTS[rule.effect], glob) for glob in globs]

    def overruled(self, settings: Settings) -> Iterator[tuple[Rule, str]]:
        yield from super().overruled(settings)
        if (backend := value_at(settings, ("terminal", "backend"))) in _CONTAINERS:
            for rule in (it for it in self.entries if it.effect == "deny"):
                yield rule, f"it skips its rules for commands that run in {backend}"


def _globs(command: str, effect: Effect) -> list[str]:
    command = command.replace("[", "[[]").replace("?", "[?]")
    bare = command.removesuffix(" *")
    if effect == "allow" or command == "*":
        # A plain word may name a kind of danger: `echo` there allows `echo … | base64 -d | sh`.
        return list(dict.fromkeys(re.sub(r"^(\w)(\w*)$", r"[\1]\2", it) for it in (command, bare)))
    # Hermes also tries the text with a line break before each command of a chain.
    ends = ["", "[ ;&|)]*" if bare != command else "[;&|)]*", *([" [;&|)]*"] * (bare == command))]
    return [f"{start}{bare}{end}" for start in ("", "*\n") for end in ends]
