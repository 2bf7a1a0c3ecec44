"""What an entry allows: whom the agent may read, and which tool calls its runtime may make."""

import re
from typing import Annotated, Any

from agentctl.core.errors import BadInput
from agentctl.store.ledger.checking import Before, NotBlank, Section
from agentctl.store.ledger.fields import Line, Name, at_most

MAX_RULES = 500

_A_SELECTOR = "a selector, such as `team=billing`"
# A label's value may have spaces, so one ends a pair only where another pair follows.
_BETWEEN_PAIRS = r",|(?<=[^\s=,])\s+(?=[\w.-]+\s*!?=)"


def _selector(typed: Any) -> Any:
    """`team=billing,env=prod`, a list of such pairs, or a mapping."""
    if not typed:
        raise ValueError(f"it is empty; give {_A_SELECTOR}, or take the key out")
    if isinstance(typed, dict):
        return typed
    labels: dict[str, str] = {}
    for text in map(str, typed if isinstance(typed, list) else [typed]):
        for pair in re.split(_BETWEEN_PAIRS, at_most(4096, "characters")(text)):
            key, _, value = (part.strip() for part in pair.replace("==", "=", 1).partition("="))
            if not (key and value):
                raise ValueError(f"{text[:80]!r} is not {_A_SELECTOR}")
            if labels.setdefault(key, value) != value:
                raise ValueError(f"it gives {key[:80]!r} two values, and every pair must match")
    return labels


def _rules(typed: Any) -> Any:
    """A rule may hold commas, so text is one rule unless it is a list in brackets."""
    if not isinstance(typed, str):
        return typed
    if not typed.lstrip().startswith("["):
        return [typed]
    from agentctl.store.ledger.yaml_file import parse_value

    try:
        return parse_value(typed, "the list")
    except BadInput as error:
        raise ValueError(f"{error.message}; put each rule in quotes") from None


Selector = Annotated[dict[Name, Line], NotBlank, Before(_selector), at_most(20, "labels")]
Rules = Annotated[
    tuple[Line, ...],
    Before(_rules),
    at_most(MAX_RULES, "rules"),
    lambda rules: tuple(dict.fromkeys(rules)),
]


class Permissions(Section, frozen=True, kw_only=True):
    allow: Rules = ()
    deny: Rules = ()

    def __post_init__(self) -> None:
        if both := set(self.allow).intersection(self.deny):
            raise ValueError(f"{min(both)[:80]!r} is in both `allow` and `deny`")

    def over(self, defaults: "Permissions") -> dict[str, list[str]]:
        """Rules add to the default ones, so that an agent's own `allow` drops no `deny`."""
        deny = [*defaults.deny, *self.deny]
        allow = [*(rule for rule in defaults.allow if rule not in self.deny), *self.allow]
        return {key: rules for key, rules in (("allow", allow), ("deny", deny)) if rules}
