"""The verbs `curate.show` and `curate.history`. agentd's workers run them, so they only read."""

import os
from typing import Any

from msgspec.structs import replace

from agentctl.core.errors import AgentctlError, BadInput, did_you_mean
from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.core.redaction import redact
from agentctl.learn.compose.evidence import case_for
from agentctl.learn.curate import diff_of
from agentctl.learn.learner import Learner, with_settings
from agentctl.learn.lessons.adoption import plan_for
from agentctl.learn.lessons.learned import Key, Learned
from agentctl.learn.lessons.persons_edits import Edits, edits_named, plan_edit, sessions_of
from agentctl.learn.lessons.plans import Plan, Rewrite
from agentctl.learn.lessons.policy import check_adoptable
from agentctl.store.journal.changes import FileEdit, LessonChange, done_changes, read_version
from agentctl.store.journal.verdicts import Proposal, verdict_on
from agentctl.store.withdrawn import HIDDEN, Withdrawn
from agentctl.verbs.curate_rows import ShownRow, VersionRow
from agentctl.verbs.queries import LessonHistory, ShowCandidate
from agentctl.verbs.rows import CandidateRow

_EVENTS_AROUND = 2


def run(home: Home, query: ShowCandidate | LessonHistory, problems: Problems) -> list[Any]:
    learner = Learner(with_settings(home), dry_run=True)
    learner.problems, problems.is_curating = problems, True
    if isinstance(query, ShowCandidate):
        return [_shown(learner, query.id)]
    return _history(learner, query.name, query.runtime)


def _shown(learner: Learner, id: str) -> ShownRow:
    row, home = candidate_named(learner, id), learner.home.path

    def content(version: str | None) -> bytes | None:
        return read_version(home, version) if version else None

    events = []
    for scene in case_for(learner, row, ()).scenes:
        at = [event.event_id for event in scene.events].index(scene.hit.event_id)
        events += scene.events[max(0, at - _EVENTS_AROUND) : at + _EVENTS_AROUND + 1]
    shown = ShownRow(agent=row.agent, candidate=row, events=events, proposal=draft_of(learner, row))
    withdrawn = Withdrawn(home, learner.problems)
    if shown.proposal and withdrawn.among(shown.proposal.sessions):
        shown.proposal = None
    if proposal := shown.proposal:
        shown.proposal = redacted(proposal)
        try:
            plan = plan_to_adopt(learner, proposal, "")
            moved = [
                (it.path, it.path.read_bytes(), None)
                for it in plan.keeps
                if (it.kind or proposal.kind) == "skill" and not it.text
            ]
            shown.diff = diff_of(
                [*(step for step in plan.steps if isinstance(step, Rewrite)), *moved]
            )
        except AgentctlError as error:
            shown.obstacle = redact(error.message)
            shown.diff = diff_of(
                [(proposal.name, None, f"{proposal.description}\n\n{proposal.body}".encode())]
            )
    elif row.status == "composed" and row.title != HIDDEN:
        shown.diff = diff_of(
            (home / step.path, content(step.before), content(step.after))
            for change in done_changes(home, learner.problems)
            if any(verdict.candidate == row.id for verdict in change.verdicts)
            for step in change.steps
            if isinstance(step, FileEdit)
        )
        # The lines around a memory, and those that it replaced, may be another's.
        shown.diff = "\n".join(map(withdrawn.text, shown.diff.split("\n")))
    return shown


def plan_to_adopt(learner: Learner, proposal: Proposal, reason: str) -> Plan:
    check_adoptable(learner, learned := Learned(learner), proposal)
    if proposal.path:
        return plan_edit(learner, proposal, reason)
    return plan_for(learner, learned, proposal, reason)


def redacted(draft: Proposal) -> Proposal:
    """Again, since the rules may have grown since it was stored."""
    keys = ("name", "description", "body", "anchor", "cwd", "path")
    texts = {key: getattr(draft, key) for key in keys}
    return replace(draft, **{key: text and redact(text) for key, text in texts.items()})


def _history(learner: Learner, name: str, runtime: str | None) -> list[VersionRow]:
    """The latest first."""
    learned = Learned(learner)
    if not (edits := edits_named(learner, learned, name, runtime)):
        return _of_a_lesson(learner, learned, learned.key_named(name, runtime))
    # It may be a learned skill that a person has made their own, or have an archived one's name.
    key = Key("skill", edits.changes[-1].runtime, edits.changes[-1].name)
    lesson = learned.live.get(key)
    is_another = lesson and os.path.realpath(lesson.path) != os.path.realpath(edits.path)
    earlier = [] if is_another else _of_a_lesson(learner, learned, key)
    return sorted([*_of_a_file(learner, edits), *earlier], key=lambda it: it.at, reverse=True)


def _of_a_file(learner: Learner, edits: Edits) -> list[VersionRow]:
    versions = []
    for change in reversed(edits.changes):
        before, after = edits.versions(change)
        diff = diff_of([(redact(edits.place), before.content, after.content)])
        versions.append(_version_row(learner, change, sessions_of(change), diff))
    return versions


def _of_a_lesson(learner: Learner, learned: Learned, key: Key) -> list[VersionRow]:
    versions, before = [], None
    for change, kept in learned.history.get(key, ()):
        text = read_version(learner.home.path, kept.version) if kept.version else None
        diff = diff_of([(kept.path, before, text)]) if text else ""
        versions.append(_version_row(learner, change, kept.sessions, diff))
        before = text or before
    return versions[::-1]


def _version_row(
    learner: Learner, change: LessonChange, sessions: tuple[str, ...], diff: str
) -> VersionRow:
    return VersionRow(
        agent=learner.home.agent,
        change=change.id,
        at=change.at,
        action=change.action,
        reason=redact(change.reason),
        sessions=sessions,
        diff=diff,
    )


def draft_of(learner: Learner, row: CandidateRow) -> Proposal | None:
    verdict = verdict_on(learner.home.path, row.id, learner.problems)
    return verdict.proposal if verdict and verdict.status in ("staged", "needs_review") else None


def candidate_named(learner: Learner, id: str) -> CandidateRow:
    candidates, spellings = learner.candidates(), (id, id.strip().lower())
    rows = {row.id: row for row in candidates.rows(ids=spellings)}
    if not (row := rows.get(id) or rows.get(spellings[1])):
        ids = [it.id for it in candidates.rows(redacts=False)]
        raise BadInput(
            f"there is no candidate {id!r}{did_you_mean(id, ids)}",
            hint=f"run `agentctl candidates {learner.home.agent}` to see the ids",
            code="unknown_candidate",
        )
    return row
