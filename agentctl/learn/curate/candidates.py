"""`curate adopt`, `reject` and `retry`."""

import os

from msgspec.structs import replace

from agentctl.core.errors import BadInput
from agentctl.core.projects import Scope
from agentctl.core.redaction import redact
from agentctl.learn.curate.showing import candidate_named, draft_of
from agentctl.learn.learner import Learner
from agentctl.learn.lessons.adoption import CannotAdopt, plan_for
from agentctl.learn.lessons.learned import Learned
from agentctl.learn.lessons.policy import check_adoptable
from agentctl.learn.lessons.transaction import commit, writing
from agentctl.learn.results import Done
from agentctl.store.journal.verdicts import (
    SENT_BACK,
    Proposal,
    Verdict,
    verdict_log,
    verdict_on,
)


def adopt(
    learner: Learner,
    id: str,
    name: str | None = None,
    scope: Scope | None = None,
    project: str | None = None,
) -> Done:
    with writing(learner.home.path, learner.problems):
        row = candidate_named(learner, id)
        if row.status == "composed":
            return Done(action="adopt", kind=row.kind, name=row.title, changed=False)
        if not (proposal := draft_of(learner, row)):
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
        row = candidate_named(learner, id)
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
