"""From the name or the path that a person gave, to the text that is to be tuned."""

import os
from pathlib import Path

from msgspec.structs import replace

from agentctl.core.errors import BadInput, Denied, did_you_mean
from agentctl.core.files import is_path
from agentctl.core.home import Home, Narrowing
from agentctl.core.problems import Problems
from agentctl.core.projects import project_of
from agentctl.core.redaction import redact
from agentctl.learn.learner import Learner
from agentctl.learn.lessons.learned import Key, Learned, Lesson
from agentctl.learn.lessons.persons_edits import check_not_the_librarys, edits_at
from agentctl.learn.lessons.persons_file import PersonsFile, place_of
from agentctl.runtimes import RUNTIMES, folders_of, runtimes_of, used_runtimes_of
from agentctl.runtimes.knowledge import SKILL_FILE
from agentctl.store.journal.withdrawals import withdrawn_sessions
from agentctl.verbs.narrowing import settled
from agentctl.verbs.rows import SkillRow

FILE_NAMES = (SKILL_FILE, "AGENTS.md", "CLAUDE.md")
_MARKDOWN = (".md", ".markdown", ".mdc", ".txt")


def subject_named(learner: Learner, name: str, runtime: str | None = None) -> Lesson:
    """A learned lesson, or with `is_edited` a person's file, whose `body` is redacted.

    A file of instructions is a `memory` that is named by its path. A name is also looked for among
    the skills of `learner.narrowing.project`. Only a person's command may call this.
    """
    learned, runtime = Learned(learner), settled({"runtime": runtime}).get("runtime")
    lesson = (_at if is_path(name) else _called)(learner, learned, name, runtime)
    if is_excluded(learned, lesson):
        raise BadInput(
            f"cannot tune {name!r}: it is of a project in exclude_projects", hint="edit it by hand"
        )
    return lesson


def is_excluded(learned: Learned, subject: Lesson) -> bool:
    """The block in a person's file goes to no model, so a memory in it bars nothing."""
    shown = subject._replace(text=subject.body.encode()) if subject.is_edited else subject
    return learned.is_excluded(shown)


def narrow_to(learner: Learner, project: str | None) -> None:
    if project is not None and not (project and os.path.isdir(learner.home.expand(project))):
        raise BadInput(f"there is no folder {project!r}", hint="give the project's own folder")
    learner.narrowing = Narrowing(project)


def subject_in(learner: Learner, name: str, runtime: str | None, project: str | None) -> Lesson:
    """As `subject_named`, and the learner then harvests only where that text applies."""
    narrow_to(learner, project)
    lesson = subject_named(learner, name, runtime)
    # Another project's requests must not shape a file that this one's repository publishes.
    learner.narrowing = Narrowing(project or (lesson.project if lesson.is_edited else None))
    return lesson


def _called(learner: Learner, learned: Learned, name: str, runtime: str | None) -> Lesson:
    agent, refusal = learner.home.agent, None
    try:
        lesson = learned.live.get(key := learned.key_named(name, runtime))
    except BadInput as error:
        if error.code != "unknown_skill":
            raise
    else:
        if lesson and not lesson.is_edited:
            return lesson
        if lesson and key.kind == "skill":
            return _a_persons(learner, lesson.path, key.runtime, key.name, lesson.sessions)
        state = "was edited by a person, and is theirs" if lesson else "is not live"
        hint = f"see `agentctl curate history {agent} {name}`"
        refusal = BadInput(f"cannot tune {name!r}: it {state}", hint=hint)
    listed, wanted = _skills(learner, runtime), name.lower().removeprefix("skill:")
    # Of the runtimes that load one file, the first.
    found = {os.path.realpath(it.path): it for it in listed[::-1] if it.name.lower() == wanted}
    if len(found) > 1:
        raise BadInput(
            f"{name!r} could be {' or '.join(sorted(it.path for it in found.values()))}",
            hint="add --runtime, or give its path",
            code="ambiguous_name",
        )
    for row in found.values():
        return _a_persons(learner, Path(row.path), row.runtime, row.name)
    names = {*(it.name for it in listed), *(it.name for it in learned.live)}
    raise refusal or BadInput(
        f"there is no skill or learned memory {name!r}"
        + (f" for the runtime {runtime!r}" if runtime else "")
        + did_you_mean(name, names),
        hint=f"see `agentctl skills {agent}`; for a project's skill, give --project or its path",
        code="unknown_skill",
    )


def _at(learner: Learner, learned: Learned, name: str, runtime: str | None) -> Lesson:
    path = learner.home.expand(name)
    _check_not_in_anothers_folder(path)
    path = path / SKILL_FILE if os.path.isdir(path) else path
    if path.name.lower() not in map(str.lower, FILE_NAMES):
        raise BadInput(
            f"cannot tune {path}: its name is none of {', '.join(FILE_NAMES)}",
            hint="give one of those, or the name of a skill or of a learned memory",
        )
    if not os.path.exists(path):
        raise BadInput(
            f"there is no file {path} that {learner.home.agent!r} can reach",
            hint="check the path, and where a link in it leads",
            code="unknown_skill",
        )
    real = os.path.realpath(path)
    if path.name.lower() != SKILL_FILE.lower():
        return _a_persons(learner, path, runtime or _reader_of(learner, path), None)
    for key, lesson in learned.live.items():
        if key.kind == "skill" and os.path.realpath(lesson.path) == real:
            if not lesson.is_edited:
                return lesson
            return _a_persons(learner, path, key.runtime, key.name, lesson.sessions)
    for row in _skills(learner, runtime, _project_of(learner.home, path)):
        if os.path.realpath(row.path) == real:
            return _a_persons(learner, path, row.runtime, row.name)
    return _a_persons(learner, path, runtime or _usual_runtime(learner.home), path.parent.name)


def _a_persons(
    learner: Learner,
    path: Path,
    runtime: str,
    skill: str | None,
    learned_from: tuple[str, ...] = (),
) -> Lesson:
    home, real = learner.home, Path(os.path.realpath(path))
    _check_not_in_anothers_folder(path)
    # A repository that was cloned may link that name to any file of the home.
    if real.suffix.lower() not in _MARKDOWN:
        raise BadInput(
            f"cannot tune {path}: it is a link to {real}, which is not named as Markdown",
            hint="see where it leads, with `ls -l`",
        )
    check_not_the_librarys(learner, path)
    if learner.screen and learner.screen.excluded.covers(str(path)):
        raise BadInput(
            f"cannot tune {path}: it is of a project in exclude_projects", hint="edit it by hand"
        )
    file = PersonsFile.read(path)
    file.check_tunable()
    sessions = dict.fromkeys((*learned_from, *edits_at(learner, path).sessions()))
    withdrawn = withdrawn_sessions(home.path, learner.problems)
    about = file.fields.get("description", "") if skill else "Standing instructions."
    return Lesson(
        key=Key("skill" if skill else "memory", runtime, skill or place_of(home.path, path)),
        path=path,
        text=file.content,
        description=" ".join(redact(about).split()),
        body=file.body,
        type=None,
        sessions=tuple(it for it in sessions if it not in withdrawn),
        is_edited=True,
        project=_project_of(home, path),
    )


def _check_not_in_anothers_folder(path: Path) -> None:
    """Root for itself has no worker. From the top, so that no other user's link is followed."""
    for spelling in (str, os.path.realpath) if os.geteuid() == 0 else ():
        whole = Path(spelling(path))
        for it in (*reversed(whole.parents), whole):
            if os.path.lexists(it) and it.lstat().st_uid:
                raise Denied(
                    f"root does not open {path}, since {it} is another user's",
                    hint="run it without sudo, or name the agent",
                )


def _skills(learner: Learner, runtime: str | None, project: str | None = None) -> list[SkillRow]:
    """Those of a runtime that can call a model come first."""
    project = learner.narrowing.project or project
    if workspace := project and str(learner.home.expand(project)):
        _check_not_in_anothers_folder(Path(workspace))
    rows = learner.ask_unscreened("skills", workspace=workspace, runtime=runtime, redact=False)
    for problem in rows.errors:
        learner.problems.warn("partly_read", problem.message)
    order = _in_order_of_use(learner.home)
    return sorted(rows.items, key=lambda it: order.index(it.runtime))


def _reader_of(learner: Learner, path: Path) -> str:
    """The runtime in whose folder it lies, or else one that loads it."""
    if owner := _owner_of(learner.home, path):
        return owner
    home = replace(learner.home, workspace=path.parent)
    readers = {
        runtime.name
        for runtime in runtimes_of(home)
        for folder in folders_of(runtime, home)
        for it in runtime.knowledge.memory(folder, Problems(home.agent))
        if os.path.realpath(it.path) == os.path.realpath(path)
    }
    return next((it for it in _in_order_of_use(home) if it in readers), _usual_runtime(home))


def _in_order_of_use(home: Home) -> list[str]:
    present = sorted(runtimes_of(home), key=lambda it: it.is_read_only)
    return [it.name for it in (*used_runtimes_of(home), *present, *RUNTIMES.values())]


def _usual_runtime(home: Home) -> str:
    return _in_order_of_use(home)[0]


def _project_of(home: Home, path: Path) -> str | None:
    """None for a file that applies everywhere."""
    if _owner_of(home, path):
        return None
    # As `.claude/skills/NAME/SKILL.md` does, a project's file may lie in a hidden folder.
    depth = 3 if path.name.lower() == SKILL_FILE.lower() else 1
    hidden = next((it for it in path.parents[:depth] if it.name.startswith(".")), None)
    if depth > 1 and not hidden:
        return None
    project = project_of(hidden.parent if hidden else path.parent)
    if Path(os.path.realpath(home.path)).is_relative_to(project):
        project = Path(os.path.realpath(hidden.parent if hidden else path.parent))
    return None if Path(os.path.realpath(home.path)).is_relative_to(project) else str(project)


def _owner_of(home: Home, path: Path) -> str | None:
    roots = ((it, it.root(folder)) for it in runtimes_of(home) for folder in folders_of(it, home))
    return next((it.name for it, root in roots if path.is_relative_to(root)), None)
