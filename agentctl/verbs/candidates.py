"""The `candidates` verb: ideas for skills and memories, each with its evidence."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from operator import attrgetter

from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.core.redaction import redact
from agentctl.store.candidates import Candidate, Sighting, all_sightings
from agentctl.store.journal.verdicts import latest_verdicts
from agentctl.store.withdrawn import HIDDEN, Withdrawn
from agentctl.verbs.queries import ListCandidates
from agentctl.verbs.rows import CandidateRow, Evidence

_ISO_UTC = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?Z"
_TO_THE_SECOND = slice(len("2026-12-25T03:10:00"))


def run(home: Home, query: ListCandidates, problems: Problems) -> list[CandidateRow]:
    return with_unstored(home, query, problems, ())


def as_stored(home: Home) -> list[CandidateRow]:
    """With the words of withdrawn sessions, so only to compare with, and never to show."""
    problems = Problems(home.agent)
    return _rows(home, ListCandidates(), problems, (), Withdrawn(home.path, problems, only=()))


def with_unstored(
    home: Home, query: ListCandidates, problems: Problems, lines: Sequence[Candidate]
) -> list[CandidateRow]:
    """As if these lines had been added, which a dry run does not do."""
    return _rows(home, query, problems, lines, Withdrawn(home.path, problems))


def _rows(
    home: Home,
    query: ListCandidates,
    problems: Problems,
    lines: Sequence[Candidate],
    withdrawn: Withdrawn,
) -> list[CandidateRow]:
    verdicts = latest_verdicts(home.path, problems)
    by_id: defaultdict[str, list[Sighting]] = defaultdict(list)
    with problems.until_timeout():
        for sighting in all_sightings(home.path, problems):
            by_id[sighting.line.id].append(sighting)
    for line in lines:
        by_id[line.id].append(Sighting(str(line.created_at), line))
    rows, firsts = [], []
    for sightings in by_id.values():
        if withdrawn.sessions:
            sightings = [Sighting(time, withdrawn.line(line)) for time, line in sightings]
        sightings = [it for it in sightings if it.line.title != HIDDEN] or sightings
        sightings.sort(key=attrgetter("time"))
        if query.since and sightings[0].time < query.since:
            continue
        shown = redact if query.redact else str
        row = _row(home.agent, sightings, shown)
        if verdict := verdicts.get(row.id):
            verdict = withdrawn.verdict(verdict)
            row.status, row.reason = verdict.status, verdict.reason and shown(verdict.reason)
        if row.title == HIDDEN and row.status == "pending":
            # A review that was under way noted it after its session was withdrawn.
            row.status = "withdrawn"
        if query.kind in (None, row.kind) and query.status in (None, row.status):
            rows.append(row)
            firsts.append(sightings[0])
    for row, spelling in zip(rows, _spellings(firsts), strict=True):
        row.created_at = spelling
    return rows


def _row(agent: str, sightings: list[Sighting], shown: Callable[[str], str]) -> CandidateRow:
    """The earliest line describes the candidate; the latest that has a status gives it."""
    time, first = sightings[0]
    verdict = next((line for _, line in reversed(sightings) if line.status), first)
    files: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for _, line in sightings:
        files[line.session_id, line.anchor] += line.files or ()
    evidence = [
        Evidence(
            session_id=session_id,
            anchor=shown(anchor),
            files=[shown(name) for name in dict.fromkeys(names)],
        )
        for (session_id, anchor), names in files.items()
    ]
    return CandidateRow(
        agent=agent,
        schema=first.schema,
        id=first.id,
        created_at=time,
        runtime=first.runtime.strip().lower(),
        kind=first.kind.strip().lower(),
        title=shown(first.title),
        idea=shown(first.idea),
        session_id=first.session_id,
        anchor=evidence[0].anchor,
        files=evidence[0].files,
        cwd=first.cwd and shown(first.cwd),
        source=first.source,
        status=(verdict.status or "pending").strip().lower(),
        reason=verdict.reason and shown(verdict.reason),
        count=len(evidence),
        evidence=evidence,
    )


def _spellings(sightings: list[Sighting]) -> list[str]:
    """Each time as it is stored, unless that would sort wrongly, as `:00Z` does after `:00.5Z`."""
    stored = [
        text if re.fullmatch(_ISO_UTC, text := str(line.created_at)) else time.replace(".000", "")
        for time, line in sightings
    ]
    widths: defaultdict[str, set[int]] = defaultdict(set)
    for text in stored:
        widths[text[_TO_THE_SECOND]].add(len(text))
    return [
        text if len(widths[text[_TO_THE_SECOND]]) == 1 else sighting.time
        for text, sighting in zip(stored, sightings, strict=True)
    ]
