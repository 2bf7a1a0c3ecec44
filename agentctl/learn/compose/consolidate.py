"""Making room in a full memory: a model rewrites it shorter, and the journal keeps the old."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace
from pydantic import BaseModel

from agentctl.core.redaction import redact
from agentctl.learn.compose.drafting import Draft
from agentctl.learn.learner import Learner
from agentctl.learn.lessons import adoption, policy
from agentctl.learn.lessons.form import faults_of
from agentctl.learn.lessons.learned import Learned, Lesson
from agentctl.learn.lessons.placement import place_of
from agentctl.learn.lessons.policy import Ruling
from agentctl.model.call import BadReply, ask_model
from agentctl.model.prompts import instructions, quoted
from agentctl.runtimes.authoring import NoPlace
from agentctl.store.journal.verdicts import Proposal

# Some room is left, or each new memory would cost a rewrite of all the others.
SHARE_TO_AIM_FOR = 0.75


class Rewritten(Draft):
    replaces: list[str]


class Consolidated(BaseModel):
    memories: list[Rewritten]


def consolidation(learner: Learner, learned: Learned, new: Proposal) -> Ruling:
    """Only the old memories are rewritten. One that the reply does not mention stays as it is."""
    old, budget = adoption.replaced_by(learned, new), adoption.budget_of(learner, new)
    present = [it for it in adoption.neighbours(learner, learned, new) if it is not old]
    fixed = [it for it in present if it.is_edited or learned.is_excluded(it)]
    ours = {lesson.key.name: lesson for lesson in present if lesson not in fixed}
    room = budget - adoption.size_of([new, *fixed])
    full = f"{'the profile' if new.type == 'user' else 'memory'} is full, at {budget:,} characters"
    if room <= 0:
        return Ruling("needs_review", f"{full}, and this would not fit", new)
    try:
        prompt = _prompt(list(ours.values()), int(room * SHARE_TO_AIM_FOR))
        replies = ask_model(learner, new.runtime, "consolidate", prompt, Consolidated).memories
    except BadReply as error:
        return Ruling("needs_review", f"{full}, and consolidating failed: {error.cause}", new)
    rewritten = [_proposal(new, reply, ours) for reply in replies]
    gone = {name for proposal in rewritten for name in proposal.based_on or ()}
    faults = list(_faults(learner, learned, [*rewritten, new], ours, gone))
    if adoption.size_of([*rewritten, *(ours[name] for name in ours.keys() - gone)]) > room:
        faults.append("it is still too long")
    if faults:
        return Ruling("needs_review", f"{full}, and consolidating failed: {faults[0]}", new)
    dropped = [ours[name] for name in sorted(gone - {p.name for p in rewritten})]
    keeps = [adoption.taking_out(it, "memory") for it in dropped]
    try:
        for proposal in rewritten:
            own = ours.get(proposal.name)
            first = own or ours[next(iter(proposal.based_on or ()))]
            keeps.append(adoption.keep_of(proposal, place_of(learner, proposal, first), own))
        keeps += adoption.plan_for(learner, learned, new, full).keeps
        plan = adoption.plan_of(learner, "consolidate", "memory", new.runtime, full, keeps)
    except (NoPlace, adoption.CannotAdopt) as error:
        return Ruling("needs_review", error.message, new)
    return Ruling(
        "composed", f"{new.action}d the memory {new.name}, and consolidated {len(gone)}", new, plan
    )


def _prompt(lessons: Sequence[Lesson], room: int) -> str:
    memories = [
        {
            "name": it.key.name,
            "type": it.type,
            "description": redact(it.description),
            "body": redact(it.body),
        }
        for it in lessons
    ]
    sizes = {"characters_now": adoption.size_of(lessons), "characters_wanted": room}
    return "\n\n".join(
        [instructions("learn", "consolidate"), quoted("memories", memories), quoted("size", sizes)]
    )


def _proposal(new: Proposal, reply: Rewritten, ours: dict[str, Lesson]) -> Proposal:
    sources = [ours[name] for name in dict.fromkeys([*reply.replaces, reply.name]) if name in ours]
    return replace(
        new,
        action="merge",
        name=reply.name,
        description=" ".join(reply.description.split()),
        body=reply.body,
        type=sources[0].type if sources else new.type,
        cwd=None,
        scope=None,
        said_at=max((it.said_at for it in sources if it.said_at), default=None),
        based_on={source.key.name: source.version for source in sources},
        sessions=tuple(dict.fromkeys(it for source in sources for it in source.sessions)),
    )


def _faults(
    learner: Learner,
    learned: Learned,
    proposals: list[Proposal],
    ours: dict[str, Lesson],
    gone: set[str],
) -> Iterator[str]:
    rewritten = proposals[:-1]
    if len({proposal.name for proposal in proposals}) < len(proposals):
        yield "two memories have one name"
    for proposal in rewritten:
        if not proposal.based_on:
            yield f"{proposal.name!r} replaces nothing"
        yield from (faults := faults_of(proposal))
        is_new_name = not faults and proposal.name not in gone
        if is_new_name and adoption.is_taken(learner, learned, proposal):
            yield f"the name {proposal.name!r} is taken"
        old_bodies = (ours[name].body for name in proposal.based_on or ())
        yield from policy.holds_on_rewrite(proposal, old_bodies)
