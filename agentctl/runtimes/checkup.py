"""What `doctor` can learn only from a runtime: where it quietly does other than it was told."""

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

import msgspec

from agentctl.core.files import MIB, open_regular
from agentctl.core.home import Home
from agentctl.core.jsonl import salvage
from agentctl.core.problems import Problems
from agentctl.runtimes.knowledge import Skill
from agentctl.runtimes.settings import Settings

_HEAD_BYTES = 2 * MIB
_NAMES_SHOWN = 5


class Concern(NamedTuple):
    check: Literal["skills", "loop", "model"]
    message: str
    # With its command in backticks. `$EDITOR` is for the agent's own user to run.
    fix: str


class Checkup(Protocol):
    def concerns(
        self, home: Home, skills: Sequence[Skill], problems: Problems
    ) -> Iterator[Concern]: ...


def edit(path: Path) -> str:
    return f"`$EDITOR {shlex.quote(str(path))}`"


def some_names(skills: Sequence[Skill]) -> str:
    more = f" and {len(skills) - _NAMES_SHOWN} more" * (len(skills) > _NAMES_SHOWN)
    return ", ".join(skill.name for skill in skills[:_NAMES_SHOWN]) + more


def early_record(path: str, marker: bytes, problems: Problems) -> Settings:
    """The first record near a transcript's start to hold these bytes. Empty if there is none."""
    with problems.reading(path), open(open_regular(path)[0], "rb") as file:
        for line in file.read(_HEAD_BYTES).split(b"\n"):
            for record in salvage(line).records if marker in line else ():
                return msgspec.json.decode(record, type=Settings)
    return {}
