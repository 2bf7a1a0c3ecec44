"""What `exclude_projects` and `owner` keep from the loop, and so from models and the palace."""

from functools import cached_property
from math import inf
from typing import Any

from msgspec.structs import replace

from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.runtimes import sessions_of_others
from agentctl.runtimes.marked_block import without_block
from agentctl.search.excluded import Excluded
from agentctl.search.history import History
from agentctl.store.candidates import all_sightings
from agentctl.store.journal.changes import done_changes
from agentctl.verbs.lesson_rows import EXCLUDED, LessonRow
from agentctl.verbs.rows import CandidateRow, MemoryRow, SkillRow


class Screen:
    def __init__(self, home: Home, folders: tuple[str, ...]) -> None:
        self.folders = folders
        self.excluded = Excluded(home, folders)
        self._home = home
        # Whoever asks for the same files next reports what cannot be read.
        self._problems = Problems(home.agent, inf)

    def sessions(self, home: Home) -> frozenset[str]:
        """`home` is looked at anew, since a session may move into such a folder at any time."""
        others = sessions_of_others(home, self._problems)
        if not self.folders:
            return frozenset(others)
        return frozenset(
            others | self._known | self.excluded.sessions(History(home, self._problems))
        )

    def passed(self, rows: list[Any], sessions: frozenset[str]) -> list[Any]:
        """Of the rows that are not read from transcripts, those that may go on."""
        return [kept for row in rows if (kept := self._passed(row, sessions))]

    @cached_property
    def _known(self) -> set[str]:
        """Those of every runtime, and those whose transcripts are gone but left a candidate."""
        if not self.folders:
            return set()
        homes = [self._home]
        if self._home.runtime:
            homes.append(replace(self._home, runtime=None, runtime_home=None, is_one_folder=False))
        lines = (it.line for it in all_sightings(self._home.path, self._problems))
        noted = {line.session_id for line in lines if self.excluded.covers(line.cwd)} - {""}
        return noted.union(*(self.excluded.sessions(History(it, self._problems)) for it in homes))

    @cached_property
    def lessons(self) -> set[tuple[str, str]]:
        """The runtime and name of each that was learned in such a session."""
        return {
            (change.runtime, kept.name)
            for change in done_changes(self._home.path, self._problems)
            for kept in change.kept
            if not self._known.isdisjoint(kept.sessions)
        }

    def covers_lesson(self, runtime: str, name: str, path: str, body: str = "") -> bool:
        return (runtime, name) in self.lessons or self.excluded.covers_lesson(path, body)

    def _passed(self, row: Any, sessions: frozenset[str]) -> Any:
        if isinstance(row, CandidateRow):
            if row.session_id in sessions or self.excluded.covers(row.cwd):
                return None
            evidence = [it for it in row.evidence if it.session_id not in sessions]
            return replace(row, evidence=evidence, count=len(evidence))
        if isinstance(row, SkillRow):
            return None if self.covers_lesson(row.runtime, row.name, row.path) else row
        if isinstance(row, LessonRow):
            is_covered = row.description == EXCLUDED or self.excluded.covers(row.project)
            return (
                None if is_covered or self.covers_lesson(row.runtime, row.name, row.path) else row
            )
        if isinstance(row, MemoryRow):
            # One file may hold the memories of every project.
            is_mixed = self.lessons or self.excluded.covers_lesson(row.path, row.body)
            body = without_block(row.body) if is_mixed else row.body
            is_covered = self.covers_lesson(row.runtime, row.name, row.path, body)
            is_index_of_one = row.type == "index" and any(it in body for _, it in self.lessons)
            return None if is_covered or is_index_of_one else replace(row, body=body)
        return row
