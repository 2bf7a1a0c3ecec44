"""`curate pin`, `unpin`, `archive`, `restore` and `rollback`."""

import os
from pathlib import Path

from agentctl.core.errors import AgentctlError, BadInput
from agentctl.learn.curate.persons_files import roll_back
from agentctl.learn.learner import Learner
from agentctl.learn.lessons.adoption import plan_of, taking_out
from agentctl.learn.lessons.learned import Key, Learned, Lesson, key_of
from agentctl.learn.lessons.persons_edits import edits_named
from agentctl.learn.lessons.plans import Keep, Plan, Relocate
from agentctl.learn.lessons.transaction import commit, writing
from agentctl.learn.results import Done
from agentctl.runtimes import RUNTIMES
from agentctl.runtimes.authoring import NoPlace
from agentctl.runtimes.knowledge import SKILL_FILE
from agentctl.store.journal.changes import Kept, Move, read_version
from agentctl.store.journal.skill_states import SkillMark, Standing, mark_log, standings


def pin(learner: Learner, name: str, runtime: str | None, pinned: bool) -> Done:
    home, problems = learner.home.path, learner.problems
    with writing(home, problems):
        key = _live(learner, Learned(learner), name, runtime).key
        if key.kind != "skill":
            raise BadInput(f"{key.name!r} is a memory, which never ages", hint="it needs no pin")
        if changed := standings(home, problems).get(key[1:], Standing()).pinned != pinned:
            mark = SkillMark(
                runtime=key.runtime, name=key.name, mark="pinned" if pinned else "unpinned"
            )
            mark_log(home).append(mark)
    return Done(action="pin" if pinned else "unpin", kind="skill", name=key.name, changed=changed)


def archive(learner: Learner, name: str, runtime: str | None) -> Done:
    with writing(learner.home.path, learner.problems):
        lesson = _live(learner, Learned(learner), name, runtime)
        if lesson.is_edited and lesson.key.kind == "memory":
            raise _a_persons(lesson)
        return put(learner, lesson, None, "archive", "archived by a person")


def restore(learner: Learner, name: str, runtime: str | None) -> Done:
    with writing(learner.home.path, learner.problems):
        learned = Learned(learner)
        learned.check_not_a_copy(key := learned.key_named(name, runtime))
        if key in learned.live:
            return Done(action="restore", kind=key.kind, name=key.name, changed=False)
        done = bring_back(learner, learned, key, "restored by a person")
        if (lesson := Learned(learner).live.get(key)) and (cause := _why_unloaded(learner, lesson)):
            done.note = f"it is back in {lesson.path}, but will not load: {cause}"
        return done


def _why_unloaded(learner: Learner, lesson: Lesson) -> str | None:
    kind, runtime, name = lesson.key
    authoring, home = RUNTIMES[runtime].authoring, learner.folder_of(runtime, (), lesson.path)
    if kind == "skill":
        return authoring.why_dropped(home, lesson.path, learner.problems)
    try:
        authoring.note_path(home, name, lesson.project, learner.problems)
    except NoPlace as error:
        return error.message
    return None


def rollback(learner: Learner, name: str, runtime: str | None, to: str | None) -> Done:
    """By default to the version before. Before the first there was none, so that is archived."""
    with writing(learner.home.path, learner.problems):
        learned = Learned(learner)
        if edits := edits_named(learner, learned, name, runtime):
            return roll_back(learner, edits, to)
        lesson = _live(learner, learned, name, runtime)
        if lesson.is_edited:
            raise _a_persons(lesson)
        earlier = learned.lineage(lesson.key)[:-1]
        if to:
            entries = learned.history.get(lesson.key, ())
            earlier = [kept for change, kept in entries if change.id == to and kept.version]
            if not earlier:
                raise BadInput(
                    f"no change {to!r} wrote a version of {lesson.key.name!r}",
                    hint=f"run `agentctl curate history {learner.home.agent} {lesson.key.name}`",
                )
        reason = "rolled back by a person"
        done = put(learner, lesson, earlier[-1] if earlier else None, "rollback", reason)
        for key in () if earlier else _made_from(learned, lesson):
            bring_back(learner, Learned(learner), key, reason)
            done.note = f"it is the {key.kind} {key.name} again"
        return done


def _made_from(learned: Learned, lesson: Lesson) -> list[Key]:
    """The lesson of the other kind that this one took the place of."""
    return [
        key_of(change, kept)
        for change, _ in learned.history.get(lesson.key, ())
        for kept in change.kept
        if kept.kind and learned.history[key_of(change, kept)][-1][0] == change
    ]


def _again(learner: Learner, version: Kept, path: Path, text: bytes) -> Keep:
    """A memory whose folder a person has moved has the scope that its new place gives it."""
    is_moved = path.name != SKILL_FILE and path != learner.home.path / version.path
    scope, project = (None, None) if is_moved else (version.scope, version.project)
    return Keep(version.name, path, text, version.sessions, scope, project, version.said_at)


def _path_for(learner: Learner, lesson: Lesson, version: Kept) -> Path:
    """Where the lesson is, unless a change of scope has moved it since that version."""
    latest = Learned(learner).lineage(lesson.key)[-1]
    has_own_file = lesson.key.kind == "memory" and lesson.path.stem == lesson.key.name
    was_at = learner.home.path / version.path
    has_moved = latest.scope and latest.path != version.path and was_at not in lesson.held_in
    return was_at if has_own_file and has_moved else lesson.path


def put(learner: Learner, lesson: Lesson, version: Kept | None, action: str, reason: str) -> Done:
    """Give a live lesson an earlier version, in the scope that it had, or with None take it out."""
    home, (kind, runtime, name) = learner.home.path, lesson.key
    keep = taking_out(lesson, kind)
    if version and version.version:
        path = _path_for(learner, lesson, version)
        keep = _again(learner, version, path, read_version(home, version.version))
        keep = keep._replace(held_in=lesson.held_in)
    plan = plan_of(learner, action, kind, runtime, reason, [keep])
    change = commit(home, plan, learner.problems)
    note = (
        "it has an earlier text again"
        if version
        else "it is archived; `curate restore` undoes that"
    )
    return Done(action=action, kind=kind, name=name, change=change.id, note=note)


def bring_back(learner: Learner, learned: Learned, key: Key, reason: str) -> Done:
    home, (kind, runtime, name) = learner.home.path, key
    last = learned.lineage(key)[-1:]
    _check_is_the_owners(learner, learned, key)
    if kind == "skill":
        plan = _out_of_the_archive(learner, learned, key, reason)
    else:
        # From where it was taken out, which is where it was in use.
        path = home / learned.history[key][-1][1].path
        text = read_version(home, last[0].version or "")
        if path.stem == name and os.path.lexists(path):
            raise _in_the_way(path)
        plan = plan_of(
            learner, "restore", kind, runtime, reason, [_again(learner, last[0], path, text)]
        )
    change = commit(home, plan, learner.problems)
    if standings(home, learner.problems).get(key[1:], Standing()).stale:
        mark_log(home).append(SkillMark(runtime=runtime, name=name, mark="revived"))
    return Done(
        action="restore", kind=kind, name=name, change=change.id, note=str(plan.keeps[0].path)
    )


def _check_is_the_owners(learner: Learner, learned: Learned, key: Key) -> None:
    """The journal is the agent's, and so also has the lessons of its earlier owners."""
    runtime, home = RUNTIMES[key.runtime], learner.home
    was_at = home.path / learned.history[key][-1][1].path
    if runtime.serves_many and runtime.authoring.skills_folder(home).parent not in was_at.parents:
        raise BadInput(
            f"the {key.kind} {key.name!r} was learned from an earlier `owner`",
            hint="name that owner again, or write it by hand",
        )


def _out_of_the_archive(learner: Learner, learned: Learned, key: Key, reason: str) -> Plan:
    home = learner.home.path
    moves = [
        step
        for change, _ in learned.history[key]
        for step in change.steps
        if isinstance(step, Move)
    ]
    places = [home / move.target for move in moves if os.path.basename(move.target) == key.name]
    was_at = home / learned.history[key][-1][1].path
    folder = learner.folder_of(key.runtime, (), was_at)
    target = RUNTIMES[key.runtime].authoring.skills_folder(folder) / key.name
    if os.path.lexists(target):
        raise _in_the_way(target)
    if not (source := next((it for it in reversed(places) if (it / SKILL_FILE).exists()), None)):
        raise AgentctlError(
            f"{key.name!r} is not in the archive: it was deleted by hand",
            hint=f"`agentctl curate history {learner.home.agent} {key.name} -o json` has its text",
        )
    # The version that we last wrote, so that a person's edits are still known as theirs.
    last = learned.lineage(key)[-1:]
    text = read_version(home, last[0].version or "") if last else (source / SKILL_FILE).read_bytes()
    path = target / SKILL_FILE
    keep = _again(learner, last[0], path, text) if last else Keep(key.name, path, text)
    return Plan(
        "restore", "skill", key.runtime, key.name, reason, [Relocate(source, target)], [keep]
    )


def _live(learner: Learner, learned: Learned, name: str, runtime: str | None) -> Lesson:
    if not (lesson := learned.live.get(key := learned.key_named(name, runtime))):
        learned.check_not_a_copy(key)
        raise BadInput(
            f"the {key.kind} {key.name!r} is not live",
            hint=f"bring it back with `agentctl curate restore {learner.home.agent} {key.name}`",
        )
    return lesson


def _a_persons(lesson: Lesson) -> AgentctlError:
    return AgentctlError(
        f"{lesson.key.name!r} was edited by hand, so agentctl leaves it alone",
        hint=f"edit {lesson.path} yourself",
        code="conflict",
    )


def _in_the_way(path: object) -> AgentctlError:
    return AgentctlError(f"{path} is in the way", hint="move it, and try again", code="conflict")
