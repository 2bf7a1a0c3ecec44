"""`curate share`: one agent's skill, staged for another. Each half runs as its own agent."""

from msgspec.structs import replace

from agentctl.core.errors import AgentctlError, BadInput
from agentctl.core.redaction import redact
from agentctl.learn.learner import Learner
from agentctl.learn.lessons.decisions import stage
from agentctl.learn.lessons.form import faults_of
from agentctl.learn.lessons.learned import Key, Learned
from agentctl.learn.lessons.policy import on_shared
from agentctl.learn.results import Done
from agentctl.runtimes import used_runtimes_of
from agentctl.store.journal.changes import version_of
from agentctl.store.journal.verdicts import Proposal, verdict_on


def export(learner: Learner, name: str, runtime: str | None) -> Proposal:
    """Without its anchor: the other agent may not read this one's transcripts."""
    learned = Learned(learner)
    lesson = learned.live.get(learned.key_named(f"skill:{name.removeprefix('skill:')}", runtime))
    if not lesson:
        raise BadInput(f"the skill {name!r} is archived", hint="restore it first")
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
    )
    if faults := faults_of(proposal):
        raise BadInput(f"the skill cannot be shared: {'; '.join(faults)}", hint="fix it first")
    id = "c-" + version_of(f"{proposal.name} {proposal.description} {proposal.body}".encode())[:10]
    if earlier := verdict_on(learner.home.path, id, learner.problems):
        note = f"{learner.home.agent} has it as {id}, {earlier.status}"
        return Done(action="share", kind="skill", name=proposal.name, changed=False, note=note)
    ruling = on_shared(proposal, sender)
    key = Key("skill", proposal.runtime, proposal.name)
    stage(learner, "share", id, key, f"{proposal.name}, from {sender}", ruling, "shared")
    note = f"staged for {learner.home.agent} as {id}"
    if is_for_one:
        note += f"; it is for {proposal.cwd}, unless it is adopted with --project or --scope"
    return Done(action="share", kind="skill", name=proposal.name, note=note)
