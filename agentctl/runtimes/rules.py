"""An entry's `permissions`, and how they are kept in a runtime's settings beside a person's own.

A rule is in the runtime's own form, or in Claude Code's, which the others translate where they can.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Mapping, Sequence
from copy import deepcopy
from typing import Any, Literal, NamedTuple

from agentctl.core.home import Home
from agentctl.runtimes.settings import Settings, as_object, as_texts
from agentctl.runtimes.setup import SERVER_NAME, UnexpectedShape
from agentctl.store.applied import AddedRule

Effect = Literal["allow", "deny"]
Keys = tuple[str, ...]


class Rule(NamedTuple):
    effect: Effect
    text: str


# What `mcp: true` implies.
OUR_TOOLS = Rule("allow", f"mcp__{SERVER_NAME}")


class Inexpressible(ValueError):
    """Why a runtime has no equivalent of a rule."""


class Portable(NamedTuple):
    """`Tool`, or `Tool(content)`."""

    tool: str
    content: str | None

    @classmethod
    def of(cls, text: str) -> "Portable | None":
        found = re.fullmatch(r"([A-Z]\w*|mcp__[\w*.-]+)(?:\((.*)\))?", text)
        if found and found[2] is not None and not found[2].strip():
            raise Inexpressible("its parentheses are empty")
        if found and found[1] == "Bash" and ":*" in (found[2] or "")[:-1]:
            raise Inexpressible("`:*` matches only at the end; write `*`")
        return cls(found[1], found[2]) if found else None

    @property
    def command(self) -> str:
        """A shell rule's pattern, in which a last ` *` stands for any arguments or none."""
        if "\\" in (self.content or ""):
            raise Inexpressible("it reads `\\` otherwise than Claude Code; use its own form")
        return re.sub(r":\*$", " *", (self.content or "*").strip())


class Rulebook(ABC):
    """The rules that are wanted in one of a runtime's folders. Only making one may read files."""

    # For a runtime whose rules go in a file that is wholly ours, and not in its settings.
    OWN_FILE: str | None = None
    # For a runtime that takes them only on its command line.
    IS_ONLY_FOR_JOBS = False
    MAY_REFUSE_OUR_TOOLS = False
    ORDER_MATTERS = False
    # Ways to write a command that a denied `Bash(...)` catches in Claude Code, and not here.
    MISSES: str | None = None

    def __init__(self, home: Home, rules: Sequence[Rule], has_server: bool) -> None:
        self.entries: dict[Rule, Sequence[AddedRule]] = {}
        self._inexpressible: dict[Rule, str] = {}
        self._is_implied = OUR_TOOLS not in rules
        if has_server and self.MAY_REFUSE_OUR_TOOLS and Rule("deny", OUR_TOOLS.text) not in rules:
            rules = [OUR_TOOLS, *rules]
        for rule in rules:
            try:
                self.entries[rule] = self.translated(rule)
            except Inexpressible as why:
                self._inexpressible[rule] = str(why)

    @abstractmethod
    def translated(self, rule: Rule) -> Sequence[AddedRule]:
        """Raises Inexpressible."""

    def own_text(self) -> str | None:
        """Of `OWN_FILE`. None if it is not wanted."""
        return None

    def job_arguments(self) -> list[str]:
        return []

    def added_to(self, settings: Settings) -> tuple[Settings, list[AddedRule]]:
        """A copy of a person's settings with our rules, and what it took to put them there."""
        return settings, []

    def meaning(self, settings: Settings) -> Hashable:
        """Equal for two settings in which our rules work alike, so that neither is drift."""
        return None

    def overruled(self, settings: Settings) -> Iterator[tuple[Rule, str]]:
        return iter(())

    def unkept(self, settings: Settings) -> dict[Rule, str]:
        """Why a rule has no effect, under the settings as `apply` leaves them."""
        return self._inexpressible | dict(self.overruled(settings))

    def unkept_with_no_job(self) -> dict[Rule, str]:
        why = "it takes rules only on the command line of a job, and the entry has none"
        named = (it for it in self.entries if it != OUR_TOOLS or not self._is_implied)
        return dict.fromkeys(named if self.IS_ONLY_FOR_JOBS else (), why)

    def narrowed(self) -> list[Rule]:
        """The denies to which `MISSES` applies. One that starts with `*` matches anywhere."""
        denies = (it for it in self.entries if it.effect == "deny") if self.MISSES else ()
        return [it for it in denies if self.IS_ONLY_FOR_JOBS or re.match(r"Bash\([^*]", it.text)]

    def is_needless(self, rule: Rule, settings: Settings) -> bool:
        """Whether to leave it out of a person's settings, with nothing to say of that."""
        return False


class NoRules(Rulebook):
    WHY = "agentctl only reads it, and changes none of its settings"

    def translated(self, rule: Rule) -> Sequence[AddedRule]:
        raise Inexpressible(self.WHY)


class ListedRules(Rulebook):
    """For a runtime that has a list for each effect, and in which a deny wins."""

    LISTS: Mapping[Effect, Keys]

    def added_to(self, settings: Settings) -> tuple[Settings, list[AddedRule]]:
        settings, added = deepcopy(settings), list[AddedRule]()
        denied = self._listed(settings, "deny")
        needless = {rule for rule in self.entries if self.is_needless(rule, settings)}
        for rule, entries in self.entries.items():
            for entry in entries:
                if rule in needless or (rule.effect == "allow" and entry.value in denied):
                    continue
                if entry.value not in (items := _list_at(settings, entry.keys, added)):
                    items.append(entry.value)
                    added.append(entry)
        return settings, added

    def meaning(self, settings: Settings) -> Hashable:
        return tuple(tuple(sorted(self._listed(settings, effect))) for effect in self.LISTS)

    def overruled(self, settings: Settings) -> Iterator[tuple[Rule, str]]:
        denied = set(self._listed(settings, "deny"))
        for rule, entries in self.entries.items():
            if rule.effect == "allow" and denied.intersection(it.value for it in entries):
                yield rule, f"it is also in `{'.'.join(self.LISTS['deny'])}`, which wins"

    def _listed(self, settings: Settings, effect: Effect) -> list[str]:
        return as_texts(value_at(settings, self.LISTS[effect]))


def without(settings: Settings, added: Sequence[AddedRule]) -> Settings:
    """A copy with only the person's rules. One of ours that they have changed is theirs."""
    settings = deepcopy(settings)
    # Rules first, then the lists and tables that held them, from the inside out.
    for entry in sorted(added, key=lambda it: (it.value is None, -len(it.keys))):
        table, key = as_object(value_at(settings, entry.keys[:-1])), entry.keys[-1]
        found = table.get(key)
        if entry.value is not None:
            if isinstance(found, list) and entry.value in found:
                del found[len(found) - 1 - found[::-1].index(entry.value)]
            elif found == entry.value:
                del table[key]
        elif entry.earlier and found == {"*": entry.earlier}:
            table[key] = entry.earlier
        elif found in ({}, []):
            del table[key]
    return settings


def value_at(settings: Any, keys: Keys) -> Any:
    for key in keys:
        settings = as_object(settings).get(key)
    return settings


def _list_at(settings: Any, keys: Keys, added: list[AddedRule]) -> list[Any]:
    """What has to be made on the way is noted in `added`."""
    for depth, key in enumerate(keys, 1):
        kind, name = (list, "list") if depth == len(keys) else (dict, "table")
        if settings.get(key) is None:
            settings[key] = kind()
            added.append(AddedRule(keys[:depth]))
        if not isinstance(settings := settings[key], kind):
            raise UnexpectedShape(f"`{'.'.join(keys[:depth])}` is not a {name}")
    return settings  # type: ignore[no-any-return]
