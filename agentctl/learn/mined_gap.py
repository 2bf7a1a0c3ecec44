"""A gap in one project: which known candidate it belongs to, and the lines that tell of it."""

from agentctl.core.figures import counted
from agentctl.core.signature import digest_of, signature_of
from agentctl.core.times import now
from agentctl.learn.review.noting import Reach
from agentctl.store.candidates import Candidate
from agentctl.verbs.gaps import priority_of
from agentctl.verbs.rows import CandidateRow, GapRow, Moment

EXCERPTS_EACH = 5
# A shorter message, such as "Error", may be that of any fault.
_CHARS_OF_A_FAULT = 20

# A correction is not among them: the review reads what a person says, in any language.
IDEAS = {
    "failure": "This failed",
    "unknown": "The agent said that it could not do this",
    "refusal": "This was refused, and trying it again is wasted work",
    "slow": "This step was slow",
    "win": "The person was pleased with how this request was met",
}


class Offer:
    """A gap in one project, and what the known candidates say of it."""

    def __init__(self, row: GapRow, project: str, moments: list[Moment], sessions: int) -> None:
        self.row, self.project, self.moments, self.sessions = row, project, moments, sessions
        self.extent = extent_of(row, sessions)
        # Whether it stands for a failure that is met and fixed once in each of many projects.
        self.is_widespread = False
        self._is_fixed = row.kind == "failure" and bool(moments[0].fix)
        self._stem = f"c-{row.id.removeprefix('g-')}"
        self._fault = signature_of(moments[0].anchor)
        # A candidate that bears on it has one of these.
        self.keys = {self._fault, self._stem, f"{self._stem}f", *(it.session_id for it in moments)}
        self.own: CandidateRow | None = None
        self.is_ruled_out = False

    def compare(self, known: CandidateRow, fault: str, reach: Reach) -> None:
        """`fault` is the signature of the candidate's anchor."""
        stem = stem_of(known.id)
        is_this_gap = stem in (self._stem, f"{self._stem}f")
        # A review may have noted it, and 0.1.0 named a gap for a command's first word.
        is_this_fault = fault == self._fault and len(fault) >= _CHARS_OF_A_FAULT
        is_same = is_this_gap or (is_this_fault and self.row.kind == "failure")
        # A failure that taught nothing is worth another look once it has a fix.
        if self._is_fixed and stem == self._stem and known.id not in reach.lessons:
            return
        if is_same and reach.is_refused(known):
            self.is_ruled_out |= self.is_widespread or reach.bars(known, self.project)
        elif is_same and known.runtime == self.row.runtime and reach.covers(known, self.project):
            if not self.own or known.id in reach.lessons:
                self.own = known
        elif is_this_gap:
            self.is_ruled_out |= self.is_widespread
        elif self._is_noticed_in(known):
            self.is_ruled_out = True

    def lines(self) -> list[Candidate]:
        """Only in this project's words, which those of the row may not be."""
        row, best = self.row, self.moments[0]
        title = row.title
        if best.session_id != row.moments[0].session_id and row.kind in ("failure", "unknown"):
            title = best.anchor
        idea = f"{IDEAS[row.kind]} ({self.extent}): {title.rstrip('.')}."
        if best.fix and row.kind == "refusal":
            idea += (
                " This holds only in unattended runs, where nobody is there to approve the call."
            )
        elif best.fix:
            idea += f" The agent then {best.fix}."
        return [
            Candidate(
                id=f"{self._stem}{'f' * self._is_fixed}-{digest_of(self.project)[:4]}",
                created_at=now(),
                runtime=row.runtime,
                kind="memory" if row.kind == "refusal" else "skill",
                title=title[:120],
                idea=idea,
                session_id=moment.session_id,
                anchor=moment.anchor,
                cwd=moment.cwd,
                said_at=moment.timestamp or None,
                source="mined",
            )
            for moment in self.moments[:EXCERPTS_EACH]
        ]

    def _is_noticed_in(self, known: CandidateRow) -> bool:
        return any(
            each.session_id == moment.session_id
            and (each.anchor in moment.anchor or moment.anchor in each.anchor)
            for each in known.evidence
            if each.anchor
            for moment in self.moments
        )


def stem_of(id: str) -> str:
    """A mined candidate's id, without the part that names its project."""
    return "-".join(id.split("-")[:2])


def extent_of(row: GapRow, sessions: int) -> str:
    return f"{priority_of(sessions)}: {row.kind} in {counted(sessions, 'session')}"
