"""What came from withdrawn sessions, and each record without it.

Readers show these records, and `curate withdraw --erase` stores them.
"""

import re
from collections.abc import Collection
from pathlib import Path

from msgspec.structs import replace

from agentctl.core.problems import Problem, Problems
from agentctl.core.times import recorded_time
from agentctl.store.candidates import Candidate, all_sightings
from agentctl.store.journal.changes import change_log
from agentctl.store.journal.diary import Dream, DreamOutcome, gap_log
from agentctl.store.journal.verdicts import SENT_BACK, Verdict, verdict_log
from agentctl.store.journal.withdrawals import withdrawal_log

HIDDEN = "(withdrawn)"

# Their lines describe a draft, which may rest on more sessions than the one that they name.
DRAFT_SOURCES = ("tune", "mcp", "shared")
_OWN_REASON = re.compile(rf"session \S+ was withdrawn|{SENT_BACK}|rejected by a person")
_TITLE_CHARS = 120


class Withdrawn:
    def __init__(self, home: Path, problems: Problems, only: Collection[str] | None = None) -> None:
        """Of every withdrawn session, or `only` of these. With none, it reads nothing more."""
        times = {it.session_id: it.at for it in withdrawal_log(home).read(problems)}
        self.sessions = frozenset(times if only is None else only)
        self._times = times
        # The kind, runtime and name of each lesson that has no version without them.
        self.lessons: set[tuple[str, str, str]] = set()
        # By candidate, the withdrawn session that it was seen in, or that a draft of it used.
        self._seen_in: dict[str, str] = {}
        self._drafted_from: dict[str, str] = {}
        self._seen_elsewhere: set[str] = set()
        self._composed_without: set[str] = set()
        # By gap, a withdrawn session that it was seen in.
        self._gaps: dict[str, str] = {}
        # Titles and names: those that came from them, and those that others gave too.
        self._words: set[str] = set()
        self._innocent: set[str] = set()
        self._pattern: re.Pattern[str] | None = None
        if self.sessions:
            # The caller reads the same files, and reports what is wrong with them.
            quiet = Problems(problems.agent, is_writer=problems.is_writer)
            self._read_lessons(home, quiet)
            self._read_candidates(home, quiet)
            self._compile()

    def among(self, sessions: Collection[str]) -> str | None:
        return next((it for it in sessions if it in self.sessions), None)

    def is_quoted_in(self, text: str | None) -> bool:
        return bool(text and self._pattern and self._pattern.search(text))

    def text(self, text: str) -> str:
        return HIDDEN if self.is_quoted_in(text) else text

    def line(self, line: Candidate) -> Candidate:
        """One that is hidden keeps its id and its session, and has the title HIDDEN."""
        if (session := self._source_of(line)) is not None:
            blank = {"idea": "", "anchor": "", "files": (), "cwd": None, "reason": None}
            return replace(line, title=HIDDEN, session_id=session, **blank)
        if self._mined_with(line):
            # Every line of a gap has one title, in the words of any of its sessions.
            title = line.title if line.title in line.anchor else line.anchor[:_TITLE_CHARS]
            return replace(line, title=title, idea=title)
        return line

    def verdict(self, verdict: Verdict) -> Verdict:
        reason, proposal = verdict.reason, verdict.proposal
        if proposal and self.among(proposal.sessions):
            return replace(verdict, reason=HIDDEN, proposal=None)
        if not reason or _OWN_REASON.fullmatch(reason):
            return verdict
        is_theirs = not proposal and self._may_quote(verdict.candidate, verdict.at)
        return replace(verdict, reason=HIDDEN if is_theirs else self.text(reason))

    def dream(self, dream: Dream) -> Dream:
        if not self.sessions:
            return dream
        return replace(
            dream,
            outcomes=tuple(self._outcome(it, dream.started) for it in dream.outcomes),
            errors=tuple(map(self.problem, dream.errors)),
            warnings=tuple(map(self.problem, dream.warnings)),
        )

    def problem(self, problem: Problem) -> Problem:
        about = re.match(r"candidate (\S+): ", problem.message)
        if about and about[1] in self._seen_in:
            return replace(problem, message=about[0] + HIDDEN)
        hint = problem.hint and self.text(problem.hint)
        return replace(problem, message=self.text(problem.message), hint=hint)

    def has_gap(self, gap: str) -> bool:
        return gap in self._gaps

    def _outcome(self, outcome: DreamOutcome, at: str) -> DreamOutcome:
        name, reason = outcome.name, outcome.reason
        is_theirs = self._may_quote(outcome.candidate or "", at)
        if name not in self._innocent and (is_theirs or self.is_quoted_in(name)):
            return replace(outcome, name=HIDDEN, reason=reason and HIDDEN)
        return replace(outcome, reason=reason and (HIDDEN if is_theirs else self.text(reason)))

    def _may_quote(self, candidate: str, at: str) -> bool:
        """Whether what was said of the candidate at that time may rest on a withdrawn session."""
        session = self._seen_in.get(candidate)
        if session is None or candidate in self._composed_without:
            return False
        return candidate not in self._seen_elsewhere or at <= self._times.get(session, at)

    def _source_of(self, line: Candidate) -> str | None:
        if line.session_id in self.sessions:
            return line.session_id
        if line.source not in DRAFT_SOURCES:
            return None
        if line.id in self._drafted_from:
            return self._drafted_from[line.id]
        # A merge or an edit that was turned down has no draft, and names its skills.
        is_about_one = line.source == "tune" and any(
            name in line.title.split() for _, _, name in self.lessons
        )
        return min(self.sessions) if is_about_one else None

    def _mined_with(self, line: Candidate) -> str | None:
        """The session that was part of this line's gap, and had not been withdrawn yet."""
        gap = "g-" + line.id.removeprefix("c-").partition("-")[0]
        session = self._gaps.get(gap) or self._gaps.get(gap.removesuffix("f"))
        if line.source != "mined" or not (session := self._seen_in.get(line.id, session)):
            return None
        at = recorded_time(line.created_at) or ""
        return session if at <= self._times.get(session, at) else None

    def _read_lessons(self, home: Path, problems: Problems) -> None:
        clean = set()
        for change in change_log(home).read(problems):
            for kept in (it for it in change.kept if it.version):
                key = (kept.kind or change.kind, change.runtime, kept.name)
                if self.among(kept.sessions):
                    self.lessons.add(key)
                elif change.phase == "done":
                    clean.add(key)
            for verdict in change.verdicts if change.kept else ():
                if session := self.among(change.kept[-1].sessions):
                    self._drafted_from[verdict.candidate] = session
                elif change.phase == "done":
                    self._composed_without.add(verdict.candidate)
        self.lessons -= clean
        self._words.update(name for _, _, name in self.lessons)
        self._innocent.update(name for _, _, name in clean)
        for verdict in verdict_log(home).read(problems):
            if (draft := verdict.proposal) and (session := self.among(draft.sessions)):
                self._drafted_from[verdict.candidate] = session
                self._words.add(draft.name)

    def _read_candidates(self, home: Path, problems: Problems) -> None:
        for entry in gap_log(home).read(problems):
            if session := self.among(entry.sessions):
                self._gaps[entry.gap] = session
        for _, line in all_sightings(home, problems):
            if session := self._source_of(line) or self._mined_with(line):
                known = self._seen_in.get(line.id, session)
                self._seen_in[line.id] = max(known, session, key=lambda it: self._times.get(it, ""))
                self._words.add(line.title)
        for entry in gap_log(home).read(problems):
            if entry.recurring and entry.gap in self._gaps:
                self._words.add(entry.recurring)
        for _, line in all_sightings(home, problems):
            if self._source_of(line) is None:
                title = self.line(line).title
                if line.id in self._seen_in:
                    self._seen_elsewhere.add(line.id)
                if line.id in self._seen_in or title in self._words:
                    self._innocent.add(title)

    def _compile(self) -> None:
        words = [re.escape(it) for it in self._words - self._innocent - {HIDDEN} if it.strip()]
        self._pattern = re.compile(rf"(?<![\w-])(?:{'|'.join(words)})(?![\w-])") if words else None
