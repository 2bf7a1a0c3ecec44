"""What another host advises is read on the control host, so it must say where to act."""

import re
from typing import Any

from msgspec.structs import replace

from agentctl.core.problems import Problem
from agentctl.verbs.answer import Answer

_QUOTED = re.compile(r"`([^`\n]+)`")
_OURS = re.compile(
    r"(?:sudo )?(?:agentctl |(?=(?:agents|apply|curate|doctor|dream|hosts|index) ))(.*)"
)
# A program and its arguments, and no setting such as `key = value` or `key: value`.
_COMMAND = re.compile(r"[a-z/~][\w./~-]* (?!=).*|df")
# These act on the host where they are typed, whichever agent they name.
_UNROUTED = re.compile(r"(?:audit|cron|mcp|hosts (?:accept|revoke)|--version)\b|.*\bself\b(?![.-])")
_MAY_HOLD_A_FIX = ("fix", "faults", "status")
_ABOUT_THE_REQUEST = re.compile(r"(?<!\S)--?[a-z]|^(?:try|apply|run the command) again$")


def on_host(hint: str, host: str) -> str:
    """A command that works from the control host stays as it is."""
    where = f"on host {host!r}"
    if where in hint:
        return hint
    if any(_COMMAND.fullmatch(quoted) for quoted in _QUOTED.findall(hint)):
        return commands_on_host(hint, host)
    return hint if _ABOUT_THE_REQUEST.search(hint) else f"{where}, {hint}"


def commands_on_host(text: str, host: str) -> str:
    def placed(quoted: re.Match[str]) -> str:
        return f"{quoted[0]} on host {host!r}" if _needs_a_shell_there(quoted[1]) else quoted[0]

    return _QUOTED.sub(placed, text)


def from_host(problem: Problem, host: str) -> Problem:
    """A warning has no hint, and gives its advice in its message."""
    if problem.hint:
        return replace(problem, hint=on_host(problem.hint, host))
    return replace(problem, message=commands_on_host(problem.message, host))


def about_a_home(warning: Problem, host: str) -> Problem:
    """A warning of `apply` is about a path, a login or a program there, even with no command."""
    placed, where = from_host(warning, host), f"on host {host!r}"
    is_named = where in f"{placed.message} {placed.hint}"
    return placed if is_named else replace(placed, message=f"{where}, {placed.message}")


def place_advice(answer: Answer[Any], host: str) -> None:
    """In all of a host's answer to a query. Rows of `doctor`, `status` and `report` have fixes."""
    answer.errors = [from_host(each, host) for each in answer.errors]
    answer.warnings = [from_host(each, host) for each in answer.warnings]
    if not any(hasattr(row, name) for row in answer.items[:1] for name in _MAY_HOLD_A_FIX):
        return
    for row in answer.items:
        for each in (row, *getattr(getattr(row, "status", row), "all_faults", ())):
            if fix := getattr(each, "fix", None):
                each.fix = on_host(fix, host)


def _needs_a_shell_there(quoted: str) -> bool:
    if ours := _OURS.fullmatch(quoted):
        return bool(_UNROUTED.match(ours[1]))
    return bool(_COMMAND.fullmatch(quoted))
