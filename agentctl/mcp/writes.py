"""An agent's own proposal meets the dream-cycle's form, guard, limits and journal."""

import re
from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from agentctl.core.errors import AgentctlError, BadInput, Denied, did_you_mean
from agentctl.core.projects import project_of
from agentctl.core.times import horizon, parse_since
from agentctl.learn.compose.evidence import is_from_outside, is_vouched_for
from agentctl.learn.curate.lessons import put
from agentctl.learn.learner import Learner
from agentctl.learn.lessons import adoption, policy
from agentctl.learn.lessons.decisions import stage
from agentctl.learn.lessons.form import faults_of
from agentctl.learn.lessons.learned import Key, Kind, Learned, Lesson
from agentctl.learn.lessons.plans import Plan
from agentctl.learn.lessons.policy import Ruling
from agentctl.learn.lessons.transaction import commit, writing
from agentctl.mcp.caller import Caller
from agentctl.mcp.tool import Reply
from agentctl.runtimes.authoring import NoPlace
from agentctl.store.journal.changes import version_of
from agentctl.store.journal.skill_states import Standing, standings
from agentctl.store.journal.verdicts import Proposal, Verdict, verdict_log, verdict_on
from agentctl.verbs.answer import to_json

MOST_IN_A_DAY = 100

_ID_START = "c-mcp-"
_SENTENCES_TRACED = 6
# A shorter one may well stand in a web page by chance.
_LEAST_CHARS_TRACED = 40
_MOST_LISTED = 20


def changeable(caller: Caller, kind: Kind, name: str) -> Lesson:
    """Another project's lesson is neither changed nor named."""
    learned = Learned(caller.learner)
    here = (it for it in learned.of(kind, caller.runtime) if it.applies_in(caller.cwd))
    ours = {it.key.name: it for it in here if not learned.is_excluded(it)}
    if not (lesson := ours.get(name) or ours.get(name.lower())):
        raise BadInput(
            f"there is no learned {kind} {name[:80]!r}{did_you_mean(name[:80], ours)}",
            hint="what a person wrote cannot be changed here; the learned ones are: "
            + (", ".join(sorted(ours)[:100]) or "none"),
            code=f"unknown_{kind}",
        )
    if lesson.is_edited:
        raise Denied(
            f"a person has edited {lesson.key.name!r}, which makes it theirs",
            hint="tell the user what should change",
        )
    return lesson


def propose(caller: Caller, proposal: Proposal, old: Lesson | None = None) -> Reply:
    learner, home = caller.learner, caller.learner.home.path
    if faults := faults_of(proposal):
        raise BadInput("; ".join(faults), hint="fix that, and call again", code="invalid_draft")
    text = (proposal.description, proposal.body, proposal.type)
    stays = old and proposal.scope in (None, "project" if old.project else "everywhere")
    if old and stays and text == (old.description, old.body.strip(), old.type):
        return Reply(f"Nothing changed: {proposal.name} says that already.")
    holds = _reasons_to_hold(caller, proposal, old)
    id = _id_of(proposal, proposal.cwd if proposal.is_for_one_project else None)
    with writing(home, learner.problems):
        earlier = verdict_on(home, id, learner.problems)
        # 0.1.0 recorded a rejection under no project.
        anywhere = verdict_on(home, _id_of(proposal, None), learner.problems)
        if any(it and it.status == "rejected" for it in (earlier, anywhere)):
            raise Denied("a person has rejected this very text", hint="do not offer it again")
        if earlier and earlier.status in ("staged", "needs_review"):
            return _waiting(id, earlier.reason or "")
        learned = Learned(learner)
        _check_limits(learner, proposal)
        proposal = replace(proposal, name=adoption.free_name(learner, learned, proposal))
        key = Key(proposal.kind, proposal.runtime, proposal.name)
        plan = _plan(learner, learned, proposal, old)
        ruling = policy.on_agents_own(proposal, holds, learner.settings)
        if ruling.status != "composed":
            stage(learner, "mcp", id, key, proposal.name, ruling, "mcp")
            return _waiting(id, ruling.reason)
        # If a kill comes before the commit, a person can still adopt the draft.
        cut_short = Ruling("needs_review", "its write was cut short", proposal)
        stage(learner, "mcp", id, key, proposal.name, cut_short, "mcp")
        verdict = Verdict(candidate=id, status="composed", reason=ruling.reason)
        commit(home, plan, learner.problems, [verdict])
    return Reply(f"{ruling.reason.capitalize()}. It is loaded from your next session on.")


def _id_of(proposal: Proposal, folder: str | None) -> str:
    """The same text for another project is another idea."""
    key = Key(proposal.kind, proposal.runtime, proposal.name)
    parts: list[object] = [
        key,
        (proposal.description, proposal.body, proposal.type),
        proposal.based_on,
    ]
    if folder:
        parts.append(str(project_of(folder)))
    return _ID_START + version_of(to_json(parts))[:10]


def take_out(caller: Caller, lesson: Lesson) -> Reply:
    learner, (kind, runtime, name) = caller.learner, lesson.key
    ask_a_person = f"ask the user to run `agentctl curate archive {learner.home.agent} {name}`"
    if learner.settings.adopt == "review":
        raise Denied("adopt is `review`, so a person decides what is kept", hint=ask_a_person)
    with writing(learner.home.path, learner.problems):
        _check_sessions(learner, caller.sessions)
        marks = standings(learner.home.path, learner.problems)
        if kind == "skill" and marks.get((runtime, name), Standing()).pinned:
            raise Denied(f"a person has pinned {name!r}", hint=ask_a_person)
        put(learner, changeable(caller, kind, name), None, "archive", "archived by the agent")
    return Reply(f"Archived the {kind} {name}. A person can undo that with `curate restore`.")


def _reasons_to_hold(caller: Caller, proposal: Proposal, old: Lesson | None) -> list[str]:
    learner, text = caller.learner, policy.proposal_text(proposal)
    before = f"{old.description}\n{old.body}" if old else ""
    vouched = partial(is_vouched_for, learner, caller.sessions)
    holds = policy.holds_on_draft(proposal, before, vouched)
    sentences = (it.strip(" -*#.0123456789") for it in re.split(r"\n|(?<=[.!?]) ", text))
    new = [it for it in sentences if len(it) >= _LEAST_CHARS_TRACED and it not in before]
    for sentence in sorted(new, key=len, reverse=True)[:_SENTENCES_TRACED]:
        if any(is_from_outside(learner, session, sentence) for session in caller.sessions):
            return [f"it repeats web or MCP output: {sentence[:80]!r}", *holds]
    return holds


def _check_sessions(learner: Learner, sessions: Sequence[str]) -> None:
    if learner.barred_sessions().intersection(sessions):
        raise Denied("a person has withdrawn this session", hint="nothing is learned from it")


def _check_limits(learner: Learner, proposal: Proposal) -> None:
    home, problems = learner.home.path, learner.problems
    _check_sessions(learner, proposal.sessions)
    is_new_skill = (proposal.kind, proposal.action) == ("skill", "create")
    if is_new_skill and (cap := policy.cap_reached(learner, policy.new_skills_allowed(learner))):
        raise AgentctlError(cap, hint="patch a skill that you have, or try later", code="over_cap")
    yesterday = parse_since("24h")
    writes = sum(
        it.at > yesterday
        and it.candidate.startswith(_ID_START)
        and bool(it.proposal)
        and it.at < horizon()
        for it in verdict_log(home).read(problems)
    )
    if writes >= MOST_IN_A_DAY:
        raise AgentctlError(
            f"over the cap of {MOST_IN_A_DAY} writes in 24 hours", hint="try later", code="over_cap"
        )


def _plan(learner: Learner, learned: Learned, proposal: Proposal, old: Lesson | None) -> Plan:
    """Also for what will wait: the agent can fix now what would stop a person later."""
    if not old and adoption.is_taken(learner, learned, proposal):
        raise BadInput(
            f"the name {proposal.name!r} is taken, by a {proposal.kind} that is live or archived",
            hint="choose another, or change the one that is there",
            code="name_taken",
        )
    others: list[Lesson] = []
    if proposal.kind == "memory":
        present = adoption.neighbours(learner, learned, proposal)
        others = [it for it in present if it.key.name != proposal.name]
        budget = adoption.budget_of(learner, proposal)
        if (excess := adoption.size_of([*others, proposal]) - budget) > 0:
            what = "the profile" if proposal.type == "user" else "memory"
            raise AgentctlError(
                f"{what} is full: this is {excess:,} characters over its budget of {budget:,}",
                hint=_what_to_drop(learned, others),
                code="memory_full",
            )
    try:
        return adoption.plan_for(learner, learned, proposal, "written by the agent, over MCP")
    except NoPlace as error:
        hint = f"{error.hint}; or {_what_to_drop(learned, others)}" if others else error.hint
        raise NoPlace(error.message, hint=hint) from error


def _what_to_drop(learned: Learned, present: Sequence[Lesson]) -> str:
    def last_written(lesson: Lesson) -> str:
        return max((change.at for change, _ in learned.history.get(lesson.key, ())), default="")

    oldest = sorted((it for it in present if not it.is_edited), key=last_written)[:_MOST_LISTED]
    lines = [
        f"\n- {it.key.name} ({adoption.size_of([it]):,} characters): {it.description[:200]}"
        for it in oldest
    ]
    choices = ", or remove or shorten some of these, the oldest first:" if lines else ""
    return f"shorten it{choices}{''.join(lines)}"


def _waiting(id: str, reason: str) -> Reply:
    return Reply(
        f"Not in effect yet ({reason}). It waits for a person as the candidate {id}. "
        "Tell the user; do not adopt it yourself, or word it anew to get it through."
    )
