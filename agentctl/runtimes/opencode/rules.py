"""opencode's `permission`, in which the last rule that matches wins, across files that it merges.

So a deny goes last, and an allow goes before the person's denies or not at all.
"""

import json
import re
from collections.abc import Hashable, Iterator, Sequence
from copy import deepcopy
from fnmatch import fnmatchcase
from functools import reduce
from typing import Any, NamedTuple

from agentctl.core.edits import InOrder
from agentctl.core.home import Home
from agentctl.runtimes.opencode.setup import configs_around_ours
from agentctl.runtimes.rules import (
    OUR_TOOLS,
    Effect,
    Inexpressible,
    Portable,
    Rule,
    Rulebook,
    value_at,
)
from agentctl.runtimes.settings import Settings, as_object
from agentctl.runtimes.setup import UnexpectedShape
from agentctl.store.applied import AddedRule

_KEY = "permission"
_WITH_PATTERNS = (
    *("bash", "read", "edit", "glob", "grep", "list", "task", "lsp", "skill"),
    "external_directory",
)
# A table for one of these keeps opencode from starting.
_WHOLE_ONLY = ("webfetch", "websearch", "todowrite", "question", "doom_loop")
_FORMS = 'write it as `Bash(git push *)`, or in its own form, as in {"read": {"*.env": "deny"}}'


class Line(NamedTuple):
    tool: str
    pattern: str
    action: object

    def __str__(self) -> str:
        return json.dumps({self.tool: {self.pattern: self.action}}, ensure_ascii=False)

    def covers(self, other: "Line") -> bool:
        return _covers(self.tool, other.tool) and _covers(self.pattern, other.pattern)

    def may_meet(self, other: "Line") -> bool:
        return _may_meet(self.tool, other.tool) and _may_meet(self.pattern, other.pattern)

    def outranks(self, allow: "Line") -> bool:
        """A person's deny does. So does an `ask` that is an exception, and no default."""
        if self.action == "allow" or not self.may_meet(allow):
            return False
        return self.action == "deny" or not self.covers(allow)


class OpencodeRules(Rulebook):
    MAY_REFUSE_OUR_TOOLS = True
    ORDER_MATTERS = True
    MISSES = "it comes after `A=1` or `timeout`, or is called by its path"

    def __init__(self, home: Home, rules: Sequence[Rule], has_server: bool) -> None:
        super().__init__(home, rules, has_server)
        self._earlier, self._later = configs_around_ours(home) if self.entries else ([], [])

    def translated(self, rule: Rule) -> list[AddedRule]:
        portable = Portable.of(rule.text)
        entries = []
        for tool, pattern in (
            [_of_portable(portable, rule.effect)] if portable else _of_its_own(rule)
        ):
            is_known = tool in _WITH_PATTERNS + _WHOLE_ONLY
            if not (is_known or re.fullmatch(r"[\w*-]*[_*][\w*-]*", tool)) or tool == "apply_patch":
                raise Inexpressible(f"it has no permission {tool[:80]!r}")
            if tool not in _WITH_PATTERNS and pattern != "*":
                raise Inexpressible(f"{tool!r} can be allowed or denied only as a whole")
            keys = (_KEY, tool, pattern) if tool in _WITH_PATTERNS else (_KEY, tool)
            entries.append(AddedRule(keys, rule.effect))
        return entries

    def added_to(self, settings: Settings) -> tuple[Settings, list[AddedRule]]:
        settings, added = deepcopy(settings), list[AddedRule]()
        theirs = self._lines(settings)
        left_out = {it for it in self.entries if self.is_needless(it, settings)}
        left_out.update(self._too_wide(settings))
        for rule in sorted(self.entries, key=lambda it: it.effect == "deny"):
            for entry in () if rule in left_out else self.entries[rule]:
                line = _line_of(entry)
                firmer = [it for it in theirs if rule.effect == "allow" and it.outranks(line)]
                # Only within one table of this file can we go in front of them.
                beside = _lines_of(value_at(settings, (_KEY,))) if firmer else []
                if all(
                    it in beside and (it.tool == line.tool or not entry.keys[2:]) for it in firmer
                ):
                    trial, more = deepcopy(settings) if firmer else settings, list[AddedRule]()
                    self._put(trial, entry, firmer, more)
                    if not (firmer and _comes_after(line, firmer, self._lines(trial))):
                        settings, added = trial, added + more
        return settings, added

    def is_needless(self, rule: Rule, settings: Settings) -> bool:
        if rule != OUR_TOOLS or not self._is_implied:
            return False
        lines, [ours] = self._lines(settings), map(_line_of, self.entries[rule])
        wanted = {_line_of(it) for entries in self.entries.values() for it in entries}
        # Whoever has allowed some of our tools by name has chosen not to allow the rest.
        is_chosen = any(it.action == "allow" and ours.covers(it) for it in set(lines) - wanted)
        return is_chosen or not _decided_against(ours, lines)

    def _too_wide(self, settings: Settings) -> dict[Rule, str]:
        """A tool's name is `SERVER_TOOL`, so `docs_*` is also every tool of `docs_admin`."""
        servers = as_object(self._merged_configs(settings).get("mcp"))
        others = {re.sub(r"[^\w-]", "_", it) + "_*": f"the server {it[:80]!r}" for it in servers}
        others |= {it: f"`{it}`" for it in _WITH_PATTERNS + _WHOLE_ONLY}
        return {
            rule: f"its form there, `{tool}`, would allow {what} too"
            for rule, entries in self.entries.items()
            if rule.effect == "allow" and rule.text.startswith("mcp__")
            for name, what in others.items()
            if name != (tool := entries[0].keys[1]) and _covers(tool, name)
        }

    def meaning(self, settings: Settings) -> Hashable:
        lines = self._lines(settings)
        ours = [_line_of(it) for entries in self.entries.values() for it in entries]
        own = _lines_of(settings.get(_KEY))
        return frozenset(own), tuple(frozenset(_rivals_after(it, lines)) for it in ours)

    def overruled(self, settings: Settings) -> Iterator[tuple[Rule, str]]:
        lines = self._lines(settings)
        # An agent's own table is looked at last.
        agents = as_object(self._merged_configs(settings).get("agent")).values()
        of_agents = [it for each in agents for it in _lines_of(as_object(each).get(_KEY))]
        too_wide = self._too_wide(settings)
        for rule, entries in self.entries.items():
            if self.is_needless(rule, settings):
                continue
            if rule in too_wide:
                yield rule, too_wide[rule]
                continue
            for line in map(_line_of, entries):
                if rule.effect == "deny":
                    rivals = _rivals_after(line, lines) + _rivals_after(line, of_agents)
                elif line in lines or (rule == OUR_TOOLS and self._is_implied):
                    rivals = _decided_against(line, lines)
                else:
                    rivals = [it for it in lines if it.outranks(line) or it[:2] == line[:2]]
                if rivals:
                    yield rule, f"the rule {rivals[-1]} wins"

    def _put(
        self, settings: Any, entry: AddedRule, before: Sequence[Line], added: list[AddedRule]
    ) -> None:
        """Last in its table, or in front of those lines. A key that is there is the person's."""
        *parents, key = entry.keys
        beneath: Settings = reduce(_merged, map(_normal, self._earlier), {})
        for depth, name in enumerate(parents, 1):
            found, keys = settings.get(name), entry.keys[:depth]
            if isinstance(found, str):
                added.append(AddedRule(keys, earlier=found))
                found = {"*": found}
            elif found is None:
                added.append(AddedRule(keys))
                found = {}
                # Our table would replace an earlier file's one word for the tool.
                if isinstance(word := value_at(beneath, keys), str) and key != "*":
                    added.append(AddedRule((*keys, "*"), found.setdefault("*", word)))
            elif not isinstance(found, dict):
                raise UnexpectedShape(f"`{'.'.join(keys)}` is not a table of permissions")
            settings[name] = settings = InOrder(found)
        if key not in settings:
            settings[key] = entry.value
            added.append(entry)
            firmer, names = {it[len(parents) - 1] for it in before}, list(settings)[:-1]
            first = next((at for at, name in enumerate(names) if name in firmer), len(names))
            for name in names[first:]:
                settings[name] = settings.pop(name)

    def _merged_configs(self, settings: Settings) -> Settings:
        return reduce(_merged, map(_normal, [*self._earlier, settings, *self._later]), {})

    def _lines(self, settings: Settings) -> list[Line]:
        return _lines_of(self._merged_configs(settings).get(_KEY))


def lines_in(config: Settings) -> list[Line]:
    return _lines_of(config.get(_KEY))


def _of_portable(portable: Portable, effect: Effect) -> tuple[str, str]:
    if portable.tool == "Bash":
        if re.search(r"[;|]|(?<![<>])&(?!>)", re.sub(r"'[^']*'|\"[^\"]*\"", "", portable.command)):
            raise Inexpressible("it matches each command of a chain or a pipe by itself")
        if effect == "allow" and "?" in portable.command:
            raise Inexpressible("`?` is a wildcard there; if that will do, use its own form")
        return "bash", portable.command
    # Its paths are relative to other folders, and its wildcards are others.
    if portable.content is not None:
        raise Inexpressible(_FORMS)
    if not portable.tool.startswith("mcp__"):
        return portable.tool.lower(), "*"
    server, _, tool = portable.tool.removeprefix("mcp__").partition("__")
    if "*" in server:
        raise Inexpressible(_FORMS)
    return f"{server.replace('.', '_')}_{tool or '*'}", "*"


def _of_its_own(rule: Rule) -> list[tuple[str, str]]:
    try:
        lines = _lines_of(as_object(json.loads(rule.text)))
    except (ValueError, RecursionError):
        lines = []
    if not lines:
        raise Inexpressible(_FORMS)
    # What `perms` suggests says "allow", and can be denied as it stands.
    if {it.action for it in lines} not in ({"allow"}, {rule.effect}):
        raise Inexpressible(f"what it says does not belong in `{rule.effect}`")
    return [it[:2] for it in lines]


def _line_of(entry: AddedRule) -> Line:
    return Line(entry.keys[1], (*entry.keys, "*")[2], entry.value)


def _lines_of(permission: object) -> list[Line]:
    def table(value: object) -> Settings:
        return {"*": value} if isinstance(value, str) else as_object(value)

    tools = table(permission).items()
    return [Line(tool, it, str(to)) for tool, each in tools for it, to in table(each).items()]


def _normal(config: Settings) -> Settings:
    return {**config, _KEY: {"*": word}} if isinstance(word := config.get(_KEY), str) else config


def _merged(first: Any, second: Any) -> Any:
    """A key that both have keeps its first place."""
    if not (isinstance(first, dict) and isinstance(second, dict)):
        return second
    return first | {key: _merged(first.get(key), value) for key, value in second.items()}


def _rivals_after(line: Line, lines: Sequence[Line]) -> list[Line]:
    """Of a line that is not there, all of them."""
    later = lines[lines.index(line) :] if line in lines else lines
    return [it for it in later if it.action != line.action and it.may_meet(line)]


def _decided_against(allow: Line, lines: Sequence[Line]) -> list[Line]:
    """The last line that covers all of it, unless that allows."""
    return [
        it for it in [each for each in lines if each.covers(allow)][-1:] if it.action != "allow"
    ]


def _comes_after(line: Line, others: Sequence[Line], lines: Sequence[Line]) -> bool:
    return line in lines and not set(others) <= set(lines[lines.index(line) :])


def _covers(wide: str, narrow: str) -> bool:
    wide = wide.replace("[", "[[]")
    return fnmatchcase(narrow, wide) or fnmatchcase(narrow, wide.removesuffix(" *"))


def _may_meet(one: str, other: str) -> bool:
    """Whether some text could match both. It errs towards yes."""
    if one.startswith(("~", "$HOME")) != other.startswith(("~", "$HOME")):
        return not (one[:1].isalnum() or other[:1].isalnum())
    if not ({"*", "?"} & set(one) and {"*", "?"} & set(other)):
        return _covers(one, other) or _covers(other, one)
    (start, *_, end), (other_start, *_, other_end) = (re.split(r"[*?]", it) for it in (one, other))
    return (start.startswith(other_start) or other_start.startswith(start)) and (
        end.endswith(other_end) or other_end.endswith(end)
    )
