"""`curate share`: one agent's skill, staged for another. Each half runs as its own agent."""

from collections.abc import Collection

from msgspec.structs import replace

from agentctl.core.errors import AgentctlError, BadInput
from agentctl.core.redaction import redact
from agentctl.learn.curate.candidates import EDITED
from agentctl.learn.learner import Learner
from agentctl.learn.lessons.decisions import stage
from agentctl.learn.lessons.form import faults_of
from agentctl.learn.lessons.learned import Key, Learned, Lesson
from agentctl.learn.lessons.policy import on_shared, shared_candidates
from agentctl.learn.lessons.transaction import writing
from agentctl.learn.results import Done
from agentctl.runtimes import used_runtimes_of
from agentctl.store.journal.changes import version_of
from agentctl.store.journal.verdicts import Proposal, Verdict, latest_verdicts, verdict_log
from agentctl.store.journal.withdrawals import withdrawn_sessions

_OUTDATED = "another version was shared since"


def export(learner: Learner, name: str, runtime: str | None) -> Proposal:
    """Without its anchor: the other agent may not read this one's transcripts."""
    learned = Learned(learner)
    lesson = learned.live.get(learned.key_named(f"skill:{name.removeprefix('skill:')}", runtime))
    if not lesson:
        raise BadInput(f"the skill {name!r} is archived", hint="restore it first")
    _check_not_withdrawn(learner, lesson.key.name, lesson.sessions)
    if learned.is_excluded(lesson):
        raise _refusal(lesson.key.name, "it was learned in a project of exclude_projects")
    return Proposal(
        action="create",
        kind="skill",
        runtime=lesson.key.runtime,
        name=lesson.key.name,
        description=redact(" ".join(lesson.description.split())),
        body=redact(lesson.body),
        sessions=lesson.sessions,
        scope="project" if lesson.project else None,
        cwd=lesson.project,
    )


def receive(learner: Learner, sent: Proposal, sender: str) -> Done:
    """The sender could have made it up, so only its text is used, and that is checked here."""
    runtimes = [runtime.name for runtime in used_runtimes_of(learner.home)]
    if not runtimes:
        raise AgentctlError(
            "the agent has no runtime that agentctl can write a skill for",
            hint="share it with another agent",
        )
    is_for_one = sent.scope == "project"
    if is_for_one and not (sent.cwd and sent.cwd.isprintable() and sent.cwd.startswith("/")):
        raise BadInput("the skill cannot be shared: its project has no path", hint="fix it first")
    proposal = replace(
        sent,
        action="create",
        kind="skill",
        runtime=sent.runtime if sent.runtime in runtimes else runtimes[0],
        body=redact(sent.body),
        based_on=None,
        cwd=sent.cwd if is_for_one else None,
        scope="project" if is_for_one else None,
        said_at=None,
        anchor="",
        scores=None,
        path=None,
    )
    if faults := faults_of(proposal):
        raise BadInput(f"the skill cannot be shared: {'; '.join(faults)}", hint="fix it first")
    with writing(learner.home.path, learner.problems):
        _check_not_withdrawn(learner, sent.name, sent.sessions)
        return _offer(learner, proposal, sender)


def _check_not_withdrawn(learner: Learner, name: str, sessions: Collection[str]) -> None:
    """A withdrawal leaves an edited skill in place, and a person may restore an archived one."""
    if bad := withdrawn_sessions(learner.home.path, learner.problems).intersection(sessions):
        agent = learner.home.agent
        raise _refusal(name, f"it came from session {min(bad)}, which was withdrawn from {agent}")


def _refusal(name: str, cause: str) -> BadInput:
    hint = "write it by hand, and use `agentctl library add`"
    return BadInput(f"cannot share {name!r}: {cause}", hint=hint, code="cannot_share")


def _offer(learner: Learner, sent: Proposal, sender: str) -> Done:
    home, agent, title = learner.home.path, learner.home.agent, f"{sent.name}, from {sender}"
    offers = {id for id, its in shared_candidates(learner).items() if its == title}
    text, proposal, learned = f"{sent.name} {sent.description} {sent.body}", sent, Learned(learner)
    copy, source = _copy_among(learned, offers)
    id = _id_of(text)
    if copy and source and _says_the_same(copy, sent):
        id = source
    elif copy and source:
        # It keeps the name and the scope under which it was adopted.
        _, runtime, name = copy.key
        based_on = {name: copy.version}
        proposal = replace(sent, action="update", runtime=runtime, name=name, based_on=based_on)
        proposal = replace(proposal, scope=None, cwd=None)
        id = _id_of(f"{text} {learned.history[copy.key][-1][0].id}")
    verdicts = latest_verdicts(home, learner.problems, lambda it: it.candidate in {id, *offers})
    for other, verdict in verdicts.items():
        if other != id and verdict.status == "staged":
            verdict_log(home).append(Verdict(candidate=other, status="covered", reason=_OUTDATED))
    if (earlier := verdicts.get(id)) and earlier.reason != _OUTDATED:
        note = f"{agent} has it as {id}, {earlier.status}"
        return Done(action="share", kind="skill", name=sent.name, changed=False, note=note)
    key = Key("skill", proposal.runtime, proposal.name)
    stage(learner, "share", id, key, title, on_shared(proposal, sender), "shared")
    note = f"staged for {agent} as {id}"
    if proposal.based_on:
        note += f", an update of its copy {proposal.name}"
    elif copy:
        note += f"; its copy {copy.key.name} was changed there and stays, so adopt it with --name"
    if proposal.cwd:
        note += f"; it is for {proposal.cwd}, unless it is adopted with --project or --scope"
    return Done(action="share", kind="skill", name=sent.name, note=note)


def _id_of(text: str) -> str:
    return "c-" + version_of(text.encode())[:10]


def _copy_among(learned: Learned, offers: Collection[str]) -> tuple[Lesson | None, str | None]:
    """The live skill that came from these candidates, and the one whose text it still has."""
    changed = None
    for key, lesson in learned.live.items():
        adoptions = [
            (verdict.candidate, kept.version == lesson.version, change.reason.startswith(EDITED))
            for change, kept in learned.history.get(key, ())
            for verdict in change.verdicts
            if verdict.candidate in offers and key.kind == "skill"
        ]
        for candidate, is_current, was_reworded in reversed(adoptions):
            if is_current and not (was_reworded or lesson.is_edited):
                return lesson, candidate
            changed = lesson
    return changed, None


def _says_the_same(copy: Lesson, sent: Proposal) -> bool:
    is_as_described = copy.description.split() == sent.description.split()
    return is_as_described and copy.body.strip() == sent.body.strip()
