"""What the journal knows of each skill: its pin, its state, its uses, and where it is archived."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from agentctl.core.problems import Problems
from agentctl.store.journal import JournalEntry, Log, journal
from agentctl.store.places import state_dir


class SkillMark(JournalEntry, frozen=True, kw_only=True):
    runtime: str
    name: str
    mark: Literal["pinned", "unpinned", "stale", "revived", "used"]
    # With `used`: all of its uses so far, and the latest.
    uses: int = 0
    last_used: str = ""


class Watch(JournalEntry, frozen=True, kw_only=True):
    """Every use of this runtime's skills from `since` to `at` is in the journal."""

    runtime: str
    since: str


class ProjectDay(JournalEntry, frozen=True, kw_only=True):
    """A session ran in the project. There is one for each day, and it outlasts the transcript."""

    project: str
    worked_at: str


@dataclass
class Standing:
    pinned: bool = False
    stale: bool = False
    uses: int = 0
    last_used: str = ""


def mark_log(home: Path) -> Log[SkillMark]:
    return journal(home, "skills", SkillMark)


def watch_log(home: Path) -> Log[Watch]:
    return journal(home, "watches", Watch)


def project_day_log(home: Path) -> Log[ProjectDay]:
    return journal(home, "project-days", ProjectDay)


def standings(home: Path, problems: Problems) -> dict[tuple[str, str], Standing]:
    """By runtime and name."""
    found: dict[tuple[str, str], Standing] = {}
    for entry in mark_log(home).read(problems):
        standing = found.setdefault((entry.runtime, entry.name), Standing())
        if entry.mark == "used":
            standing.uses, standing.last_used = entry.uses, entry.last_used
        elif entry.mark in ("pinned", "unpinned"):
            standing.pinned = entry.mark == "pinned"
        else:
            standing.stale = entry.mark == "stale"
    return found


def archive_dir(home: Path, runtime: str) -> Path:
    """It holds `<time>/<skill's folder>`, so that a name can be archived more than once."""
    return state_dir(home) / "archive" / runtime
