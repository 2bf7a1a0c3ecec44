"""Which of a review's notes are new, which repeat a known candidate, and which were refused."""

from collections.abc import Iterable, Sequence
from hashlib import blake2s
from pathlib import Path

from msgspec.structs import replace

from agentctl.learn.learner import Learner
from agentctl.learn.review.likeness import is_repeat, resembles
from agentctl.store.candidates import Candidate
from agentctl.store.withdrawn import HIDDEN
from agentctl.verbs.rows import CandidateRow

MAX_OPEN_SHOWN = 50
MAX_REFUSED_SHOWN = 30

_Rows = list[CandidateRow]
_REFUSED = ("rejected", "withdrawn")


def already_noted(learner: Learner, runtime: str, projects: Iterable[str | Path]) -> _Rows:
    """What a review is shown. `projects` are the folders in which its sessions started."""
    known, refused = _sorted_out(learner.screened(learner.candidates().rows()), runtime)
    return [*known, *refused]


def note(learner: Learner, runtime: str, lines: Sequence[Candidate]) -> list[Candidate]:
    """The lines to store, each with the id of the candidate that it repeats, or one of its own."""
    rows = learner.screened(learner.candidates().as_stored() if lines else ())
    known, refused = _bearing_on(lines, rows, runtime)
    noted: list[Candidate] = []
    for line in lines:
        if not any(resembles(line, row) for row in refused):
            earlier: list[CandidateRow | Candidate] = [*known, *noted]
            same = next((each.id for each in earlier if is_repeat(line, each)), None)
            noted.append(replace(line, id=same or _id_of(line)))
    return noted


def _id_of(line: Candidate) -> str:
    """The same for the same idea, so that a review which is redone adds nothing."""
    digest = blake2s(f"{line.runtime} {line.kind} {line.title}".encode(), digest_size=5)
    return f"c-{digest.hexdigest()}"


def _sorted_out(rows: Iterable[CandidateRow], runtime: str) -> tuple[_Rows, _Rows]:
    """The first open ones and the first refused ones, as many as the model is shown."""
    known: _Rows = []
    refused: _Rows = []
    for row in rows:
        if row.status in _REFUSED:
            if row.title != HIDDEN and len(refused) < MAX_REFUSED_SHOWN:
                refused.append(row)
        elif row.runtime == runtime and len(known) < MAX_OPEN_SHOWN:
            known.append(row)
        if (len(known), len(refused)) == (MAX_OPEN_SHOWN, MAX_REFUSED_SHOWN):
            break
    return known, refused


def _bearing_on(
    lines: Sequence[Candidate], rows: Iterable[CandidateRow], runtime: str
) -> tuple[_Rows, _Rows]:
    """For each line, the first open candidate that it repeats, and a refused one like it."""
    known: dict[int, CandidateRow] = {}
    refused: dict[int, CandidateRow] = {}
    for row in rows:
        for number, line in enumerate(lines):
            if row.status in _REFUSED:
                if number not in refused and resembles(line, row):
                    refused[number] = row
            elif number not in known and row.runtime == runtime and is_repeat(line, row):
                known[number] = row
    return list(known.values()), list(refused.values())
