"""Erasing the lessons made from a session: their history, versions and archived copies."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from agentctl.core.errors import AgentctlError
from agentctl.core.writes import replace_file, storing
from agentctl.learn.learner import Learner
from agentctl.learn.lessons.learned import Key, Learned, key_of
from agentctl.learn.lessons.plans import current
from agentctl.runtimes import RUNTIMES
from agentctl.runtimes.authoring import Drafts
from agentctl.runtimes.knowledge import SKILL_FILE
from agentctl.store.journal.changes import (
    FileEdit,
    Kept,
    LessonChange,
    Move,
    change_log,
    version_of,
    version_path,
)
from agentctl.store.journal.skill_states import archive_dir
from agentctl.store.places import state_dir
from agentctl.store.withdrawn import HIDDEN, Withdrawn

# In place of what we wrote of a lesson that is now a person's, so that it stays theirs.
_STAND_IN = f"{HIDDEN}\n".encode()


class LessonEraser:
    """Make it inside `writing`, once the live lessons have been taken back."""

    def __init__(self, learner: Learner, withdrawn: Withdrawn) -> None:
        self._home, self._withdrawn = learner.home.path, withdrawn
        self._learned = learned = Learned(learner)
        self._standing = {key for key, it in learned.live.items() if withdrawn.among(it.sessions)}
        self._standing |= learned.newer.keys()
        self._made: dict[Key, set[Kept]] = defaultdict(set)
        for change in change_log(self._home).read(learner.problems):
            for kept in change.kept:
                if kept.version and withdrawn.among(kept.sessions):
                    self._made[key_of(change, kept)].add(kept)
        self.erased = {key for key in self._made if key in withdrawn.lessons} - self._standing
        self._owners = {it.version: key for key, kept in self._made.items() for it in kept}
        self._cleaned: dict[tuple[str, str], str | None] = {}

    @property
    def keys(self) -> list[Key]:
        return sorted(self._made.keys() - self._standing)

    def clear_archive(self) -> Iterator[Path]:
        """Yields each folder that is left, since it holds what a person wrote."""
        for key in (it for it in self._made if it.kind == "skill"):
            among = self._withdrawn.among
            clean = [it for it in self._learned.lineage(key) if not among(it.sessions)]
            for batch in sorted(archive_dir(self._home, key.runtime).glob("*")):
                path = batch / key.name / SKILL_FILE
                with storing(path):
                    text = current(path) if path.is_file() else None
                    if text is not None and version_of(text) in self._owners:
                        if earlier := clean and self._content(clean[-1].version):
                            replace_file(path, earlier)
                        else:
                            path.unlink()
                    for folder in (path.parent, batch):
                        with suppress(OSError):
                            folder.rmdir()
                if key in self.erased and path.parent.exists():
                    yield path.parent

    def reworded_indexes(self) -> Iterator[Path]:
        """The files that still point to an erased memory, in a line that a person has changed."""
        for key in (it for it in self.erased if it.kind == "memory"):
            for path in {self._home / it.path for it in self._made[key]}:
                for other in path.parent.glob("*.md") if path.stem == key.name else ():
                    with suppress(OSError, AgentctlError):
                        if _link_to(path) in (current(other) or b""):
                            yield other

    def change(self, change: LessonChange) -> LessonChange | None:
        """None if nothing is left of it."""
        withdrawn, kept = self._withdrawn, []
        if change.of_a_person and withdrawn.among(change.of_a_person.sessions):
            return None
        for each in change.kept:
            key = key_of(change, each)
            if not (each.version and withdrawn.among(each.sessions)):
                kept += [] if key in self.erased else [each]
            elif key in self._standing:
                kept.append(replace(each, version=self._store(_STAND_IN)))
        if change.kept and not kept:
            return None
        steps = (self._step(change, step) for step in change.steps)
        is_about_one = bool(kept) and kept[-1] != change.kept[-1]
        return replace(
            change,
            name=kept[-1].name if is_about_one else change.name,
            reason=HIDDEN if is_about_one else withdrawn.text(change.reason),
            steps=tuple(filter(None, steps)),
            verdicts=() if is_about_one else tuple(map(withdrawn.verdict, change.verdicts)),
            kept=tuple(kept),
        )

    def drop_unused_versions(self) -> None:
        """By the journal's bytes, so that a damaged line still keeps its versions."""
        used: set[bytes] = set()
        if (log := change_log(self._home).path).exists():
            with storing(log), log.open("rb") as file:
                for line in file:
                    used.update(re.findall(rb"[0-9a-f]{64}", line))
        for path in (state_dir(self._home) / "versions").glob("*"):
            if os.fsencode(path.name) not in used:
                with storing(path):
                    path.unlink()

    def _step(self, change: LessonChange, step: FileEdit | Move) -> FileEdit | Move | None:
        if isinstance(step, Move):
            name = os.path.basename(step.target)
            return None if Key("skill", change.runtime, name) in self.erased else step
        path = Path(step.path)
        is_skill = path.name == SKILL_FILE
        name = path.parent.name if is_skill else path.stem
        key = Key("skill" if is_skill else "memory", change.runtime, name)
        if key in self.erased and not change.of_a_person:
            return None
        before, after = (self._version(step.path, it) for it in (step.before, step.after))
        is_void = step.after and not after
        return None if is_void else FileEdit(step.path, before, after)

    def _version(self, path: str, version: str | None) -> str | None:
        if version and (owner := self._owners.get(version)):
            return self._store(_STAND_IN) if owner in self._standing else None
        if not version or Path(path).name == SKILL_FILE:
            return version
        if (path, version) not in self._cleaned:
            content = self._content(version)
            cleaned = content and self._without_notes(self._home / path, content)
            self._cleaned[path, version] = version if cleaned == content else self._store(cleaned)
        return self._cleaned[path, version]

    def _without_notes(self, path: Path, content: bytes) -> bytes | None:
        """A file that holds or lists many memories was stored whole with each change to any."""
        for key, versions in self._made.items():
            for kept in versions if key.kind == "memory" else ():
                place, note = self._home / kept.path, self._content(kept.version)
                # Its folder may have been copied or moved since.
                place = path.with_name(place.name) if place.stem == key.name else place
                # An edit of a person's file names it by where its link leads.
                place = path if os.path.realpath(place) == os.path.realpath(path) else place
                if place.parent != path.parent or not note:
                    continue
                is_gone = key in self.erased or key in self._standing
                drafts = Drafts()
                if place != path and place.stem == key.name:
                    drafts.before[place] = note
                elif place != path or not (is_gone or _lf(note).strip() in _lf(content)):
                    continue
                drafts.before[path] = content
                RUNTIMES[key.runtime].authoring.put_note(drafts, place, key.name, None)
                content = drafts.after.get(path, content) or b""
                if is_gone and place != path:
                    lines = content.splitlines(keepends=True)
                    content = b"".join(it for it in lines if _link_to(place) not in it)
        return content or None

    def _content(self, version: str | None) -> bytes | None:
        return current(version_path(self._home, version)) if version else None

    def _store(self, content: bytes | None) -> str | None:
        if content is None:
            return None
        if not (path := version_path(self._home, version_of(content))).exists():
            replace_file(path, content)
        return path.name


def _link_to(note: Path) -> bytes:
    return os.fsencode(f"]({note.name})")


def _lf(content: bytes) -> bytes:
    return content.replace(b"\r\n", b"\n")
