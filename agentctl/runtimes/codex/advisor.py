"""The `prefix_rule`s that a command lacks. Codex has no rule for just one command."""

import ast
import json
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from agentctl.core.files import MIB, list_folder, read_text
from agentctl.runtimes.advice import Advisor, Asked, InEffect, defeated_by
from agentctl.runtimes.breadth import open_prefix
from agentctl.runtimes.codex import root
from agentctl.runtimes.codex.sessions import commands_asked
from agentctl.runtimes.plain_commands import NoRule, is_glob, plain_commands


class _Rule(NamedTuple):
    # Each is a word, or a list of words to choose from.
    pattern: list[Any]
    decision: str
    path: Path

    def __str__(self) -> str:
        return f'prefix_rule(pattern={json.dumps(self.pattern)}, decision="{self.decision}")'

    def matches(self, words: list[str]) -> bool:
        return len(words) >= len(self.pattern) and all(
            word in wanted if isinstance(wanted, list) else word == wanted
            for word, wanted in zip(words, self.pattern, strict=False)
        )


class CodexAdvisor(Advisor):
    def needed(self, asked: Asked) -> Iterator[str | InEffect]:
        if not (lines := commands_asked(asked.call, asked.said)):
            raise NoRule("Codex has rules only for commands, and the record names none")
        for command in plain_commands(lines[0]):
            is_expanded = any(is_glob(it) or it.startswith(("~", '"$(')) for it in command.spelled)
            if command.variables or command.redirects or is_expanded or "\\" in command.text:
                raise NoRule("Codex matches no rule to a redirection, a variable or a wildcard")
            matching = [it for it in self._rules if it.matches(command.words)]
            for rule in (it for it in matching if it.decision != "allow"):
                raise defeated_by(rule.decision, str(rule), rule.path)
            if matching:
                yield InEffect(str(matching[0]), matching[0].path)
            elif prefix := open_prefix(command):
                yield str(_Rule(prefix, "allow", Path()))
            else:
                program = command.spelled[0][:80]
                raise NoRule(f"a rule takes any arguments, so `{program}` might run any command")

    @cached_property
    def _rules(self) -> list[_Rule]:
        found: list[_Rule] = []
        for folder in (root(self.home), *(it / ".codex" for it in self.project_folders())):
            for entry in list_folder(folder / "rules", self.problems):
                if entry.name.endswith(".rules"):
                    with self.problems.reading(path := Path(entry.path)):
                        found += _rules_in(read_text(path, MIB), path)
        return found


def _rules_in(text: str, path: Path) -> Iterator[_Rule]:
    """Those that are spelled out. Its Starlark reads as Python, and nothing in it is run."""
    with suppress(SyntaxError, ValueError, RecursionError, MemoryError):
        for statement in ast.parse(text).body:
            match statement:
                case ast.Expr(ast.Call(func=ast.Name(id="prefix_rule")) as call):
                    with suppress(ValueError, TypeError):
                        given = dict(zip(("pattern", "decision"), call.args, strict=False))
                        given |= {str(it.arg): it.value for it in call.keywords}
                        values = {name: ast.literal_eval(it) for name, it in given.items()}
                        if isinstance(pattern := values.get("pattern"), list) and json.dumps(
                            pattern
                        ):
                            yield _Rule(pattern, str(values.get("decision", "allow")), path)
