"""The `candidates` verb: ideas for skills and memories, each with its evidence."""

import re
from collections import defaultdict
from collections.abc import Callable, Container, Iterator, Sequence
from itertools import groupby
from sys import intern

from agentctl.core.errors import AgentctlError
from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.core.redaction import redact
from agentctl.core.times import recorded_time
from agentctl.store.candidates import Candidate, Sighting
from agentctl.store.journal.verdicts import verdict_log
from agentctl.store.sightings import Sightings
from agentctl.store.withdrawn import HIDDEN, Withdrawn
from agentctl.verbs.queries import ListCandidates
from agentctl.verbs.rows import CandidateRow, Evidence

_ISO_UTC = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?Z"
_TO_THE_SECOND = slice(len("2026-12-25T03:10:00"))

# What an answer with no limit may hold, and what a row takes besides its texts.
MAX_ANSWER_BYTES = 64_000_000
_ROW_BYTES, _EVIDENCE_BYTES = 700, 300


class Candidates:
    """A home's candidates, of which one row at a time is in memory."""

    def __init__(
        self,
        home: Home,
        problems: Problems,
        unstored: Sequence[Candidate] = (),
        withdrawn: Withdrawn | None = None,
    ) -> None:
        """As if `unstored` had been added, which a dry run does not do."""
        self._agent = home.agent
        self._withdrawn = withdrawn or Withdrawn(home.path, problems)
        # The status and the reason; then the reason as it may be shown.
        self._verdicts: dict[str, tuple[str, str | None, str | None]] = {}
        for it in verdict_log(home.path).read(problems):
            shown = self._withdrawn.verdict(it) if self._withdrawn.sessions else it
            self._verdicts[it.candidate] = it.status, it.reason, shown.reason
        self._sightings = Sightings(home.path, problems, unstored)

    def rows(
        self, status: str | None = None, *, ids: Container[str] | None = None, redacts: bool = True
    ) -> Iterator[CandidateRow]:
        """Newest first. `created_at` is in the one spelling that sorts."""
        return (row for row, _ in self.matching(ListCandidates(redact=redacts), status, ids))

    def as_stored(self, redacts: bool = True) -> Iterator[CandidateRow]:
        """With the words of withdrawn sessions, so only to compare with, and never to show."""
        return (row for row, _ in self.matching(ListCandidates(redact=redacts), None, hides=False))

    def matching(
        self,
        query: ListCandidates,
        status: str | None,
        ids: Container[str] | None = None,
        hides: bool = True,
    ) -> Iterator[tuple[CandidateRow, Sighting]]:
        shown = redact if query.redact else str
        for sightings in self._sightings.by_candidate(ids):
            if hides and self._withdrawn.sessions:
                sightings = [Sighting(time, self._withdrawn.line(line)) for time, line in sightings]
            sightings = [it for it in sightings if it.line.title != HIDDEN] or sightings
            time, first = sightings[0]
            if query.since and time < query.since:
                continue
            found, reason = self._standing(sightings, hides)
            if query.kind in (None, first.kind.strip().lower()) and status in (None, found):
                yield _row(self._agent, sightings, found, reason, shown), sightings[0]

    def _standing(self, sightings: list[Sighting], hides: bool) -> tuple[str, str | None]:
        """The journal's verdict, or else that of the latest line which has one."""
        first = sightings[0].line
        if verdict := self._verdicts.get(first.id):
            status, reason = verdict[0], verdict[2 if hides else 1]
        else:
            said = next((line for _, line in reversed(sightings) if line.status), first)
            status, reason = intern((said.status or "pending").strip().lower()), said.reason
        # A review that was under way noted it after its session was withdrawn.
        return "withdrawn" if (first.title, status) == (HIDDEN, "pending") else status, reason


def run(home: Home, query: ListCandidates, problems: Problems) -> list[CandidateRow]:
    rows: list[CandidateRow] = []
    stored, size = [], 0
    for row, first in Candidates(home, problems).matching(query, query.status):
        size += _size_of(row)
        if 0 < query.limit < len(rows):
            # The rest of a second decides how its times are spelled.
            is_same = row.created_at[_TO_THE_SECOND] == rows[-1].created_at[_TO_THE_SECOND]
            if not is_same or size > MAX_ANSWER_BYTES:
                break
        elif not query.limit and size > MAX_ANSWER_BYTES:
            problems.error(_too_many(len(rows)))
            break
        rows.append(row)
        stored.append(_stored_time(first))
    _spell(rows, stored)
    return rows


def _size_of(row: CandidateRow) -> int:
    evidence = sum(
        _EVIDENCE_BYTES + len(it.anchor) + sum(60 + len(name) for name in it.files)
        for it in row.evidence
    )
    return _ROW_BYTES + len(row.title) + len(row.idea) + len(row.reason or "") + evidence


def _too_many(count: int) -> AgentctlError:
    return AgentctlError(
        f"cut after the newest {count:,} candidates, to spare memory",
        hint="narrow it with --since, --status or --kind, or ask for more with `--limit 1000000`",
        code="too_large",
    )


def _row(
    agent: str,
    sightings: list[Sighting],
    status: str,
    reason: str | None,
    shown: Callable[[str], str],
) -> CandidateRow:
    """The earliest line describes the candidate."""
    time, first = sightings[0]
    files: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    said: dict[tuple[str, str], str] = {}
    for _, line in sightings:
        files[key := (line.session_id, line.anchor)] += line.files or ()
        if line.said_at:
            said[key] = max(said.get(key, ""), recorded_time(line.said_at) or "")
    evidence = [
        Evidence(
            session_id=session_id,
            anchor=shown(anchor),
            files=[shown(name) for name in dict.fromkeys(names)],
            said_at=said.get((session_id, anchor)) or None,
        )
        for (session_id, anchor), names in files.items()
    ]
    return CandidateRow(
        agent=agent,
        schema=first.schema,
        id=first.id,
        created_at=time,
        runtime=intern(first.runtime.strip().lower()),
        kind=intern(first.kind.strip().lower()),
        title=shown(first.title),
        idea=shown(first.idea),
        session_id=first.session_id,
        anchor=evidence[0].anchor,
        files=evidence[0].files,
        cwd=first.cwd and shown(first.cwd),
        source=first.source,
        status=status,
        reason=reason and shown(reason),
        count=len(evidence),
        evidence=evidence,
    )


def _stored_time(sighting: Sighting) -> str:
    text = str(sighting.line.created_at)
    return text if re.fullmatch(_ISO_UTC, text) else sighting.time.replace(".000", "")


def _spell(rows: list[CandidateRow], stored: list[str]) -> None:
    """Each time as it is stored, unless that would sort wrongly, as `:00Z` does after `:00.5Z`."""
    pairs = zip(rows, stored, strict=True)
    for _, group in groupby(pairs, key=lambda pair: pair[0].created_at[_TO_THE_SECOND]):
        of_one_second = list(group)
        if len({len(text) for _, text in of_one_second}) == 1:
            for row, text in of_one_second:
                row.created_at = text
