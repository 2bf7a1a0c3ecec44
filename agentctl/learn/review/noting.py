"""Which of a review's notes are new, which repeat a known candidate, and which were refused.

A model says that a note is a repeat by giving it the known one's title. Any other wording is a
new candidate, which the composer then holds against the lessons that are live.
"""

from collections.abc import Iterable, Sequence
from functools import cache
from heapq import nlargest
from pathlib import Path

from msgspec.structs import replace

from agentctl.core.projects import project_of
from agentctl.core.signature import digest_of
from agentctl.core.words import likeness, wording_of, words_of
from agentctl.learn.learner import Learner
from agentctl.store.candidates import Candidate
from agentctl.store.withdrawn import HIDDEN
from agentctl.verbs.recurrence import lives
from agentctl.verbs.rows import CandidateRow

MAX_OPEN_SHOWN = 8
MAX_REFUSED_SHOWN = 4
# The share of words in common at which a person is asked whether it is a withdrawn idea.
LIKE_A_WITHDRAWN_ONE = 0.7

_REFUSED = ("rejected", "withdrawn")


class Reach:
    """Where each candidate counts: in its own project, and wherever its lesson applies."""

    def __init__(self, learner: Learner) -> None:
        self.project = cache(lambda folder: str(project_of(folder)) if folder else "")
        # By candidate, the project of the live lesson that it is linked to. None is everywhere.
        self.lessons = {
            id: life.project
            for life in lives(learner.home.path, learner.problems).values()
            if not life.ended
            for id in life.candidates | life.overruled
        }

    def covers(self, row: CandidateRow, project: str) -> bool:
        return self.project(row.cwd) == project or self.lessons.get(row.id, 0) in (None, project)

    def is_refused(self, row: CandidateRow) -> bool:
        """To reject a rewrite of a live lesson is not to refuse its idea."""
        return row.status == "withdrawn" or (
            row.status == "rejected" and row.id not in self.lessons
        )

    def bars(self, row: CandidateRow, project: str) -> bool:
        """A rejection holds in its own project. What was withdrawn is trusted in none."""
        is_anywhere = row.status == "withdrawn" or not row.cwd
        return self.is_refused(row) and (is_anywhere or self.covers(row, project))


def already_noted(
    learner: Learner, runtime: str, projects: Iterable[str | Path], about: str = ""
) -> list[CandidateRow]:
    """What a review is shown: the few most like the text `about`, and then the newest.

    `projects` are the folders in which its sessions started.
    """
    reach, candidates, wanted = Reach(learner), learner.candidates(), words_of(about)
    here = set(map(reach.project, projects))
    ranks: dict[bool, list[tuple[float, str, str]]] = {False: [], True: []}
    for row in learner.screened(candidates.rows(redacts=False)):
        is_refused = reach.is_refused(row)
        if (
            row.title == HIDDEN
            or row.source == "tune"
            or not (is_refused or row.runtime == runtime)
        ):
            continue
        if any(reach.covers(row, project) for project in here):
            words = words_of(f"{row.title} {row.anchor}") if wanted else set()
            ranks[is_refused].append(
                (len(words & wanted) / (len(words) + 1), row.created_at, row.id)
            )
    best = *nlargest(MAX_OPEN_SHOWN, ranks[False]), *nlargest(MAX_REFUSED_SHOWN, ranks[True])
    rows = learner.screened(candidates.rows(ids={id for _, _, id in best}))
    return sorted(rows, key=lambda row: row.status in _REFUSED)


def note(learner: Learner, runtime: str, lines: Sequence[Candidate]) -> list[Candidate]:
    """The lines to store, each with the id of the candidate that it repeats, or one of its own."""
    if not lines:
        return []
    reach = Reach(learner)
    notes = [_Note(line, reach) for line in lines]
    for row in learner.screened(learner.candidates().as_stored(redacts=False)):
        title = wording_of(row.title)
        for each in notes:
            each.compare(row, title, runtime)
    return [line for each in notes if (line := each.to_store())]


class _Note:
    def __init__(self, line: Candidate, reach: Reach) -> None:
        self._line, self._reach = line, reach
        self._project = reach.project(line.cwd)
        self._title, self._words = wording_of(line.title), words_of(line.title)
        self._repeats: str | None = None
        self._is_refused = False
        self._resembles: str | None = None

    def compare(self, row: CandidateRow, title: str, runtime: str) -> None:
        reach = self._reach
        if not reach.is_refused(row):
            if (title, row.runtime) == (self._title, runtime) and reach.covers(row, self._project):
                self._repeats = self._repeats or row.id
        elif title == self._title or row.anchor == self._line.anchor:
            self._is_refused |= reach.bars(row, self._project)
        # No model is shown withdrawn words, so none can tell them from their opposite.
        elif row.status == "withdrawn" and (
            likeness(self._words, words_of(row.title)) >= LIKE_A_WITHDRAWN_ONE
        ):
            self._resembles = row.id

    def to_store(self) -> Candidate | None:
        line = self._line
        if self._is_refused:
            return None
        if self._repeats:
            return replace(line, id=self._repeats)
        # The same for the same note, so that a review which is redone adds nothing.
        line = replace(line, id=f"c-{digest_of(line.runtime, self._project, self._title)}")
        if self._resembles:
            why = f"it resembles {self._resembles}, which was withdrawn; `curate retry` composes it"
            return replace(line, status="needs_review", reason=why)
        return line
