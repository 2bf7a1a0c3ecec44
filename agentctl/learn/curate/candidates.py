"""`curate adopt`, `reject` and `retry`."""

import os
from typing import NamedTuple

from msgspec.structs import replace

from agentctl.core.errors import BadInput
from agentctl.core.projects import Scope
from agentctl.core.redaction import redact
from agentctl.learn.curate.showing import candidate_named, draft_of, plan_to_adopt, redacted
from agentctl.learn.learner import Learner
from agentctl.learn.lessons.adoption import CannotAdopt
from agentctl.learn.lessons.form import faults_of
from agentctl.learn.lessons.persons_edits import check_replaceable, tuned_files
from agentctl.learn.lessons.policy import holds_on_a_persons_edit
from agentctl.learn.lessons.transaction import commit, writing
from agentctl.learn.results import Done
from agentctl.store.journal.verdicts import (
    SENT_BACK,
    Proposal,
    Verdict,
    verdict_log,
    verdict_on,
)

# How the journal's reason starts, for a version that a person reworded as they adopted it.
EDITED = "adopted with a person's edit"


class Review(NamedTuple):
    """What a person saw of a draft, and what they made of it. None leaves a part as it is."""

    seen: str | None = None
    description: str | None = None
    body: str | None = None
    despite_guard: bool = False


_UNSEEN = Review()


def adopt(
    learner: Learner,
    id: str,
    name: str | None = None,
    scope: Scope | None = None,
    project: str | None = None,
    review: Review = _UNSEEN,
) -> Done:
    with writing(learner.home.path, learner.problems):
        row = candidate_named(learner, id)
        draft = draft_of(learner, row)
        if review != _UNSEEN and not (draft and review.seen in (None, redacted(draft).digest)):
            now = "has another draft" if draft else f"is {row.status}"
            raise CannotAdopt(
                f"candidate {row.id} {now} by now, so nothing was adopted",
                hint=f"look again, with `agentctl curate show {learner.home.agent} {row.id}`",
                code="draft_changed",
            )
        if row.status == "composed":
            return Done(action="adopt", kind=row.kind, name=row.title, changed=False)
        if not draft:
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
        proposal = _reworded(draft, review)
        how = "adopted" if proposal is draft else EDITED
        proposal = _placed(learner, replace(proposal, name=name or proposal.name), scope, project)
        if draft.path:
            _check_only_its_text_changes(learner, draft, proposal)
        plan = plan_to_adopt(learner, proposal, f"{how}: {row.title}")
        if draft.path:
            check_replaceable(learner, learner.home.expand(draft.path))
        kind, title = ("file", draft.path) if draft.path else (proposal.kind, proposal.name)
        reason = f"adopted {'in' if draft.path else 'as'} the {kind} {title}"
        waited = verdict_on(learner.home.path, row.id, learner.problems)
        against = waited.contradicts if waited else None
        verdict = Verdict(candidate=row.id, status="composed", reason=reason, contradicts=against)
        change = commit(learner.home.path, plan, learner.problems, [verdict])
    note = "it stays yours, and the old text is kept" if draft.path else str(plan.keeps[-1].path)
    return Done(action="adopt", kind=kind, name=title, change=change.id, note=note)


def _check_only_its_text_changes(learner: Learner, draft: Proposal, proposal: Proposal) -> None:
    if not learner.problems.is_curating:
        raise CannotAdopt(f"{draft.path} is a person's", hint="use `agentctl curate adopt`")
    if replace(proposal, body=draft.body, scores=draft.scores) != draft:
        raise CannotAdopt(
            f"{draft.path} is a person's, so its name, description and place stay as they are",
            hint="adopt it as it is, and change those by hand",
        )


def _reworded(draft: Proposal, review: Review) -> Proposal:
    """The draft itself, if they changed nothing."""
    about = _tidy(draft.description if review.description is None else review.description)
    body = _tidy(draft.body if review.body is None else review.body)
    if (about, body) == (_tidy(draft.description), _tidy(draft.body)):
        return draft
    # The gate's scores were of another text.
    edited = replace(draft, description=about, body=body, scores=None)
    if faults := faults_of(edited):
        raise CannotAdopt(f"the edit is not valid: {'; '.join(faults)}", hint="edit it again")
    if any(redact(it) != it for it in (about, body)):
        raise CannotAdopt("the edit holds what looks like a secret", hint="take that out")
    if not review.despite_guard and (holds := holds_on_a_persons_edit(edited, draft)):
        raise CannotAdopt(
            f"the guard holds the edit: {'; '.join(holds)}",
            hint="edit it again, or adopt it all the same",
            code="held",
        )
    return edited


def _tidy(text: str) -> str:
    return text.removeprefix("\ufeff").replace("\r\n", "\n").strip()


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
        if action == "retry" and (path := tuned_files(learner).get(row.id)):
            raise BadInput(
                f"candidate {row.id} is an edit of a person's file, which no night drafts",
                hint=f"run `agentctl dream tune` on {path} again",
            )
        verdict = Verdict(
            candidate=row.id, status="pending" if action == "retry" else "rejected", reason=reason
        )
        if changed := row.status != verdict.status:
            verdict_log(learner.home.path).append(verdict)
    return Done(action=action, kind=row.kind, name=row.title, changed=changed)
