"""Codex's rules for commands. It loads every file in `rules/`, and the strictest match wins."""

import ast
import json
import re
import shlex
from collections.abc import Sequence
from typing import Any

from agentctl.runtimes.rules import Inexpressible, Portable, Rule, Rulebook
from agentctl.store.applied import AddedRule

_HEADER = "# Written by `agentctl apply`, which undoes an edit. Your own rules go in other files.\n"
_DECISIONS = {"allow": "allow", "deny": "forbidden"}
_ONLY_PREFIXES = "it has rules only for the first words of a command, as in `Bash(git push *)`"


class CodexRules(Rulebook):
    OWN_FILE = "rules/agentctl-applied.rules"
    MISSES = (
        "it has a redirection such as `2>/dev/null`, a variable or `$(...)`, or comes after "
        "`timeout` or `then`"
    )

    def translated(self, rule: Rule) -> list[AddedRule]:
        # Written anew from its words, since one line that Codex cannot parse would cost them all.
        portable = Portable.of(rule.text)
        words = json.dumps(_words(portable) if portable else _pattern(rule), ensure_ascii=False)
        line = f'prefix_rule(pattern={words}, decision="{_DECISIONS[rule.effect]}")\n'
        return [AddedRule((), line)]

    def own_text(self) -> str | None:
        lines = dict.fromkeys(str(it.value) for each in self.entries.values() for it in each)
        return _HEADER + "".join(lines) if lines else None


def _words(portable: Portable) -> Sequence[str]:
    prefix = portable.command.removesuffix(" *")
    if portable.tool != "Bash" or prefix == portable.command or set(prefix) & set("*;&|<>"):
        raise Inexpressible(_ONLY_PREFIXES)
    # Codex splits no such command into words, and so matches it with no rule.
    if re.search(r"[$`]|^\w+=", prefix):
        raise Inexpressible("it matches no rule to a command that has a variable or `$(...)`")
    try:
        words = shlex.split(prefix)
    except ValueError:
        raise Inexpressible("a quotation in it is not closed") from None
    if not _are_words(words):
        raise Inexpressible(_ONLY_PREFIXES)
    return words


def _pattern(rule: Rule) -> Any:
    """Of a `prefix_rule`, whose Starlark reads as Python. Nothing in it is run."""
    try:
        match ast.parse(rule.text, mode="eval").body:
            case ast.Call(func=ast.Name(id="prefix_rule"), args=[], keywords=keywords):
                given = {it.arg: ast.literal_eval(it.value) for it in keywords}
            case _:
                raise Inexpressible(_ONLY_PREFIXES)
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        raise Inexpressible(_ONLY_PREFIXES) from None
    pattern = given.pop("pattern", None)
    # What `perms` suggests says "allow", and can be denied as it stands.
    if given.pop("decision", "allow") not in ("allow", _DECISIONS[rule.effect]):
        raise Inexpressible(f"its `decision` does not belong in `{rule.effect}`")
    is_valid = isinstance(pattern, list) and all(
        _are_words(it if isinstance(it, list) else [it]) for it in pattern
    )
    if given or not (pattern and is_valid):
        raise Inexpressible("a `prefix_rule` takes a list of words as `pattern`, and `decision`")
    return pattern


def _are_words(words: Sequence[object]) -> bool:
    return bool(words) and all(
        isinstance(it, str) and it.strip() and it.isprintable() for it in words
    )
