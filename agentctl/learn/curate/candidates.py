"""`curate show`, `adopt` and `reject`."""

import os

from msgspec.structs import replace

from agentctl.core.errors import AgentctlError, BadInput, did_you_mean
from agentctl.core.projects import Scope
from agentctl.core.redaction import redact
from agentctl.learn.compose.evidence import case_for
from agentctl.learn.curate import diff_of
from agentctl.learn.learner import Learner
from agentctl.learn.lessons.adoption import CannotAdopt, plan_for
from agentctl.learn.lessons.learned import Learned
from agentctl.learn.lessons.plans import Rewrite
from agentctl.learn.lessons.policy import check_adoptable
from agentctl.learn.lessons.transaction import commit, writing
from agentctl.learn.results import Done, Shown
from agentctl.store.journal.changes import FileEdit, done_changes, read_version
from agentctl.store.journal.verdicts import (
    SENT_BACK,
    Proposal,
    Verdict,
    verdict_log,
    verdict_on,
)
from agentctl.store.withdrawn import HIDDEN, Withdrawn
from agentctl.verbs.rows import CandidateRow

_EVENTS_AROUND = 2


def show(learner: Learner, id: str) -> Shown:
    row, home = _candidate(learner, id), learner.home.path

    def content(version: str | None) -> bytes | None:
        return read_version(home, version) if version else None

    events = []
    for scene in case_for(learner, row, ()).scenes:
        at = [event.event_id for event in scene.events].index(scene.hit.event_id)
        events += scene.events[max(0, at - _EVENTS_AROUND) : at + _EVENTS_AROUND + 1]
    shown = Shown(candidate=row, events=events, proposal=_proposal(learner, row), diff="")
    withdrawn = Withdrawn(home, learner.problems)
    if shown.proposal and withdrawn.among(shown.proposal.sessions):
        shown.proposal = None
    if proposal := shown.proposal:
        try:
            check_adoptable(learner, learned := Learned(learner), proposal)
            plan = plan_for(learner, learned, proposal, "")
            moved = [
                (it.path, it.path.read_bytes(), None)
                for it in plan.keeps
                if (it.kind or proposal.kind) == "skill" and not it.text
            ]
            shown.diff = diff_of(
                [*(step for step in plan.steps if isinstance(step, Rewrite)), *moved]
            )
        except AgentctlError as error:
            shown.obstacle = error.message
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


def adopt(
    learner: Learner,
    id: str,
    name: str | None = None,
    scope: Scope | None = None,
    project: str | None = None,
) -> Done:
    with writing(learner.home.path, learner.problems):
        row = _candidate(learner, id)
        if row.status == "composed":
            return Done(action="adopt", kind=row.kind, name=row.title, changed=False)
        if not (proposal := _proposal(learner, row)):
            agent = learner.home.agent
            step = (
                f"dream run {agent}"
                if row.status == "pending"
                else f"curate retry {agent} {row.id}"
            )
            raise CannotAdopt(
                f"candidate {row.id} is {row.status}, with no draft to adopt",
                hint=f"run `agentctl {step}`",
            )
        proposal = _placed(learner, replace(proposal, name=name or proposal.name), scope, project)
        check_adoptable(learner, learned := Learned(learner), proposal)
        plan = plan_for(learner, learned, proposal, f"adopted: {row.title}")
        reason = f"adopted as the {proposal.kind} {proposal.name}"
        waited = verdict_on(learner.home.path, row.id, learner.problems)
        against = waited.contradicts if waited else None
        verdict = Verdict(candidate=row.id, status="composed", reason=reason, contradicts=against)
        change = commit(learner.home.path, plan, learner.problems, [verdict])
    path = str(plan.keeps[-1].path)
    return Done(action="adopt", kind=proposal.kind, name=proposal.name, change=change.id, note=path)


def _placed(
    learner: Learner, proposal: Proposal, scope: Scope | None, project: str | None
) -> Proposal:
    if project is not None:
        if not (project and os.path.isdir(folder := learner.home.expand(project))):
            raise BadInput(f"there is no folder {project!r}", hint="give the project's own folder")
        return replace(proposal, scope="project", cwd=str(folder))
    if scope == "project" and not proposal.cwd:
        raise BadInput("its sessions name no project", hint="name one with --project")
    return replace(proposal, scope=scope or proposal.scope)


def reject(learner: Learner, id: str, reason: str | None = None) -> Done:
    return _set_status(learner, id, "reject", redact(reason or "rejected by a person"))


def retry(learner: Learner, id: str) -> Done:
    return _set_status(learner, id, "retry", SENT_BACK)


def _set_status(learner: Learner, id: str, action: str, reason: str) -> Done:
    with writing(learner.home.path, learner.problems):
        row = _candidate(learner, id)
        if row.status == "composed":
            raise BadInput(
                f"candidate {row.id} is already in effect: {row.reason}",
                hint=f"take it back with `agentctl curate rollback {learner.home.agent} NAME`",
            )
        verdict = Verdict(
            candidate=row.id, status="pending" if action == "retry" else "rejected", reason=reason
        )
        if changed := row.status != verdict.status:
            verdict_log(learner.home.path).append(verdict)
    return Done(action=action, kind=row.kind, name=row.title, changed=changed)


def _proposal(learner: Learner, row: CandidateRow) -> Proposal | None:
    verdict = verdict_on(learner.home.path, row.id, learner.problems)
    return verdict.proposal if verdict and verdict.status in ("staged", "needs_review") else None


def _candidate(learner: Learner, id: str) -> CandidateRow:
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
