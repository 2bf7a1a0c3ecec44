"""What a runtime's folder has that is not the library's: a person's, or the agent's lessons."""

import os
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from agentctl.apply.library.forms import Folder, Form, main_document
from agentctl.core.errors import AgentctlError
from agentctl.core.frontmatter import read_document
from agentctl.core.problems import Problems
from agentctl.core.redaction import redact
from agentctl.runtimes.authoring import Note
from agentctl.runtimes.copies import Copies
from agentctl.runtimes.knowledge import SKILL_FILE
from agentctl.store.library.copies import Copy, Kind


class Own(NamedTuple):
    name: str
    path: Path
    is_learned: bool
    body: str = ""

    def says(self, copy: Copy) -> bool:
        body = " ".join(main_document(copy).body.split())
        return any(body in " ".join(it.split()) for it in (self.body, redact(self.body)))


class Owned:
    """Each list is read once, and only if a copy is new to the folder or came from it."""

    def __init__(self, folder: Folder, copies: Copies, problems: Problems) -> None:
        self._folder, self._copies, self._problems = folder, copies, problems
        self._authoring = folder.runtime.authoring

    def lesson(self, kind: Kind, name: str) -> Own | None:
        if kind == "memory":
            notes = self._notes.get(name, ())
            return next((Own(name, it.path, True, it.memory.body) for it in notes), None)
        path = self._authoring.skills_folder(self._folder.home) / name / SKILL_FILE
        with suppress(OSError, AgentctlError):
            if not self._copies.at(path, name):
                document = read_document(path)
                return Own(name, path, bool(document.created_by), document.body)
        return None

    def shared_lesson(self, copy: Copy) -> Own | None:
        """A learned skill with the text of a promoted one, as `curate share` leaves it."""
        paths = self._skills.values() if copy.promoted and copy.kind == "skill" else ()
        lessons = (self.lesson("skill", it.parent.name) for it in paths)
        return next((it for it in lessons if it and it.is_learned and it.says(copy)), None)

    def namesake(self, copy: Copy, form: Form) -> Own | None:
        """What the copy would overwrite, hide or stand beside under one name."""
        name = copy.name
        if copy.kind == "skill":
            if own := self.lesson("skill", name):
                return own
            if _is_occupied(form.path.parent):
                return Own(name, form.path.parent, False)
            return Own(name, path, False) if (path := self._skills.get(name.lower())) else None
        notes = self._notes.get(name, [])
        for note in notes:
            is_apart = note.project and form.project and note.project != form.project
            if note.path == form.path or not is_apart:
                return Own(name, note.path, True)
        if self._authoring.note_at(form.path, name) is not None:
            return Own(name, form.path, False)
        others = () if form.project else self._memory_files.get(name.lower(), ())
        return next((Own(name, it, False) for it in others), None)

    @cached_property
    def _notes(self) -> dict[str, list[Note]]:
        notes: dict[str, list[Note]] = {}
        for note in self._authoring.notes(self._folder.home, self._problems):
            if not self._copies.has(note):
                notes.setdefault(note.memory.name, []).append(note)
        return notes

    @cached_property
    def _memory_files(self) -> dict[str, list[Path]]:
        files: dict[str, list[Path]] = {}
        for path, kind in self._folder.runtime.knowledge.memory(self._folder.home, self._problems):
            if not kind and not self._copies.in_file(path) and os.path.lexists(path):
                files.setdefault(path.stem.lower(), []).append(path)
        return files

    @cached_property
    def _skills(self) -> dict[str, Path]:
        return {
            it.name.lower(): it.document.path
            for it in self._folder.runtime.knowledge.skills(self._folder.home, self._problems)
            if not (it.curated and it.curated.state == "archived")
            and not self._copies.in_file(it.document.path)
        }


def _is_occupied(folder: Path) -> bool:
    try:
        return folder.is_symlink() or bool(os.listdir(folder))
    except FileNotFoundError:
        return False
    except OSError:
        return os.path.lexists(folder)
