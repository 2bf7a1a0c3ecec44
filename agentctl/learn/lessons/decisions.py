"""Recording what was decided about a candidate, together with the change that it makes."""

from agentctl.core.times import now
from agentctl.learn.inbox import add_candidates
from agentctl.learn.learner import Learner
from agentctl.learn.lessons.adoption import CannotAdopt, plan_for
from agentctl.learn.lessons.learned import Key, Learned
from agentctl.learn.lessons.policy import Ruling
from agentctl.learn.lessons.transaction import commit, writing
from agentctl.runtimes.authoring import NoPlace
from agentctl.store.candidates import Candidate
from agentctl.store.journal.diary import DreamOutcome
from agentctl.store.journal.verdicts import Verdict, verdict_log, verdict_on
from agentctl.store.journal.withdrawals import withdrawn_sessions
from agentctl.verbs.rows import CandidateRow


def settle(learner: Learner, phase: str, candidate: CandidateRow, ruling: Ruling) -> DreamOutcome:
    if not learner.dry_run:
        with writing(learner.home.path, learner.problems):
            ruling = _record(learner, candidate, ruling)
    status, reason, proposal = ruling[:3]
    name = proposal.name[:100] if proposal else candidate.title
    return DreamOutcome(
        phase=phase, result=status, name=name, candidate=candidate.id, reason=reason
    )


def _record(learner: Learner, candidate: CandidateRow, ruling: Ruling) -> Ruling:
    home, problems = learner.home.path, learner.problems
    status, reason, proposal, plan = ruling[:4]
    # A person may have decided while the model was thinking.
    latest = verdict_on(home, candidate.id, problems)
    if latest and (latest.status != "pending" or (status, reason) == ("pending", latest.reason)):
        return Ruling(latest.status, latest.reason or "")
    if proposal and withdrawn_sessions(home, problems).intersection(proposal.sessions):
        return Ruling("pending", "one of its sessions has just been withdrawn")
    if status == "pending" and latest:
        # It is still a recurrence when its turn comes.
        ruling = ruling._replace(covered_by=latest.covered_by)
    if status == "composed" and proposal:
        try:
            plan = plan or plan_for(learner, Learned(learner), proposal, candidate.title)
        except (CannotAdopt, NoPlace) as error:
            ruling = ruling._replace(status="needs_review", reason=error.message)
        else:
            commit(home, plan, problems, [_verdict(candidate.id, ruling._replace(proposal=None))])
            return ruling
    verdict_log(home).append(_verdict(candidate.id, ruling))
    return ruling


def _verdict(candidate: str, ruling: Ruling) -> Verdict:
    return Verdict(
        candidate=candidate,
        status=ruling.status,
        reason=ruling.reason,
        proposal=ruling.proposal,
        covered_by=ruling.covered_by,
        contradicts=ruling.contradicts,
    )


def stage(
    learner: Learner, phase: str, id: str, key: Key, title: str, ruling: Ruling, source: str
) -> DreamOutcome:
    """Make a candidate of a proposal that no review noticed, so that `curate` can act on it."""
    home, (status, reason, proposal) = learner.home.path, ruling[:3]
    line = Candidate(
        id=id,
        created_at=now(),
        runtime=key.runtime,
        kind=key.kind,
        title=title,
        idea=proposal.description if proposal else reason,
        session_id=next(iter(proposal.sessions if proposal else ()), ""),
        anchor=proposal.anchor if proposal else "",
        # So that excluding its project later keeps it from a session's model too.
        cwd=proposal.cwd if proposal and proposal.path else None,
        source=source,
        # Never pending, even if a kill keeps its verdict from being written.
        status="needs_review",
    )
    with writing(home, learner.problems):
        add_candidates(home, [line], learner.problems)
        verdict_log(home).append(_verdict(id, ruling))
    return DreamOutcome(phase=phase, result=status, name=title, candidate=id, reason=reason)
