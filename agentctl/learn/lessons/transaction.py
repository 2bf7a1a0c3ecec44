"""The one way that the loop changes a home: all of a change happens, or none, even across a kill.

The versions and the plan are stored first. Each step can be repeated, so whoever writes next
finishes a change that was cut short, or takes it back if a person has touched its files since.
"""

import errno
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from msgspec.structs import replace

from agentctl.core.errors import AgentctlError
from agentctl.core.locks import locked
from agentctl.core.problems import Problems
from agentctl.core.scratch import clear_scratch
from agentctl.core.times import now
from agentctl.core.writes import CannotStore, replace_file, storing, sync_folder
from agentctl.learn.lessons.plans import Keep, Plan, Relocate, Rewrite, current
from agentctl.store.journal.changes import (
    FileEdit,
    Kept,
    LessonChange,
    Move,
    change_log,
    read_version,
    version_of,
    version_path,
)
from agentctl.store.journal.verdicts import Verdict, verdict_log
from agentctl.store.pauses import Paused, current_pause


class Conflict(AgentctlError):
    code = "conflict"

    def __init__(self, path: Path) -> None:
        super().__init__(
            f"left {path} alone: it has changed since this was planned",
            hint="run the command again",
        )


class Unwritable(AgentctlError):
    """A folder refuses the change, as a read-only one does. Other changes may still work."""

    code = CannotStore.code


@contextmanager
def writing(home: Path, problems: Problems) -> Iterator[None]:
    """Plan inside this: no other writer runs, and no change is left half done.

    Raises Paused, except for a person. Their command does not put in effect what a pause holds up.
    """
    with locked(home, "writes"):
        if (pause := current_pause(home)) and not problems.is_curating:
            raise Paused(pause)
        unfinished: dict[str, LessonChange] = {}
        for change in change_log(home).read(problems):
            if change.phase == "planned":
                unfinished[change.id] = change
            else:
                unfinished.pop(change.id, None)
        for change in unfinished.values():
            with suppress(Conflict, Unwritable):
                if pause and not all(_is_taken(home, step) for step in change.steps):
                    _abandon(home, change, change.steps)
                else:
                    _carry_out(home, change)
        yield


def commit(
    home: Path, plan: Plan, problems: Problems, verdicts: Sequence[Verdict] = ()
) -> LessonChange:
    """Raises Conflict or Unwritable with nothing changed."""
    with writing(home, problems):
        change = LessonChange(
            id=f"x-{os.urandom(5).hex()}",
            phase="planned",
            action=plan.action,
            kind=plan.kind,
            runtime=plan.runtime,
            name=plan.name,
            reason=plan.reason,
            steps=tuple(_stored(home, step) for step in plan.steps),
            verdicts=tuple(verdicts),
            kept=tuple(_kept(home, keep) for keep in plan.keeps),
            of_a_person=plan.of_a_person,
        )
        change_log(home).append(change)
        return _carry_out(home, change)


def _kept(home: Path, keep: Keep) -> Kept:
    path, version = _place(home, keep.path), _store(home, keep.text)
    where = keep.scope, keep.project
    return Kept(keep.name, path, version, keep.sessions, *where, keep.said_at, keep.kind)


def _stored(home: Path, step: Rewrite | Relocate) -> FileEdit | Move:
    if isinstance(step, Relocate):
        return Move(_place(home, step.source), _place(home, step.target))
    return FileEdit(_place(home, step.path), _store(home, step.before), _store(home, step.after))


def _place(home: Path, path: Path) -> str:
    return str(path.relative_to(home) if path.is_relative_to(home) else path)


def _store(home: Path, content: bytes | None) -> str | None:
    if content is None:
        return None
    if not (path := version_path(home, version_of(content))).exists():
        clear_scratch(path.parent, path.name, is_only_writer=True)
        replace_file(path, content)
    return path.name


def _carry_out(home: Path, change: LessonChange) -> LessonChange:
    """On a full disk, the change stays planned for the next writer."""
    taken: list[FileEdit | Move] = []
    try:
        for step in change.steps:
            _take(home, step)
            taken.append(step)
    except Conflict:
        _abandon(home, change, taken)
        raise
    except CannotStore as error:
        if getattr(error.__cause__, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
            raise
        # Left planned, it would fail again in front of every later change.
        _abandon(home, change, taken)
        raise Unwritable(error.message, hint=error.hint) from error
    if change.verdicts:
        verdict_log(home).append(*change.verdicts)
    done = replace(change, phase="done", at=now())
    change_log(home).append(done)
    return done


def _abandon(home: Path, change: LessonChange, taken: Sequence[FileEdit | Move]) -> None:
    for step in reversed(taken):
        with suppress(Conflict):
            _take(home, _undoing(step))
    change_log(home).append(replace(change, phase="abandoned", at=now(), verdicts=()))


def _undoing(step: FileEdit | Move) -> FileEdit | Move:
    if isinstance(step, Move):
        return Move(step.target, step.source)
    return FileEdit(step.path, step.after, step.before)


def _is_taken(home: Path, step: FileEdit | Move) -> bool:
    if isinstance(step, Move):
        return not os.path.lexists(home / step.source)
    with suppress(OSError, AgentctlError):
        content = current(home / step.path)
        return step.after == (None if content is None else version_of(content))
    return False


def _take(home: Path, step: FileEdit | Move) -> None:
    if isinstance(step, Move):
        with storing(home / step.target):
            if not _move_folder(home / step.source, home / step.target):
                raise Conflict(home / step.source)
        return
    path = home / step.path
    target = Path(os.path.realpath(path))
    clear_scratch(target.parent, target.name, is_only_writer=True)
    if _version_at(path) == step.after:
        return

    def check() -> None:
        if _version_at(path) != step.before:
            raise Conflict(path)

    with storing(path):
        check()
        if step.after:
            replace_file(path, read_version(home, step.after), mode=0o644, check=check)
        else:
            path.unlink()
            # An empty folder would still take up its skill's name.
            with suppress(OSError):
                path.parent.rmdir()


def _version_at(path: Path) -> str | None:
    try:
        content = current(path)
    except (OSError, AgentctlError):
        raise Conflict(path) from None
    return None if content is None else version_of(content)


def _move_folder(source: Path, target: Path) -> bool:
    """To another disk if need be. False if both are missing, or something else is at `target`."""
    # Two levels down, where no runtime looks for a skill.
    scratch = target.parent / ".moving" / target.name
    shutil.rmtree(scratch.parent, ignore_errors=True)
    if not os.path.lexists(source):
        return os.path.lexists(target)
    if os.path.lexists(target):
        if is_left_over := _contents(source).items() <= _contents(target).items():
            shutil.rmtree(source)
        return is_left_over
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        source.rename(target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        try:
            shutil.copytree(source, scratch, symlinks=True)
            os.sync()
            scratch.rename(target)
        finally:
            shutil.rmtree(scratch.parent, ignore_errors=True)
        sync_folder(target.parent)
        shutil.rmtree(source)
    sync_folder(target.parent)
    return True


def _contents(folder: Path) -> dict[Path, bytes | Path]:
    return {
        path.relative_to(folder): path.readlink() if path.is_symlink() else path.read_bytes()
        for path in folder.rglob("*")
        if path.is_symlink() or path.is_file()
    }
