"""The rules that would let a call through without a question, or why none is suggested."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from agentctl.core.events import Event
from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.runtimes.plain_commands import NoRule

MAX_RULE_CHARS = 300
MAX_RULES = 5


class Advice(NamedTuple):
    """All the rules that a call lacks, or else a reason."""

    rules: tuple[str, ...] = ()
    why_none: str | None = None


class Asked(NamedTuple):
    call: Event
    # Where the call was made.
    cwd: str
    # The text of its result, and the runtime's own code for why it asked.
    said: str
    reason: str


class InEffect(NamedTuple):
    """A rule that is already there, and allows a part of the call."""

    rule: str
    path: Path


def defeated_by(effect: str, rule: str, path: Path) -> NoRule:
    return NoRule(f"the {effect} rule {rule} in {path} would win")


class Advisor(ABC):
    """For one session, under the settings as they are now."""

    def __init__(self, home: Home, started_in: str, transcript: str, problems: Problems) -> None:
        self.home = home
        self.started_in = Path(started_in)
        self.transcript = Path(transcript)
        self.problems = problems

    @abstractmethod
    def needed(self, asked: Asked) -> Iterable[str | InEffect]:
        """One for each part of the call that takes a rule. Raises NoRule."""

    def advise(self, asked: Asked) -> Advice:
        try:
            needed = list(dict.fromkeys(self.needed(asked)))
        except NoRule as why:
            return Advice(why_none=str(why))
        rules = tuple(it for it in needed if isinstance(it, str))
        if any("redacted:" in it for it in rules):
            return Advice(why_none="its rule would hold a secret")
        if len(rules) > MAX_RULES:
            return Advice(why_none=f"it would take more than {MAX_RULES} rules")
        if not all(it.isprintable() and len(it) <= MAX_RULE_CHARS for it in rules):
            return Advice(why_none=f"its rule is not one line of up to {MAX_RULE_CHARS} characters")
        if rules:
            return Advice(rules)
        for there in (it for it in needed if isinstance(it, InEffect)):
            return Advice(why_none=f"already allowed by {there.rule} in {there.path}")
        return Advice(why_none="the record does not show what needed approval")

    def project_folders(self) -> list[Path]:
        """From the session's folder up to its repository's root, or else just that folder."""
        folders = [self.started_in, *self.started_in.parents]
        for count, folder in enumerate(folders, 1):
            if os.path.lexists(folder / ".git"):
                return folders[:count]
        return folders[:1]
