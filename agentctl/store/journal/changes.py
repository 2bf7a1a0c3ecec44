"""The record of every change that the loop made to a home, and of the versions it replaced."""

from hashlib import sha256
from pathlib import Path
from typing import Literal

from msgspec import Struct

from agentctl.core.files import MIB, read_bytes
from agentctl.core.problems import Problems
from agentctl.core.projects import Scope
from agentctl.store.journal import JournalEntry, Log, journal
from agentctl.store.journal.verdicts import Verdict
from agentctl.store.places import state_dir

MAX_VERSION_BYTES = 16 * MIB


# Paths are relative to the home when they lie in it, so that a home can be moved.
class FileEdit(Struct, frozen=True, tag="edit", gc=False):
    """A file goes from one version to another. None is for no file."""

    path: str
    before: str | None
    after: str | None


class Move(Struct, frozen=True, tag="move", gc=False):
    """A folder goes to a place that was free."""

    source: str
    target: str


class Kept(Struct, frozen=True, gc=False):
    """What a change made of one skill or memory. A memory may be only a part of its file."""

    name: str
    path: str
    # None when it was taken out.
    version: str | None
    # The sessions that this version's evidence came from.
    sessions: tuple[str, ...] = ()
    # None where a change leaves them as they were, as in all that 0.1.0 recorded.
    scope: Scope | None = None
    project: str | None = None
    said_at: str | None = None
    # Where it is not the change's: a skill that gave way to a memory, or the reverse.
    kind: Literal["skill", "memory"] | None = None


class OfAPerson(Struct, frozen=True, gc=False):
    """Marks a change to a person's own file, which stays theirs: it keeps no lesson."""

    # Where its links lead, and from `~` if that is in the home.
    path: str
    # The earlier adoptions, by their ids, whose edits it has after this change.
    keeps: tuple[str, ...] = ()
    # Those whose tasks led to an edit in the text before this change, or after it.
    sessions: tuple[str, ...] = ()


class LessonChange(JournalEntry, frozen=True, kw_only=True):
    """Journaled as `planned` before any file is touched, and again when it has ended."""

    id: str
    phase: Literal["planned", "done", "abandoned"]
    # Such as create, update, merge, consolidate, archive, restore, rollback or withdraw.
    action: str
    kind: Literal["skill", "memory"]
    runtime: str
    name: str
    reason: str
    steps: tuple[FileEdit | Move, ...]
    # They take effect with the change, or not at all.
    verdicts: tuple[Verdict, ...] = ()
    kept: tuple[Kept, ...] = ()
    of_a_person: OfAPerson | None = None


def change_log(home: Path) -> Log[LessonChange]:
    return journal(home, "changes", LessonChange)


def done_changes(home: Path, problems: Problems) -> list[LessonChange]:
    """Oldest first."""
    return [change for change in change_log(home).read(problems) if change.phase == "done"]


def written_versions(home: Path, problems: Problems) -> dict[Path, str]:
    """The version that we last wrote of each file. One that differs from it is a person's."""
    # As text, since each move looks at every path.
    versions: dict[str, str] = {}
    for change in done_changes(home, problems):
        for step in () if change.of_a_person else change.steps:
            if isinstance(step, Move):
                source, target = f"{home / step.source}/", f"{home / step.target}/"
                for path in [path for path in versions if path.startswith(source)]:
                    versions[target + path.removeprefix(source)] = versions.pop(path)
            elif step.after:
                versions[str(home / step.path)] = step.after
            else:
                versions.pop(str(home / step.path), None)
    return {Path(path): version for path, version in versions.items()}


def version_of(content: bytes) -> str:
    return sha256(content).hexdigest()


def version_path(home: Path, version: str) -> Path:
    return state_dir(home) / "versions" / version


def read_version(home: Path, version: str) -> bytes:
    return read_bytes(version_path(home, version), MAX_VERSION_BYTES)
