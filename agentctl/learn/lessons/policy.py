"""Whether a lesson goes live or waits for a person, whoever proposed it.

Nothing here writes or calls a model, and what takes no Learner is pure. A ruling of `composed`
takes effect through `transaction.commit`.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from agentctl.core.times import format_time, horizon
from agentctl.learn.learner import NIGHT, Learner
from agentctl.learn.lessons.adoption import CannotAdopt, budget_of, is_over_budget
from agentctl.learn.lessons.form import faults_of
from agentctl.learn.lessons.guard import reasons_to_hold, whole
from agentctl.learn.lessons.learned import Learned, Lesson
from agentctl.learn.lessons.plans import Plan
from agentctl.runtimes import sessions_of_others
from agentctl.store.candidates import noticed_log
from agentctl.store.journal.changes import done_changes
from agentctl.store.journal.verdicts import LessonName, Proposal, Result, Status, Trial, verdict_log
from agentctl.store.journal.withdrawals import withdrawn_sessions
from agentctl.store.ledger.settings import Settings


class Ruling(NamedTuple):
    status: Status
    reason: str
    proposal: Proposal | None = None
    # For `composed`, where there is more to do than write the proposal.
    plan: Plan | None = None
    covered_by: LessonName | None = None
    contradicts: LessonName | None = None


def on_draft(
    proposal: Proposal, holds: Sequence[str], settings: Settings, *, why_edits_wait: str | None
) -> Ruling:
    is_edit = proposal.action == "update"
    if holds:
        return Ruling("needs_review", f"held: {'; '.join(holds)}", proposal)
    if is_edit and why_edits_wait:
        return Ruling("staged", why_edits_wait, proposal)
    if settings.adopt == "review":
        return Ruling("staged", "adopt is `review`", proposal)
    return Ruling("composed", f"{proposal.action}d the {proposal.kind} {proposal.name}", proposal)


def on_agents_own(proposal: Proposal, holds: Sequence[str], settings: Settings) -> Ruling:
    """Over MCP. Memory need not wait: the night, too, rewrites it unseen to fit its budget."""
    why = "an edit to a skill waits for a person or the gate" if proposal.kind == "skill" else None
    return on_draft(proposal, holds, settings, why_edits_wait=why)


def on_later_words(proposal: Proposal, holds: Sequence[str], settings: Settings) -> Ruling:
    """A person has changed a lesson. The gate's tasks are from before, so it has no say."""
    return on_draft(proposal, holds, settings, why_edits_wait=None)


def on_older_evidence(proposal: Proposal, old: Lesson, is_a_persons: bool) -> Ruling:
    """Never `staged`, which the gate could adopt, nor `rejected`, which bars the idea for good."""
    newer = f"the {old.key.kind} {old.key.name} has later evidence, which stands"
    if is_a_persons and not only_adds(proposal, old):
        return Ruling("covered", newer, covered_by=LessonName(*old.key))
    return Ruling("needs_review", newer, proposal)


def only_adds(proposal: Proposal, old: Lesson) -> bool:
    """Whether every line of the lesson stays as it is."""
    lines = {line.strip() for line in proposal_text(proposal).splitlines()}
    before = f"{old.description}\n{old.body}".splitlines()
    return all(line.strip() in lines for line in before if line.strip())


def on_merge(proposal: Proposal, old_bodies: Iterable[str], why: str) -> Ruling:
    if faults := faults_of(proposal) or holds_on_rewrite(proposal, old_bodies):
        return Ruling("needs_review", "; ".join(faults), proposal)
    return Ruling("staged", why, proposal)


def on_shared(proposal: Proposal, sender: str) -> Ruling:
    """No session of this agent's vouches for another's skill."""
    holds = holds_on_draft(proposal, "", lambda _: False)
    return Ruling("staged", "; ".join([f"shared by {sender}", *holds]), proposal)


def holds_on_a_persons_edit(edited: Proposal, draft: Proposal) -> list[str]:
    """They vouch for the addresses and commands that they type, and have seen the draft's holds."""
    before, after = (holds_on_draft(it, "", lambda _: True) for it in (draft, edited))
    return [reason for reason in after if reason not in before]


def on_tuned(trial: Trial, old: str, new: Proposal, tasks: Iterable[str]) -> Ruling | None:
    """None for an edit that is not worth a person's time. `tasks` are those that it trained on."""
    is_promising = trial.scores and trial.scores.candidate > trial.scores.baseline
    if not is_promising or trial.result not in ("passed", "unverified"):
        return None
    holds = _holds_on_edit(old, new.body, tasks)
    status: Status = "staged" if trial.result == "passed" and not holds else "needs_review"
    return Ruling(
        status, "; held: ".join([trial.reason, *holds]), replace(new, scores=trial.scores)
    )


def after_the_gate(result: Result) -> Status:
    """An edit that the night has staged stays so, unless the gate finds it wanting."""
    return "rejected" if result in ("no_gain", "regressed") else "staged"


def has_earned_adoption(trial: Trial, settings: Settings) -> bool:
    """An edit of a person's own file always waits for them."""
    is_unattended = settings.adopt == settings.tune_adopt == "auto" and not trial.path
    return is_unattended and (trial.result, trial.status) == ("passed", "staged")


def holds_on_draft(
    proposal: Proposal, before: str, is_vouched_for: Callable[[str], bool]
) -> list[str]:
    """`before` is the text that it replaces, which vouches for what stands in it."""
    return reasons_to_hold(
        proposal_text(proposal), lambda piece: _stands_in(before, piece) or is_vouched_for(piece)
    )


def holds_on_rewrite(proposal: Proposal, old_bodies: Iterable[str]) -> list[str]:
    """For a merge or a consolidation, which no session vouches for."""
    return reasons_to_hold(proposal_text(proposal), partial(_stands_in, "\n".join(old_bodies)))


def proposal_text(proposal: Proposal) -> str:
    return f"{proposal.description}\n{proposal.body}"


def _holds_on_edit(old: str, new: str, tasks: Iterable[str]) -> list[str]:
    """What the text already held was let through before, but vouches for no more of its kind."""
    reasons = partial(reasons_to_hold, is_vouched_for=partial(_stands_in, "\n".join([old, *tasks])))
    added = "\n".join(line for line in new.split("\n") if line not in old.split("\n"))
    before = reasons(old)
    return list(dict.fromkeys(reasons(added) + [it for it in reasons(new) if it not in before]))


def _stands_in(text: str, piece: str) -> bool:
    return bool(re.search(whole(piece), text))


def check_adoptable(learner: Learner, learned: Learned, proposal: Proposal) -> None:
    """A person may adopt what the guard held, but not any of these."""
    if faults := faults_of(proposal):
        raise CannotAdopt(
            f"the draft is not valid: {'; '.join(faults)}",
            hint="have it drafted again with `agentctl curate retry`, or write it by hand",
        )
    if withdrawn_sessions(learner.home.path, learner.problems).intersection(proposal.sessions):
        raise CannotAdopt("it came from a session that was withdrawn", hint="reject it")
    if sessions_of_others(learner.home, learner.problems).intersection(proposal.sessions):
        raise CannotAdopt(
            "it came from a session that is not the `owner`'s alone", hint="reject it"
        )
    if not proposal.path and is_over_budget(learner, learned, proposal):
        key = "profile_chars" if proposal.type == "user" else "memory_chars"
        raise CannotAdopt(
            f"it does not fit in the {budget_of(learner, proposal):,} characters of {key}",
            hint=f"make room with `agentctl curate archive`, or raise {key} and apply",
        )


def cap_reached(learner: Learner, allowed: int) -> str | None:
    """Why there can be no new skill now. `allowed` is from `new_skills_allowed`."""
    settings = learner.settings
    if allowed <= 0:
        return f"over the cap of {settings.max_new_skills} new skills a night (max_new_skills)"
    live = Learned(learner).live.values()
    if sum(it.key.kind == "skill" and not it.is_edited for it in live) >= settings.max_skills:
        return f"over the cap of {settings.max_skills} live skills (max_skills)"
    return None


def new_skills_allowed(learner: Learner) -> int:
    """From the journal, so that neither a second run nor a kill resets it. Staged ones count."""
    home, problems = learner.home.path, learner.problems
    dusk = format_time(datetime.now(UTC) - NIGHT)
    staged = {
        verdict.candidate: verdict.at
        for verdict in verdict_log(home).read(problems)
        if verdict.proposal
        and (verdict.status, verdict.proposal.kind, verdict.proposal.action)
        == ("staged", "skill", "create")
    }
    created = {
        verdict.candidate: change.at
        for change in done_changes(home, problems)
        if (change.kind, change.action) == ("skill", "create")
        for verdict in change.verdicts
    }
    tonight = {id for id, at in (created | staged).items() if at > dusk and at < horizon()}
    return learner.settings.max_new_skills - len(tonight - shared_candidates(learner).keys())


def shared_candidates(learner: Learner) -> dict[str, str]:
    """The title of each, by its id."""
    lines = (it.line for it in noticed_log(learner.home.path).read(learner.problems))
    return {line.id: line.title for line in lines if line.source == "shared"}
