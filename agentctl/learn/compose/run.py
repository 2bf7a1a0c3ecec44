"""Turning pending candidates into skills and memory. A model proposes, and this decides."""

from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial

from agentctl.core.errors import TimedOut
from agentctl.core.redaction import redact
from agentctl.core.times import horizon
from agentctl.core.writes import CannotStore
from agentctl.learn.compose.asking import CannotAnswer, asking, would_ask
from agentctl.learn.compose.consolidate import consolidation
from agentctl.learn.compose.drafting import Reply, draft, first_prompt
from agentctl.learn.compose.evidence import Case, Passage, case_for, is_vouched_for, known_to
from agentctl.learn.compose.existing import Existing
from agentctl.learn.compose.proposing import Proposer
from agentctl.learn.compose.registries import Registries
from agentctl.learn.learner import Learner
from agentctl.learn.lessons import policy
from agentctl.learn.lessons.adoption import is_over_budget, replaced_by
from agentctl.learn.lessons.decisions import settle
from agentctl.learn.lessons.learned import Key, Learned, Lesson
from agentctl.learn.lessons.policy import Ruling
from agentctl.model.budget import ModelUnavailable
from agentctl.runtimes import RUNTIMES, awaits_apply, runtimes_of
from agentctl.runtimes.authoring import NoPlace
from agentctl.runtimes.table import ReadOnlyRuntime
from agentctl.store.candidates import Candidate
from agentctl.store.journal.diary import DreamOutcome
from agentctl.store.journal.verdicts import SENT_BACK, LessonName, Proposal, latest_verdicts
from agentctl.store.journal.withdrawals import withdrawn_sessions
from agentctl.verbs.candidates import Candidates
from agentctl.verbs.recurrence import lives
from agentctl.verbs.rows import CandidateRow

MOST_CANDIDATES = 100

_IS_NEW = "; it is no update"
_NO_RULE = {"once": "a request for one time", "chat": "a passing remark"}
_ENDS_THE_PHASE = (ModelUnavailable, TimedOut, CannotStore)


def compose(
    learner: Learner,
    earlier: Mapping[str, Sequence[Passage]] = {},
    unstored: Sequence[Candidate] = (),
    only: Container[str | None] | None = None,
) -> Iterator[DreamOutcome]:
    """`earlier` is, by candidate, what MemPalace holds on its subject. `unstored` is what a dry
    run has mined."""
    rows = learner.most_seen(Candidates(learner.home, learner.problems, unstored), MOST_CANDIDATES)
    rows = [row for row in rows if only is None or row.id in only]
    withdrawn = withdrawn_sessions(learner.home.path, learner.problems)
    again = latest_verdicts(
        learner.home.path, learner.problems, lambda it: it.status == "pending" and it.covered_by
    )
    cases = []
    for row in rows:
        with learner.reporting(f"candidate {row.id}", unless=_ENDS_THE_PHASE):
            case = case_for(learner, row, withdrawn)
            name = again[row.id].covered_by if row.id in again else None
            after = Key(name.kind, name.runtime, name.name) if name else None
            cases.append(case._replace(earlier=earlier.get(row.id, ()), after=after))
    # Of equals the latest goes first, so that a run which ends early leaves no overruled lesson.
    cases.sort(key=lambda case: case.candidate.created_at)
    cases.sort(key=lambda case: (case.strength, case.said_at or ""), reverse=True)
    allowed, registries = policy.new_skills_allowed(learner), Registries(learner)
    for case in cases:
        row = case.candidate
        with learner.reporting(f"candidate {row.id}", unless=_ENDS_THE_PHASE):
            ruling = _without_a_model(learner, case, allowed)
            if not ruling and not case.after and (found := _in_a_registry(registries, row)):
                settle(learner, "compose", row, found)
                yield DreamOutcome(
                    phase="compose",
                    result="discovered",
                    name=row.title,
                    candidate=row.id,
                    reason=found.reason,
                )
                continue
            if not ruling and learner.dry_run:
                allowed -= row.kind == "skill"
                _foresee(learner, case)
                seen = f"its anchor is in {len(case.sessions)} of its sessions"
                yield DreamOutcome(
                    phase="compose",
                    result="would_compose",
                    name=row.title,
                    candidate=row.id,
                    reason=seen,
                )
                continue
            with _in_its_account(learner, case) as own:
                ruling = _still_sent_back(row, ruling or _with_a_model(learner, own))
                outcome = settle(learner, "compose", row, ruling)
            yield outcome
            allowed = allowed if learner.dry_run else policy.new_skills_allowed(learner)


def _without_a_model(learner: Learner, case: Case, allowed: int) -> Ruling | None:
    row = case.candidate
    if row.kind not in ("skill", "memory"):
        return Ruling("needs_review", f"its kind is {row.kind!r}, not skill or memory")
    if row.runtime not in [runtime.name for runtime in runtimes_of(learner.home)]:
        return Ruling("needs_review", f"this agent does not run {row.runtime!r}")
    if RUNTIMES[row.runtime].is_read_only:
        return Ruling("needs_review", ReadOnlyRuntime(row.runtime).message)
    if awaits_apply(RUNTIMES[row.runtime], learner.home):
        return Ruling("needs_review", f"`agentctl apply` has not set up {row.runtime}")
    if not case.scenes:
        return Ruling("needs_review", "its anchor is not in its session, which may have expired")
    if len(case.sessions) == 1 and all(scene.is_a_passing_failure for scene in case.scenes):
        return Ruling("rejected", "its evidence is one passing failure, with no fix")
    if row.kind == "skill" and (cap := policy.cap_reached(learner, allowed)):
        # The model is asked once whether it is an update, which no cap stops.
        if (row.reason or "").endswith(_IS_NEW):
            return Ruling("pending", cap + _IS_NEW)
        if not _may_update(learner, case, is_for_tonight=allowed <= 0):
            return Ruling("pending", cap)
    return None


def _may_update(learner: Learner, case: Case, is_for_tonight: bool) -> bool:
    """What can wait for tomorrow's allowance is not worth a call, unless a person's word is."""
    learned = Learned(learner)
    with _in_its_account(learner, case) as own:
        lessons = [it.ours for it in Existing(learner, learned, own).entries if it.ours]
    if is_for_tonight and not case.after:
        return any(_has_later_words(learned, case, it) for it in lessons)
    return bool(lessons)


def _in_a_registry(registries: Registries, row: CandidateRow) -> Ruling | None:
    """A person who sends the candidate back has seen the match, and wants a skill of their own."""
    if row.kind != "skill" or _is_sent_back(row) or not (skill := registries.match_for(row)):
        return None
    found = f"the registry {skill.registry} has the skill {skill.name!r}, at {skill.path}"
    # An agent may read this over MCP, and must not take it for an order to install anything.
    choice = "a person decides whether to install it, or to `curate retry` this"
    return Ruling("needs_review", redact(f"{found}; {choice}"))


def _is_sent_back(row: CandidateRow) -> bool:
    return (row.reason or "").startswith(SENT_BACK)


def _still_sent_back(row: CandidateRow, ruling: Ruling) -> Ruling:
    """While it waits for a cap or a model, or else the registry would hold it again."""
    if ruling.status == "pending" and _is_sent_back(row):
        return ruling._replace(reason=f"{SENT_BACK}; {ruling.reason}")
    return ruling


@contextmanager
def _in_its_account(learner: Learner, case: Case) -> Iterator[Case]:
    """Gives the case without what the runtime's other accounts saw of it."""
    folder = learner.folder_of(case.candidate.runtime, case.sessions)
    others = learner.sessions_outside(folder) if len(case.sessions) > 1 else set()
    with learner.within(folder):
        yield case._replace(
            scenes=[it for it in case.scenes if it.hit.session_id not in others],
            earlier=known_to(folder, case.earlier),
        )


def _foresee(learner: Learner, case: Case) -> None:
    with _in_its_account(learner, case) as own:
        prompt = first_prompt(learner, Existing(learner, Learned(learner), own), own)
        would_ask(learner, case.candidate.runtime, "compose", [prompt])


def _with_a_model(learner: Learner, case: Case) -> Ruling:
    try:
        with asking(learner, case.candidate.runtime):
            return _drafted(learner, case)
    except CannotAnswer as error:
        return Ruling("pending", error.message)


def _drafted(learner: Learner, case: Case) -> Ruling:
    learned = Learned(learner)
    try:
        proposer = Proposer(learner, learned, case)
        reply, faults = draft(learner, proposer.existing, case, proposer.faults)
        proposal = proposer.proposal(reply) if reply else None
        if faults or not reply:
            proposal = proposal if proposal and proposal.body else None
            return Ruling("needs_review", f"invalid after a retry: {'; '.join(faults)}", proposal)
        why = reply.reason[:500]
        if not proposal:
            return _unwritten(learner, case, proposer, reply)
        if (target := proposer.target(reply)) and not target.ours:
            is_copy = Key(target.kind, proposal.runtime, target.name) in learned.library
            whose = "the library's" if is_copy else "a person's"
            return Ruling("needs_review", f"it would change {target.name!r}, {whose}: {why}")
        # A small model drafts whatever it is shown, even what it has just called no rule.
        if case.is_a_statement and (said := _NO_RULE.get(reply.category)):
            return Ruling("needs_review", f"the model drafted it, but took it for {said}", proposal)
        old = replaced_by(learned, proposal)
        if old and _is_the_same(proposal, old):
            same = Reply(action="covered", name=old.key.name, kind=old.key.kind)
            return _unwritten(learner, case, proposer, same)
        return _judged(learner, learned, case, proposal, why)
    except NoPlace as error:
        return Ruling("needs_review", error.message)


def _is_the_same(proposal: Proposal, old: Lesson) -> bool:
    is_widened = old.project and proposal.scope == "everywhere"
    before = old.key.kind, old.description, old.body.strip()
    return not is_widened and (proposal.kind, proposal.description, proposal.body) == before


def _unwritten(learner: Learner, case: Case, proposer: Proposer, reply: Reply) -> Ruling:
    why = reply.reason[:500]
    if proposer.existing.recurred and case.after and not _was_overruled(learner, case):
        back = f"it came up again after the {case.after.kind} {case.after.name} went live"
        reason = f"{back}: {why or 'the model found no better wording'}"
        return Ruling("needs_review", reason, covered_by=LessonName(*case.after))
    if reply.action == "covered" and (lesson := proposer.covering(reply)):
        reason = why or f"the {lesson.key.kind} {lesson.key.name} says so"
        return Ruling("covered", reason, covered_by=LessonName(*lesson.key))
    why = why or "the model gave no reason"
    if reply.action == "covered":
        return Ruling("covered", why)
    return Ruling("rejected" if reply.action == "reject" else "needs_review", why)


def _judged(learner: Learner, learned: Learned, case: Case, proposal: Proposal, why: str) -> Ruling:
    old = replaced_by(learned, proposal)
    if old and (case.said_at or "") < _last_said(learner, case, old):
        return policy.on_older_evidence(proposal, old, case.is_a_persons)
    is_new_skill = proposal.kind == "skill" and not (old and old.key.kind == "skill")
    if is_new_skill and (cap := policy.cap_reached(learner, policy.new_skills_allowed(learner))):
        return Ruling("pending", cap + _IS_NEW)

    vouched = partial(is_vouched_for, learner, case.sessions)
    holds = policy.holds_on_draft(proposal, old.body if old else "", vouched)
    if all(scene.is_from_outside for scene in case.scenes):
        holds.insert(0, "its anchor is only in web or MCP output")
    contradicts = None
    if old and _has_later_words(learned, case, old):
        ruling = policy.on_later_words(proposal, holds, learner.settings)
        is_reworded = case.after == old.key and not _was_overruled(learner, case)
        if not (is_reworded or policy.only_adds(proposal, old)):
            contradicts = LessonName(*old.key)
    else:
        why = why or "an edit waits for a person"
        ruling = policy.on_draft(proposal, holds, learner.settings, why_edits_wait=why)
    if ruling.status == "composed" and is_over_budget(learner, learned, proposal):
        ruling = consolidation(learner, learned, proposal)
    return ruling._replace(contradicts=contradicts)


def _last_said(learner: Learner, case: Case, old: Lesson) -> str:
    """A lesson is as new as the last time that it was said, even if nothing was written then."""
    life = lives(learner.home.path, learner.problems).get(LessonName(*old.key))
    rows = learner.candidates().rows(ids=(life.candidates if life else set()) - {case.candidate.id})
    barred = learner.barred_sessions()
    times = [
        it.said_at
        for row in rows
        for it in row.evidence
        if row.source != "mined" and it.session_id not in barred
    ]
    return max((it for it in (old.said_at, *times) if it and it < horizon()), default="")


def _has_later_words(learned: Learned, case: Case, old: Lesson) -> bool:
    """Where the time of a lesson's evidence is not known, that of its writing stands in."""
    times = [old.said_at, *(change.at for change, _ in learned.history.get(old.key, [])[-1:])]
    since = next((it for it in times if it and it < horizon()), "")
    return case.is_a_persons and (case.said_at or "") > since


def _was_overruled(learner: Learner, case: Case) -> bool:
    """Whether the lesson once held this idea, so that saying it again is a change of mind."""
    life = case.after and lives(learner.home.path, learner.problems).get(LessonName(*case.after))
    return bool(life and case.candidate.id in life.overruled)
