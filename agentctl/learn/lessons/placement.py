"""Where a lesson applies, and the file and the words that make its runtime keep to that."""

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from agentctl.core.projects import is_gone, main_checkout_of, project_of
from agentctl.learn.learner import Learner
from agentctl.learn.lessons.learned import Lesson
from agentctl.runtimes import RUNTIMES
from agentctl.runtimes.authoring import NoPlace
from agentctl.runtimes.knowledge import SKILL_FILE
from agentctl.store.journal.verdicts import Proposal

_PLACE_IT = "adopt it with `--project FOLDER` or `--scope everywhere`, or reject the candidate"


class Place(NamedTuple):
    path: Path
    # None for a lesson that applies everywhere.
    project: str | None
    # Whether other projects load that file too, so that the lesson must say where it applies.
    is_shared: bool


def folder_now(
    learner: Learner, runtime: str, cwd: str | None, sessions: tuple[str, ...]
) -> str | None:
    """What has become of the folder in which these sessions started. `cwd` if nothing tells."""
    if runtime not in RUNTIMES or RUNTIMES[runtime].is_read_only:
        return cwd
    home = learner.folder_of(runtime, sessions)
    folder = RUNTIMES[runtime].authoring.folder_now(home, cwd, sessions, learner.problems)
    if not folder or not is_gone(folder, learner.home.path):
        return folder
    nearby: list[Path] = [learner.home.workspace]
    with suppress(OSError):
        nearby += Path(folder).parent.iterdir()
    listed = learner.ask_unscreened("sessions.list").items
    nearby += map(project_of, {it.cwd for it in listed if it.cwd})
    return main_checkout_of(folder, nearby) or folder


def place_of(learner: Learner, proposal: Proposal, old: Lesson | None = None) -> Place:
    """An edit of `old` keeps its scope, unless it names one. Raises NoPlace."""
    home = learner.folder_of(proposal.runtime, proposal.sessions, old.path if old else None)
    folder = _folder_for(learner, proposal, old)
    project = str(project_of(folder)) if folder else None
    authoring = RUNTIMES[proposal.runtime].authoring
    if proposal.kind == "skill":
        path, is_shared = authoring.skills_folder(home) / proposal.name / SKILL_FILE, True
        if cause := authoring.why_dropped(home, path, learner.problems):
            raise NoPlace(
                f"{proposal.runtime} would not load {path}: {cause}",
                hint="change that, adopt it under another --name, or reject the candidate",
            )
    else:
        path = authoring.note_path(home, proposal.name, folder, learner.problems)
        is_shared = authoring.is_loaded_everywhere(home, path, learner.problems)
    if project and is_shared and (not project.isprintable() or {"`", "<"} & set(project)):
        raise NoPlace(f"a lesson cannot name the project {project!r}", hint=_PLACE_IT)
    return Place(path, project, is_shared)


def _folder_for(learner: Learner, proposal: Proposal, old: Lesson | None) -> str | None:
    if proposal.scope == "everywhere":
        return None
    if old and not (proposal.scope and proposal.cwd):
        return old.project
    if not proposal.is_for_one_project:
        return None
    # A person who names a project is not second-guessed.
    if proposal.cwd and learner.problems.is_curating and os.path.isdir(proposal.cwd):
        return proposal.cwd
    folder = folder_now(learner, proposal.runtime, proposal.cwd, proposal.sessions)
    if folder and is_gone(folder, learner.home.path):
        raise NoPlace(
            f"its project, {folder}, is gone, and nothing tells where it went", hint=_PLACE_IT
        )
    return folder
