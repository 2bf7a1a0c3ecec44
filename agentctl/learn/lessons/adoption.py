"""From a proposal to the changes in a home that put it in effect. Nothing here writes."""

import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import get_args

from msgspec.structs import replace

from agentctl.core.errors import AgentctlError
from agentctl.core.projects import project_of, split_opening, with_opening
from agentctl.core.times import now
from agentctl.learn.learner import Learner
from agentctl.learn.lessons.form import (
    MAX_NAME_CHARS,
    skill_text,
    without_opening,
)
from agentctl.learn.lessons.learned import Key, Kind, Learned, Lesson, of_the_library
from agentctl.learn.lessons.placement import Place, place_of
from agentctl.learn.lessons.plans import Keep, Plan, Relocate, Rewrite, current
from agentctl.runtimes import RUNTIMES
from agentctl.runtimes.authoring import Drafts, Memory, NoPlace
from agentctl.runtimes.copies import Copies
from agentctl.store.journal.skill_states import archive_dir
from agentctl.store.journal.verdicts import Proposal


class CannotAdopt(AgentctlError):
    code = "cannot_adopt"


def plan_for(learner: Learner, learned: Learned, proposal: Proposal, reason: str) -> Plan:
    """Raises CannotAdopt if it would overwrite anything but the versions that it was based on."""
    replaced = [_unchanged(learned, proposal, *each) for each in (proposal.based_on or {}).items()]
    key = Key(proposal.kind, proposal.runtime, proposal.name)
    own = next((lesson for lesson in replaced if lesson.key == key), None)
    if not own and is_taken(learner, learned, proposal):
        raise CannotAdopt(
            f"the name {proposal.name!r} is taken", hint="adopt it under another, with --name"
        )
    place = place_of(learner, proposal, own or next(iter(replaced), None))
    for lesson in replaced if place.project and not learner.problems.is_curating else ():
        if lesson.project != place.project and not lesson.applies_in(place.project):
            raise CannotAdopt(
                f"{lesson.key.name!r} is another project's", hint="adopt it with --project"
            )
    keeps = [taking_out(it, proposal.kind) for it in replaced if it is not own]
    keeps.append(keep_of(proposal, place, own))
    return plan_of(learner, proposal.action, proposal.kind, proposal.runtime, reason, keeps)


def keep_of(proposal: Proposal, place: Place, old: Lesson | None = None) -> Keep:
    """`old` is the lesson of that name, whose place it takes."""
    authoring = RUNTIMES[proposal.runtime].authoring
    named = place.project if place.is_shared else None
    # A model may have copied the opening of the version before.
    _, about = split_opening(proposal.description)
    _, body = without_opening(proposal.body.strip())
    if proposal.kind == "skill":
        bare = replace(proposal, description=authoring.described_for(named, about), body=body)
        text = skill_text(bare, named)
    else:
        memory = Memory(proposal.name, proposal.type or "", with_opening(named, about), body)
        text = authoring.note_text(memory, place.path, proposal.sessions)
    return Keep(
        proposal.name,
        place.path,
        text.encode(),
        proposal.sessions,
        "project" if place.project else "everywhere",
        place.project,
        proposal.said_at or (old.said_at if old else None),
        held_in=old.held_in if old else (),
    )


def taking_out(lesson: Lesson, kind: Kind) -> Keep:
    """`kind` is the plan's."""
    other = None if lesson.key.kind == kind else lesson.key.kind
    return Keep(lesson.key.name, lesson.path, None, kind=other, held_in=lesson.held_in)


def replaced_by(learned: Learned, proposal: Proposal) -> Lesson | None:
    """The live lesson that it is an edit of, which may be of the other kind."""
    found = (_based_on(learned, proposal, *each) for each in (proposal.based_on or {}).items())
    return next(filter(None, found), None)


def plan_of(
    learner: Learner, action: str, kind: Kind, runtime: str, reason: str, keeps: Sequence[Keep]
) -> Plan:
    """A skill that is taken out goes to the archive, with any files that lie beside it."""
    steps: list[Rewrite | Relocate] = []
    drafts, copies = Drafts(), Copies.of(learner.home.path)
    for keep in keeps:
        name, path, text = keep[:3]
        if copy := copies.at(path, name):
            error = of_the_library(copy)
            raise CannotAdopt(error.message, hint=error.hint, code=error.code)
        if (keep.kind or kind) == "memory":
            authoring = RUNTIMES[runtime].authoring
            note = None if text is None else text.decode(errors="surrogateescape")
            is_moving = keep.held_in and path not in keep.held_in
            if is_moving and _is_a_file_of(name, path):
                raise CannotAdopt(f"{path} is in the way", hint="move it", code="conflict")
            for other in (it for it in keep.held_in if it != path):
                authoring.put_note(drafts, other, name, None if is_moving else note)
            authoring.put_note(drafts, path, name, note)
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
    key = Key(proposal.kind, proposal.runtime, proposal.name)
    old = replaced_by(learned, proposal)
    # A lesson may go back to the kind that it once was.
    is_its_own = old and old.key.name == proposal.name
    if key in learned.live or key in learned.newer or (key in learned.history and not is_its_own):
        return True
    if key in learned.library:
        return True
    try:
        path = place_of(learner, proposal, old).path
    except NoPlace:
        # Whoever plans it is told, and by then has a draft to hold.
        return False
    if proposal.kind == "memory":
        return _is_a_file_of(proposal.name, path)
    # A project's skill of that name would be hidden by ours.
    workspace = proposal.cwd if proposal.cwd and os.path.isdir(proposal.cwd) else None
    listed = learner.ask_unscreened("skills", workspace=workspace).items
    return os.path.lexists(path.parent) or any(
        (row.runtime, row.name.lower()) == key[1:] for row in listed
    )


def _is_a_file_of(name: str, path: Path) -> bool:
    return path.stem == name and os.path.lexists(path)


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


def neighbours(learner: Learner, learned: Learned, proposal: Proposal) -> list[Lesson]:
    """The memories of its scope, which share its budget. Raises NoPlace."""
    place = place_of(learner, proposal, replaced_by(learned, proposal))
    return [
        lesson
        for lesson in learned.of("memory", proposal.runtime)
        if (lesson.path.parent, lesson.project) == (place.path.parent, place.project)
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
    others: list[Lesson] = []
    with suppress(NoPlace):
        others = neighbours(learner, learned, proposal)
    staying = [lesson for lesson in others if lesson.key.name not in (proposal.based_on or {})]
    return size_of([*staying, proposal]) > budget_of(learner, proposal)


def _based_on(learned: Learned, proposal: Proposal, name: str, version: str) -> Lesson | None:
    found = (learned.live.get(Key(kind, proposal.runtime, name)) for kind in get_args(Kind))
    return next((it for it in found if it and it.version == version), None)


def _unchanged(learned: Learned, proposal: Proposal, name: str, version: str) -> Lesson:
    lesson = _based_on(learned, proposal, name, version)
    if not lesson or lesson.is_edited:
        raise CannotAdopt(
            f"{name!r} has changed since this was proposed",
            hint="reject the candidate; nothing was overwritten",
            code="conflict",
        )
    return lesson
