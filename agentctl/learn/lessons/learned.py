"""What an agent has learned: each skill and memory with our stamp, and its earlier versions."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from agentctl.core.errors import AgentctlError, BadInput, did_you_mean
from agentctl.core.frontmatter import STAMP_SCHEMA, read_document
from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.core.projects import project_named, project_of, split_opening
from agentctl.core.versions import NewerSchema, is_newer
from agentctl.learn.learner import Learner
from agentctl.learn.lessons.form import without_evidence, without_opening
from agentctl.learn.lessons.plans import current
from agentctl.runtimes import folders_of, writable_runtimes_of
from agentctl.runtimes.authoring import Note
from agentctl.runtimes.copies import Copies
from agentctl.runtimes.folders import Walk
from agentctl.runtimes.knowledge import SKILL_FILE, has_added_files
from agentctl.runtimes.schedulers import UNREADABLE_JOBS
from agentctl.runtimes.table import Runtime
from agentctl.store.journal.changes import Kept, LessonChange, done_changes, version_of
from agentctl.store.library.installed import Held
from agentctl.verbs.answer import Answer
from agentctl.verbs.rows import SkillRow

Kind = Literal["skill", "memory"]


class Key(NamedTuple):
    kind: Kind
    runtime: str
    name: str


class Lesson(NamedTuple):
    key: Key
    path: Path
    text: bytes
    description: str
    body: str
    # A memory's type.
    type: str | None
    sessions: tuple[str, ...]
    # Whether it differs from what we wrote, or has a file added, which makes it a person's.
    is_edited: bool
    # None for one that applies everywhere.
    project: str | None = None
    # The time of its latest evidence, where that is known.
    said_at: str | None = None
    # The same memory in other folders, as copying a project's leaves it.
    copies: tuple["Lesson", ...] = ()

    def applies_in(self, folder: str | None) -> bool:
        projects = [it.project for it in (self, *self.copies)]
        return not self.project or bool(folder and str(project_of(folder)) in projects)

    @property
    def held_in(self) -> tuple[Path, ...]:
        """Its file, and those of the copies that are still ours."""
        return (self.path, *(it.path for it in self.copies if not it.is_edited))

    @property
    def version(self) -> str:
        return version_of(self.text)


def key_of(change: LessonChange, kept: Kept) -> Key:
    return Key(kept.kind or change.kind, change.runtime, kept.name)


def of_the_library(copy: Held | Key) -> BadInput:
    return BadInput(
        f"the {copy.kind} {copy.name!r} is the library's, and only the library changes it",
        hint=f"on the control host, run `sudo agentctl library update {copy.name}`, or `rollback` "
        "or `remove`, and apply",
        code="library_copy",
    )


def scheduled_files(usage: Answer[SkillRow], problems: Problems) -> set[str] | None:
    """The real paths of the skills that a job names. None, with the cause, if that is not known."""
    unread = [*usage.errors, *(it for it in usage.warnings if it.code == UNREADABLE_JOBS)]
    for problem in unread:
        problems.add(problem)
    return None if unread else {os.path.realpath(row.path) for row in usage.items if row.jobs}


class Learned:
    """As it was when this was made. Make it inside `writing` to plan a change."""

    def __init__(self, learner: Learner) -> None:
        self._learner = learner
        self.history: dict[Key, list[tuple[LessonChange, Kept]]] = defaultdict(list)
        for change in done_changes(learner.home.path, learner.problems):
            for kept in change.kept:
                self.history[key_of(change, kept)].append((change, kept))
        # Those that a later release stamped. They are not live, so nothing ages or edits them.
        self.newer: dict[Key, NewerSchema] = {}
        # Nor are the library's copies, whatever mark they bear. Each is here with its project.
        self._copies = Copies.of(learner.home.path)
        self.library = {Key(it.kind, it.runtime, it.name): it.project for it in self._copies.held}
        self.copied_notes: list[tuple[Key, Note]] = []
        self.live = {
            lesson.key: lesson
            for runtime in writable_runtimes_of(learner.home)
            # Of two with one name, that in the caller's own folder.
            for folder in reversed(folders_of(runtime, learner.home))
            for lesson in (
                *self._skills(runtime, folder),
                *self._memories(runtime, runtime.authoring.notes(folder, learner.problems)),
            )
        }
        for runtime in writable_runtimes_of(learner.home):
            self.live |= {it.key: it for it in self._memories(runtime, self._apart(runtime))}

    def of(self, kind: Kind, runtime: str) -> list[Lesson]:
        return [lesson for key, lesson in self.live.items() if key[:2] == (kind, runtime)]

    def is_excluded(self, lesson: Lesson) -> bool:
        """Whether it is of an excluded project, and so for no model and no pull request."""
        screen, (_, runtime, name) = self._learner.screen, lesson.key
        if screen and screen.excluded.covers(lesson.project):
            return True
        # The folder that its opening names may since have become part of a wider project.
        text = lesson.text.decode(errors="replace")
        return bool(screen and screen.covers_lesson(runtime, name, str(lesson.path), text))

    def usable(self) -> dict[Key, Lesson]:
        return {key: it for key, it in self.live.items() if not self.is_excluded(it)}

    def lineage(self, key: Key) -> list[Kept]:
        """The versions that led to the latest, oldest first. Going back to one drops the later."""
        versions: list[Kept] = []
        for _, kept in self.history.get(key, ()):
            known = [each.version for each in versions]
            if kept.version:
                versions[known.index(kept.version) if kept.version in known else len(known) :] = [
                    kept
                ]
        return versions

    def project_of(self, key: Key) -> str | None:
        """Live or archived. None if it applies everywhere, or there is no such lesson."""
        if key in self.live:
            return self.live[key].project
        return next((kept.project for kept in reversed(self.lineage(key)) if kept.scope), None)

    def key_named(self, name: str, runtime: str | None = None) -> Key:
        """Live or not. `skill:NAME` and `memory:NAME` tell two of one name apart."""
        wanted = runtime and runtime.lower()
        known = (*self.live, *self.history, *self.newer, *self.library)
        keys = {key for key in known if wanted in (None, key.runtime)}
        found = sorted(
            key
            for key in keys
            if name.lower() in (key.name.lower(), f"{key.kind}:{key.name.lower()}")
        )
        if not found:
            agent = self._learner.home.agent
            raise BadInput(
                f"there is no learned skill or memory {name!r}"
                + (f" for the runtime {runtime!r}" if runtime else "")
                + did_you_mean(name, {key.name for key in keys}),
                hint=f"see `agentctl lessons {agent}`; what a person wrote is not among them",
                code="unknown_skill",
            )
        if len(found) > 1:
            found = [it for it in found if not self._became_another_kind(it)] or found
        if len(found) > 1:
            raise BadInput(
                f"{name!r} could be " + " or ".join(f"{k.runtime}'s {k.kind}" for k in found),
                hint="add --runtime, or write the name as skill:NAME or memory:NAME",
                code="ambiguous_name",
            )
        if found[0] in self.newer:
            raise self.newer[found[0]]
        # The lesson that a copy has taken over from still has its history.
        if found[0] not in self.history:
            self.check_not_a_copy(found[0])
        return found[0]

    def check_not_a_copy(self, key: Key) -> None:
        if key in self.library and key not in self.live:
            raise of_the_library(key)

    def _became_another_kind(self, key: Key) -> bool:
        return any(kept.kind for _, kept in self.history.get(key, [])[-1:])

    def _skills(self, runtime: Runtime, home: Home) -> Iterator[Lesson]:
        """Only in the user's own folder: a project's, a plugin's or a linked one is shared."""
        problems = self._learner.problems
        # The runtime's own curator may have copied our stamp along with a skill's form.
        listed = runtime.knowledge.skills(home, Problems(home.agent))
        curated = {skill.document.path for skill in listed if skill.curated}
        for folder in Walk(problems).enter(runtime.authoring.skills_folder(home)):
            path = folder / SKILL_FILE
            # What cannot be read is none of ours, and `skills` reports it.
            with suppress(OSError, AgentctlError):
                is_others = folder.is_symlink() or path.is_symlink() or path in curated
                if not is_others and (document := read_document(path)).created_by:
                    key = Key("skill", runtime.name, folder.name)
                    if self._sets_aside(key, path, document.stamp("agentctl_schema")):
                        continue
                    _, about = split_opening(document.fields.get("description", ""))
                    project, body = without_opening(without_evidence(document.body))
                    text = current(path) or b""
                    yield self._as_journaled(
                        Lesson(
                            key, path, text, about, body, None, (), False, project_named(project)
                        )
                    )

    def _apart(self, runtime: Runtime) -> Iterator[Note]:
        """Memories in folders that only the journal leads to."""
        home, problems = self._learner.home.path, self._learner.problems
        for key, [*_, (_, kept)] in self.history.items():
            is_missing = key[:2] == ("memory", runtime.name) and key not in self.live
            if is_missing and kept.version and kept.project:
                note = runtime.authoring.note_apart(home / kept.path, kept.project, problems)
                yield from [note] if note else ()

    def _memories(self, runtime: Runtime, notes: Iterable[Note]) -> Iterable[Lesson]:
        found: dict[Key, Lesson] = {}
        for note in notes:
            name, kind, about, body = note.memory
            text = note.text.encode(errors="surrogateescape")
            key = Key("memory", runtime.name, name)
            if self._copies.has(note):
                self.library.setdefault(key, note.project)
                self.copied_notes.append((key, note))
                continue
            if self._sets_aside(key, note.path, note.schema):
                continue
            lesson = Lesson(key, note.path, text, about, body, kind, (), False, note.project)
            if (other := found.get(key)) and other.path != note.path:
                lesson = lesson._replace(copies=(other._replace(copies=()), *other.copies))
            found[key] = self._as_journaled(lesson)
        return found.values()

    def _sets_aside(self, key: Key, path: Path, schema: str | None) -> bool:
        if self._copies.at(path, key.name):
            return True
        if is_newer(schema, STAMP_SCHEMA):
            place = f"the {key.kind} {key.name!r} in {path}"
            self.newer[key] = newer = NewerSchema(place, schema, STAMP_SCHEMA)
            self._learner.problems.warn(newer.code, newer.message)
        return key in self.newer

    def _as_journaled(self, lesson: Lesson) -> Lesson:
        """One that was moved or edited, or that 0.1.0 wrote, has the scope that its file gives."""
        if lesson.key.kind == "skill" and has_added_files(lesson.path):
            lesson = lesson._replace(is_edited=True)
        for kept in self.lineage(lesson.key)[-1:]:
            is_edited = lesson.is_edited or kept.version != lesson.version
            is_in_place = kept.scope and self._learner.home.path / kept.path == lesson.path
            is_files = is_edited or not is_in_place or project_named(kept.project) == lesson.project
            lesson = lesson._replace(
                sessions=kept.sessions,
                is_edited=is_edited,
                project=lesson.project if is_files else kept.project,
                said_at=kept.said_at,
            )
        return lesson
