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
    status, reason, proposal, _ = ruling
    name = proposal.name[:100] if proposal else candidate.title
    return DreamOutcome(
        phase=phase, result=status, name=name, candidate=candidate.id, reason=reason
    )


def _record(learner: Learner, candidate: CandidateRow, ruling: Ruling) -> Ruling:
    home, problems = learner.home.path, learner.problems
    status, reason, proposal, plan = ruling
    # A person may have decided while the model was thinking.
    latest = verdict_on(home, candidate.id, problems)
    if latest and (latest.status != "pending" or (status, reason) == ("pending", latest.reason)):
        return Ruling(latest.status, latest.reason or "")
    if proposal and withdrawn_sessions(home, problems).intersection(proposal.sessions):
        return Ruling("pending", "one of its sessions has just been withdrawn")
    if status == "composed" and proposal:
        try:
            plan = plan or plan_for(learner, Learned(learner), proposal, candidate.title)
        except (CannotAdopt, NoPlace) as error:
            ruling = Ruling("needs_review", error.message, proposal)
        else:
            commit(
                home,
                plan,
                problems,
                [Verdict(candidate=candidate.id, status=status, reason=reason)],
            )
            return ruling
    status, reason, proposal, _ = ruling
    verdict_log(home).append(
        Verdict(candidate=candidate.id, status=status, reason=reason, proposal=proposal)
    )
    return ruling


def stage(
    learner: Learner, phase: str, id: str, key: Key, title: str, ruling: Ruling, source: str
) -> DreamOutcome:
    """Make a candidate of a proposal that no review noticed, so that `curate` can act on it."""
    home, (status, reason, proposal, _) = learner.home.path, ruling
    line = Candidate(
        id=id,
        created_at=now(),
        runtime=key.runtime,
        kind=key.kind,
        title=title,
        idea=proposal.description if proposal else reason,
        session_id=next(iter(proposal.sessions if proposal else ()), ""),
        anchor=proposal.anchor if proposal else "",
        source=source,
        # Never pending, even if a kill keeps its verdict from being written.
        status="needs_review",
    )
    with writing(home, learner.problems):
        add_candidates(home, [line], learner.problems)
        verdict = Verdict(candidate=id, status=status, reason=reason, proposal=proposal)
        verdict_log(home).append(verdict)
    return DreamOutcome(phase=phase, result=status, name=title, candidate=id, reason=reason)
