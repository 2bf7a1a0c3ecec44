"""What the agent already knows where a candidate arose. Nothing of another project's is here."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from agentctl.core.projects import project_of, split_opening
from agentctl.core.redaction import redact
from agentctl.core.words import likeness, words_of
from agentctl.learn.compose import evidence
from agentctl.learn.compose.evidence import Case
from agentctl.learn.compose.turns import excerpt
from agentctl.learn.learner import Learner
from agentctl.learn.lessons.learned import Kind, Learned, Lesson
from agentctl.learn.lessons.placement import folder_now
from agentctl.runtimes import RUNTIMES
from agentctl.runtimes.authoring import NoPlace
from agentctl.runtimes.marked_block import without_block

# Words in common only rank them: a lesson's opposite, in another language, shares none.
MOST_LEARNED = 20
MOST_OTHERS = 6
MOST_IN_FULL = 3
_ALIKE = 0.15
_SHORT_CHARS = 300
_EXCERPT_CHARS = 800
_BODY_CHARS = 12_000


class Entry(NamedTuple):
    kind: Kind
    name: str
    description: str
    # Empty for a skill that is not a learned one, whose file is read only if it is shown.
    text: str
    path: Path
    lesson: Lesson | None = None

    @property
    def ours(self) -> Lesson | None:
        """The lesson, unless a person has made it theirs."""
        return self.lesson if self.lesson and not self.lesson.is_edited else None


class Existing:
    def __init__(self, learner: Learner, learned: Learned, case: Case) -> None:
        self._learner, self._runtime = learner, case.candidate.runtime
        self._folder = folder_now(learner, self._runtime, case.cwd, case.sessions)
        row = case.candidate
        self._words = words_of(f"{row.title} {row.idea} {case.scenes[0].anchor}")
        lessons = [it for it in learned.live.values() if it.key.runtime == self._runtime]
        own = [
            Entry(it.key.kind, it.key.name, redact(it.description), redact(it.body), it.path, it)
            for it in lessons
            if it.applies_in(self._folder) and not learned.is_excluded(it)
        ]
        given = list(self._library_memories(learned))
        # The lesson whose trouble came back.
        self.recurred = next((it for it in own if it.lesson and it.lesson.key == case.after), None)
        # The nearest first.
        others = self._others(lessons, given)
        self.entries = sorted([*own, *given, *others], key=self._nearness, reverse=True)
        listed = [it for it in self.entries if it.lesson][:MOST_LEARNED]
        listed += [it for it in self.entries if not it.lesson][:MOST_OTHERS]
        self.shown = [it for it in self.entries if it in listed]

    def for_prompt(self) -> list[dict[str, object]]:
        return [self._listed(it) for it in self.shown]

    def most_alike(self) -> Entry | None:
        """The learned lesson that the candidate is likeliest to change, if any is close."""
        alike = [(likeness(self._words, words_of(it.description)), it) for it in self.shown]
        close = [pair for pair in alike if pair[0] >= _ALIKE and pair[1].ours]
        return max(close, key=lambda pair: pair[0])[1] if close else None

    def is_shown_whole(self, entry: Entry) -> bool:
        is_near = entry in self.shown[:MOST_IN_FULL] and self._nearness(entry)[1] > 0
        return is_near or (entry in self.shown and 0 < len(entry.text) <= _SHORT_CHARS)

    def _listed(self, entry: Entry) -> dict[str, object]:
        text = ""
        if self.is_shown_whole(entry):
            text = entry.text or evidence.file_start(
                self._learner, entry.path.parent, entry.path.name
            )
            text = text[:_BODY_CHARS] if entry.ours else excerpt(text, _EXCERPT_CHARS, self._words)
        fields = {
            "name": entry.name[-100:],
            "kind": entry.kind == "skill" and entry.kind,
            "scope": entry.lesson and not entry.lesson.project and "everywhere",
            "description": entry.description[:200],
            "body": text.strip() != entry.description and text.strip(),
            "read_only": not entry.ours,
        }
        return {name: value for name, value in fields.items() if value}

    def _nearness(self, entry: Entry) -> tuple[bool, float, str]:
        heading = words_of(f"{entry.name} {entry.description}")
        shared = self._words & (heading | words_of(entry.text[:_BODY_CHARS]))
        said_at = (entry.lesson and entry.lesson.said_at) or ""
        return (
            entry is self.recurred,
            len(shared) + likeness(self._words, heading) + (entry is self.recurred),
            said_at,
        )

    def _library_memories(self, learned: Learned) -> Iterator[Entry]:
        """`mem` gives whole files, and these lie among the lessons."""
        here = (None, str(project_of(self._folder)) if self._folder else None)
        for key, note in learned.copied_notes:
            name, _, about, body = note.memory
            if key.runtime == self._runtime and learned.library[key] in here:
                yield Entry("memory", name, redact(about), redact(body), note.path)

    def _others(self, lessons: list[Lesson], given: list[Entry]) -> Iterator[Entry]:
        """What a person or the runtime itself wrote, and the library's skills."""
        learner, folder = self._learner, self._folder
        # With none named, the verbs would read the agent's workspace, which is another project.
        workspace = folder if folder and os.path.isdir(folder) else str(learner.home.path)
        copies = [copy for it in lessons for copy in (it, *it.copies)]
        files = {
            str(it.path) for it in copies if it.key.name in (it.path.stem, it.path.parent.name)
        }
        files |= {str(it.path) for it in given if it.name == it.path.stem}
        for row in learner.ask("skills", workspace=workspace).items:
            if self._is_for_here(row.runtime, row.description) and row.path not in files:
                yield Entry("skill", row.name, row.description or "", "", Path(row.path))
        notes = self._loaded_folder()
        for row in learner.ask("mem", workspace=workspace).items:
            if not self._is_for_here(row.runtime, row.description) or row.path in files:
                continue
            path, body = Path(row.path), without_block(row.body)
            for lesson in (it for it in copies if it.path == path):
                body = body.replace(redact(lesson.text.decode(errors="replace")).strip(), "")
            if row.type == "instructions" and body.strip():
                yield Entry("memory", path.name, row.description or "", body, path)
            elif row.type != "index" and body.strip() and self._loads(path, notes):
                yield Entry("memory", row.name, row.description or "", body, path)

    def _is_for_here(self, runtime: str, description: str | None) -> bool:
        named, _ = split_opening(description or "")
        here = project_of(self._folder) if self._folder else None
        is_here = not named or bool(here and named in (str(here), here.name))
        return runtime == self._runtime and is_here

    def _loaded_folder(self) -> Path | None:
        """Where the runtime keeps this project's notes."""
        authoring, learner = RUNTIMES[self._runtime].authoring, self._learner
        with suppress(NoPlace):
            return authoring.note_path(learner.home, "any", self._folder, learner.problems).parent
        return None

    def _loads(self, path: Path, notes: Path | None) -> bool:
        authoring, learner = RUNTIMES[self._runtime].authoring, self._learner
        if not notes or path.parent == notes:
            return bool(notes)
        # Below a folder that all projects share, a runtime keeps its notes on any of them.
        is_shared = authoring.is_loaded_everywhere(learner.home, path, learner.problems)
        return path.is_relative_to(notes) and not is_shared
