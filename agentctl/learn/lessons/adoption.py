"""From a proposal to the changes in a home that put it in effect. Nothing here writes."""

import os
import re
from collections.abc import Iterable, Sequence
from itertools import count
from pathlib import Path

from msgspec.structs import replace

from agentctl.core.errors import AgentctlError
from agentctl.core.projects import project_of
from agentctl.core.times import now
from agentctl.learn.learner import Learner
from agentctl.learn.lessons.form import MAX_NAME_CHARS, skill_text
from agentctl.learn.lessons.learned import Key, Kind, Learned, Lesson
from agentctl.learn.lessons.transaction import Keep, Plan, Relocate, Rewrite, current
from agentctl.runtimes import RUNTIMES
from agentctl.runtimes.authoring import Drafts, Memory
from agentctl.runtimes.knowledge import SKILL_FILE
from agentctl.store.journal.skill_states import archive_dir
from agentctl.store.journal.verdicts import Proposal


class CannotAdopt(AgentctlError):
    code = "cannot_adopt"


def plan_for(learner: Learner, learned: Learned, proposal: Proposal, reason: str) -> Plan:
    """Raises CannotAdopt if it would overwrite anything but the versions that it was based on."""
    replaced = [_unchanged(learned, proposal, *each) for each in (proposal.based_on or {}).items()]
    own = next((lesson for lesson in replaced if lesson.key.name == proposal.name), None)
    if not own and is_taken(learner, learned, proposal):
        raise CannotAdopt(
            f"the name {proposal.name!r} is taken", hint="adopt it under another, with --name"
        )
    keeps = [Keep(it.key.name, it.path, None) for it in replaced if it is not own]
    path = own.path if own else path_of(learner, proposal, replaced[0].path if replaced else None)
    keeps.append(keep_of(learner, proposal, path))
    return plan_of(learner, proposal.action, proposal.kind, proposal.runtime, reason, keeps)


def keep_of(learner: Learner, proposal: Proposal, path: Path | None = None) -> Keep:
    name, authoring = proposal.name, RUNTIMES[proposal.runtime].authoring
    if proposal.kind == "skill":
        text = skill_text(proposal)
    else:
        memory = Memory(name, proposal.type or "", proposal.description, proposal.body.strip())
        text = authoring.note_text(memory, proposal.cwd, proposal.sessions)
    project = (
        str(project_of(proposal.cwd)) if proposal.cwd and proposal.is_for_one_project else None
    )
    return Keep(
        name,
        path or path_of(learner, proposal),
        text.encode(),
        proposal.sessions,
        "project" if project else "everywhere",
        project,
        proposal.said_at,
    )


def path_of(learner: Learner, proposal: Proposal, beside: Path | None = None) -> Path:
    home = learner.folder_of(proposal.runtime, proposal.sessions, beside)
    authoring = RUNTIMES[proposal.runtime].authoring
    if proposal.kind == "skill":
        return authoring.skills_folder(home) / proposal.name / SKILL_FILE
    return authoring.note_path(home, proposal.name, proposal.cwd, learner.problems)


def plan_of(
    learner: Learner, action: str, kind: Kind, runtime: str, reason: str, keeps: Sequence[Keep]
) -> Plan:
    """A skill that is taken out goes to the archive, with any files that lie beside it."""
    steps: list[Rewrite | Relocate] = []
    drafts = Drafts()
    for name, path, text, *_ in keeps:
        if kind == "memory":
            note = None if text is None else text.decode(errors="surrogateescape")
            RUNTIMES[runtime].authoring.put_note(drafts, path, name, note)
        elif text is None:
            batch = archive_dir(learner.home.path, runtime) / now().replace(":", "")
            steps.append(Relocate(path.parent, batch / name))
        else:
            steps.append(Rewrite(path, current(path), text))
    steps += [
        Rewrite(path, drafts.before[path], after)
        for path, after in drafts.after.items()
        if after != drafts.before[path]
    ]
    return Plan(action, kind, runtime, keeps[-1].name, reason, steps, keeps)


def is_taken(learner: Learner, learned: Learned, proposal: Proposal) -> bool:
    """An archived name stays taken, so that it can be restored."""
    key, path = Key(proposal.kind, proposal.runtime, proposal.name), path_of(learner, proposal)
    if key in learned.live or key in learned.history or key in learned.newer:
        return True
    if proposal.kind == "memory":
        return path.stem == proposal.name and os.path.lexists(path)
    # A project's skill of that name would be hidden by ours.
    workspace = proposal.cwd if proposal.cwd and os.path.isdir(proposal.cwd) else None
    listed = learner.ask_unscreened("skills", workspace=workspace).items
    return os.path.lexists(path.parent) or any(
        (row.runtime, row.name.lower()) == key[1:] for row in listed
    )


def free_name(learner: Learner, learned: Learned, proposal: Proposal) -> str:
    """Its own name, unless a lesson that no model was shown has it: another project's."""
    key = Key(proposal.kind, proposal.runtime, proposal.name)
    holder = learned.project_of(key)
    if proposal.action != "create" or not holder or not proposal.cwd:
        return proposal.name
    project = project_of(proposal.cwd)
    if str(project) == holder:
        return proposal.name
    words = re.findall("[a-z0-9]+", project.name.lower()[:20])
    for number in count(1):
        ending = "-".join(["", *words, *([str(number)] if number > 1 or not words else [])])
        name = proposal.name[: MAX_NAME_CHARS - len(ending)].rstrip("-_") + ending
        if not is_taken(learner, learned, replace(proposal, name=name)):
            break
    return name


def neighbours(learned: Learned, proposal: Proposal, path: Path) -> list[Lesson]:
    """The memories that are loaded with this one, and share its budget."""
    return [
        lesson
        for lesson in learned.of("memory", proposal.runtime)
        if lesson.path.parent == path.parent
        and (lesson.type == "user") == (proposal.type == "user")
    ]


def budget_of(learner: Learner, proposal: Proposal) -> int:
    settings = learner.settings
    return settings.profile_chars if proposal.type == "user" else settings.memory_chars


def size_of(texts: Iterable[Lesson | Proposal]) -> int:
    return sum(len(each.description) + len(each.body) for each in texts)


def is_over_budget(learner: Learner, learned: Learned, proposal: Proposal) -> bool:
    if proposal.kind != "memory":
        return False
    # An edit is written where the memory is, whichever folder its session was in.
    live = learned.live.get(Key(proposal.kind, proposal.runtime, proposal.name))
    others = neighbours(learned, proposal, live.path if live else path_of(learner, proposal))
    staying = [lesson for lesson in others if lesson.key.name not in (proposal.based_on or {})]
    return size_of([*staying, proposal]) > budget_of(learner, proposal)


def _unchanged(learned: Learned, proposal: Proposal, name: str, version: str) -> Lesson:
    lesson = learned.live.get(Key(proposal.kind, proposal.runtime, name))
    if not lesson or lesson.version != version or lesson.is_edited:
        raise CannotAdopt(
            f"{name!r} has changed since this was proposed",
            hint="reject the candidate; nothing was overwritten",
            code="conflict",
        )
    return lesson
