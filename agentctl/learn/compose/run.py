"""Turning pending candidates into skills and memory. A model proposes, and this decides."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import cast, get_args

from agentctl.core.errors import TimedOut
from agentctl.core.projects import Scope
from agentctl.core.redaction import redact
from agentctl.core.writes import CannotStore
from agentctl.learn.compose.asking import CannotAnswer, asking, would_ask
from agentctl.learn.compose.consolidate import consolidation
from agentctl.learn.compose.drafting import Reply, draft, first_prompt
from agentctl.learn.compose.evidence import Case, case_for, is_vouched_for
from agentctl.learn.compose.registries import Registries
from agentctl.learn.learner import Learner
from agentctl.learn.lessons import policy
from agentctl.learn.lessons.adoption import is_over_budget, is_taken
from agentctl.learn.lessons.decisions import settle
from agentctl.learn.lessons.form import faults_of
from agentctl.learn.lessons.learned import Key, Kind, Learned
from agentctl.learn.lessons.policy import Ruling
from agentctl.model.budget import ModelUnavailable
from agentctl.runtimes import RUNTIMES, runtimes_of
from agentctl.runtimes.authoring import NoPlace
from agentctl.runtimes.table import ReadOnlyRuntime
from agentctl.store.candidates import Candidate
from agentctl.store.journal.diary import DreamOutcome
from agentctl.store.journal.verdicts import SENT_BACK, Proposal, Status
from agentctl.store.journal.withdrawals import withdrawn_sessions
from agentctl.verbs.candidates import Candidates
from agentctl.verbs.rows import CandidateRow

MOST_CANDIDATES = 100

_STATUS_OF: dict[str, Status] = {"covered": "covered", "reject": "rejected"}
_ENDS_THE_PHASE = (ModelUnavailable, TimedOut, CannotStore)


def compose(
    learner: Learner, earlier: Mapping[str, Sequence[str]] = {}, unstored: Sequence[Candidate] = ()
) -> Iterator[DreamOutcome]:
    """`earlier` is, by candidate, what MemPalace holds on its subject. `unstored` is what a dry
    run has mined."""
    rows = learner.most_seen(Candidates(learner.home, learner.problems, unstored), MOST_CANDIDATES)
    withdrawn = withdrawn_sessions(learner.home.path, learner.problems)
    cases = []
    for row in rows:
        with learner.reporting(f"candidate {row.id}", unless=_ENDS_THE_PHASE):
            case = case_for(learner, row, withdrawn)
            cases.append(case._replace(earlier=earlier.get(row.id, ())))
    cases.sort(key=lambda case: (*(-n for n in case.strength), case.candidate.created_at))
    allowed, registries = policy.new_skills_allowed(learner), Registries(learner)
    for case in cases:
        row = case.candidate
        with learner.reporting(f"candidate {row.id}", unless=_ENDS_THE_PHASE):
            ruling = _without_a_model(learner, case, allowed)
            if not ruling and (found := _in_a_registry(registries, row)):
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
                outcome = settle(learner, "compose", row, ruling or _with_a_model(learner, own))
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
    if not case.scenes:
        return Ruling("needs_review", "its anchor is not in its session, which may have expired")
    if len(case.sessions) == 1 and all(scene.is_a_passing_failure for scene in case.scenes):
        return Ruling("rejected", "its evidence is one passing failure, with no fix")
    if row.kind == "skill" and (cap := policy.cap_reached(learner, allowed)):
        return Ruling("pending", cap)
    return None


def _in_a_registry(registries: Registries, row: CandidateRow) -> Ruling | None:
    """A person who sends the candidate back has seen the match, and wants a skill of their own."""
    if row.kind != "skill" or _is_sent_back(row) or not (skill := registries.match_for(row)):
        return None
    found = f"the registry {skill.registry} has the skill {skill.name!r}, at {skill.path}"
    return Ruling("needs_review", redact(f"{found}; install it, or `curate retry` this"))


def _is_sent_back(row: CandidateRow) -> bool:
    return (row.reason or "").startswith(SENT_BACK)


@contextmanager
def _in_its_account(learner: Learner, case: Case) -> Iterator[Case]:
    """Gives the case without what the runtime's other accounts saw of it."""
    folder = learner.folder_of(case.candidate.runtime, case.sessions)
    others = learner.sessions_outside(folder) if len(case.sessions) > 1 else set()
    with learner.within(folder):
        yield case._replace(scenes=[it for it in case.scenes if it.hit.session_id not in others])


def _foresee(learner: Learner, case: Case) -> None:
    with _in_its_account(learner, case) as own:
        prompt = first_prompt(learner, Learned(learner), own)
        would_ask(learner, case.candidate.runtime, "compose", [prompt])


def _with_a_model(learner: Learner, case: Case) -> Ruling:
    try:
        with asking(learner, case.candidate.runtime):
            return _drafted(learner, case)
    except CannotAnswer as error:
        return Ruling("pending", f"{SENT_BACK}; " * _is_sent_back(case.candidate) + error.message)


def _drafted(learner: Learner, case: Case) -> Ruling:
    learned = Learned(learner)
    try:
        reply, faults = draft(learner, learned, case, partial(_faults, learner, learned, case))
        is_writing = reply is not None and reply.action in ("create", "update") and bool(reply.body)
        proposal = _proposal(learned, case, reply) if reply and is_writing else None
        if faults or not reply:
            return Ruling("needs_review", f"invalid after a retry: {'; '.join(faults)}", proposal)
        if not proposal:
            reason = reply.reason[:500] or "the model gave no reason"
            return Ruling(_STATUS_OF.get(reply.action, "needs_review"), reason)
        return _judged(learner, learned, case, proposal, reply.reason[:500])
    except NoPlace as error:
        return Ruling("needs_review", error.message)


def _judged(learner: Learner, learned: Learned, case: Case, proposal: Proposal, why: str) -> Ruling:
    old = learned.live.get(Key(proposal.kind, proposal.runtime, proposal.name))
    if proposal.action == "update" and (not old or old.is_edited):
        return Ruling("needs_review", f"it would change {proposal.name!r}, a person's: {why}")

    vouched = partial(is_vouched_for, learner, case.sessions)
    holds = policy.holds_on_draft(proposal, old.body if old else "", vouched)
    if all(scene.is_from_outside for scene in case.scenes):
        holds.insert(0, "its anchor is only in web or MCP output")
    why = why or "an edit waits for a person"
    ruling = policy.on_draft(proposal, holds, learner.settings, why_edits_wait=why)
    if ruling.status == "composed" and is_over_budget(learner, learned, proposal):
        return consolidation(learner, learned, proposal)
    return ruling


def _faults(learner: Learner, learned: Learned, case: Case, reply: Reply) -> list[str]:
    if reply.action != "create" and not (reply.action == "update" and reply.body):
        return []
    proposal = _proposal(learned, case, reply)
    faults = faults_of(proposal)
    if not faults and reply.action == "create" and is_taken(learner, learned, proposal):
        faults.append(f"the name {reply.name!r} is taken: choose another, or reply `covered`")
    return faults


def _proposal(learned: Learned, case: Case, reply: Reply) -> Proposal:
    row = case.candidate
    kind = cast(Kind, reply.kind if reply.kind in get_args(Kind) else row.kind)
    old = learned.live.get(Key(kind, row.runtime, reply.name)) if reply.action == "update" else None
    scope = cast(Scope, reply.scope) if reply.scope in get_args(Scope) else None
    if old and not scope and (old.project or old.said_at):
        scope = "project" if old.project else "everywhere"
    return Proposal(
        action="update" if reply.action == "update" else "create",
        kind=kind,
        runtime=row.runtime,
        name=reply.name,
        description=" ".join(reply.description.split()) or (old.description if old else ""),
        body=reply.body,
        type=(reply.type or (old.type if old else "project")) if kind == "memory" else None,
        cwd=case.cwd,
        scope=scope,
        said_at=case.said_at,
        based_on={old.key.name: old.version} if old else None,
        sessions=tuple(dict.fromkeys((*(old.sessions if old else ()), *case.sessions))),
        anchor=case.scenes[0].anchor[:300],
    )
