"""The history of tuning's edits to a person's files, and the plan for one more. Nothing writes.

These changes keep no lesson, so nothing that ages, merges or counts lessons knows of the file.
"""

import os
import stat
import sys
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from agentctl.core.errors import BadInput
from agentctl.core.files import is_path
from agentctl.learn.learner import Learner
from agentctl.learn.lessons.adoption import CannotAdopt
from agentctl.learn.lessons.learned import Key, Learned, of_the_library
from agentctl.learn.lessons.persons_file import BadEdit, PersonsFile, place_of
from agentctl.learn.lessons.plans import Plan, Rewrite
from agentctl.runtimes.copies import Copies
from agentctl.runtimes.knowledge import SKILL_FILE
from agentctl.store.journal.changes import (
    FileEdit,
    LessonChange,
    OfAPerson,
    done_changes,
    read_version,
)
from agentctl.store.journal.verdicts import Proposal, trial_log

TUNED = "tune"


class Edits:
    """Those of one file, oldest first."""

    def __init__(self, learner: Learner, place: str, changes: Sequence[LessonChange]) -> None:
        self.place, self.changes = place, changes
        self.path = learner.home.expand(place)
        self._home = learner.home.path

    def standing(self, after: LessonChange | None = None) -> list[LessonChange]:
        """The adopted edits that had not been taken back after that change, or the latest."""
        change = after or next(reversed(self.changes), None)
        if not (change and change.of_a_person):
            return []
        ids = change.of_a_person.keeps
        return [it for it in self.changes if it.id in ids or (it is change and it.action == TUNED)]

    def sessions(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(s for it in self.standing() for s in sessions_of(it)))

    def versions(self, change: LessonChange) -> tuple[PersonsFile, PersonsFile]:
        """The file before it, and after."""
        [step] = (it for it in change.steps if isinstance(it, FileEdit))
        before, after = (
            read_version(self._home, it) if it else b"" for it in (step.before, step.after)
        )
        return PersonsFile.of(self.path, before), PersonsFile.of(self.path, after)

    def plan(
        self,
        action: str,
        key: Key,
        reason: str,
        versions: tuple[PersonsFile, PersonsFile],
        keeps: Sequence[LessonChange],
        sessions: Collection[str] = (),
    ) -> Plan:
        """`keeps` are the earlier edits that the file will still have."""
        before, after = versions
        record = OfAPerson(self.place, tuple(it.id for it in keeps), tuple(dict.fromkeys(sessions)))
        steps = [Rewrite(self.path, before.content, after.content)]
        return Plan(action, *key, reason, steps, of_a_person=record)


def sessions_of(change: LessonChange) -> tuple[str, ...]:
    return change.of_a_person.sessions if change.of_a_person else ()


def all_edits(learner: Learner) -> dict[str, Edits]:
    found = defaultdict(list)
    for change in done_changes(learner.home.path, learner.problems):
        if change.of_a_person:
            found[change.of_a_person.path].append(change)
    return {place: Edits(learner, place, changes) for place, changes in found.items()}


def edits_at(learner: Learner, path: Path) -> Edits:
    place = place_of(learner.home.path, path)
    return all_edits(learner).get(place) or Edits(learner, place, [])


def edits_named(learner: Learner, learned: Learned, name: str, runtime: str | None) -> Edits | None:
    """By a path, or by a skill's name. None leaves the name to the lessons."""
    if is_path(name):
        path = learner.home.expand(name)
        edits = edits_at(learner, path / SKILL_FILE if os.path.isdir(path) else path)
        if not edits.changes:
            # Not where it leads: whoever may read an agent's history may not list its home.
            raise BadInput(
                f"agentctl has adopted no edit in {name}",
                hint="for a learned skill or memory, give its name",
                code="unknown_skill",
            )
        return edits
    with suppress(BadInput):
        if lesson := learned.live.get(learned.key_named(name, runtime)):
            edits = edits_at(learner, lesson.path)
            return (
                edits if lesson.is_edited and lesson.key.kind == "skill" and edits.changes else None
            )
    found = [
        edits
        for edits in all_edits(learner).values()
        if (last := edits.changes[-1]).name.lower() == name.lower().removeprefix("skill:")
        and (runtime or last.runtime).lower() == last.runtime
    ]
    if len(found) > 1:
        raise BadInput(
            f"{name!r} could be {' or '.join(it.place for it in found)}",
            hint="give its path",
            code="ambiguous_name",
        )
    return next(iter(found), None)


def tuned_files(learner: Learner) -> dict[str, str]:
    """By candidate, the person's file that it is an edit of."""
    trials = trial_log(learner.home.path).read(learner.problems)
    return {it.candidate: it.path for it in trials if it.candidate and it.path}


def plan_edit(learner: Learner, proposal: Proposal, reason: str) -> Plan:
    """Raises CannotAdopt unless the person's part is as it was when it was tuned."""
    assert proposal.path
    edits = edits_at(learner, learner.home.expand(proposal.path))
    is_there = edits.place == proposal.path and os.path.exists(edits.path)
    file = PersonsFile.read(edits.path) if is_there else None
    if not file or file.version not in (proposal.based_on or {}).values():
        raise CannotAdopt(
            f"{proposal.path} has changed since this was proposed",
            hint="reject the candidate; nothing was overwritten",
            code="conflict",
        )
    try:
        edited = file.with_body(proposal.body)
    except BadEdit as error:
        raise CannotAdopt(f"the edit is not valid: {error}", hint="edit the file by hand") from None
    key = Key(proposal.kind, proposal.runtime, proposal.name)
    return edits.plan(TUNED, key, reason, (file, edited), edits.standing(), proposal.sessions)


def check_replaceable(learner: Learner, path: Path) -> None:
    """A write puts a new file in its place, which must take nothing from anyone."""
    check_not_the_librarys(learner, path)
    status, folder = path.stat(), Path(os.path.realpath(path)).parent
    if status.st_uid != os.geteuid():
        cause = "it is another user's"
    elif not os.access(folder, os.W_OK):
        cause = f"{folder} is read-only"
    elif not _can_give(status.st_gid, folder):
        cause = "this user is not in its group, which it would lose"
    elif status.st_nlink > 1:
        cause = "it has a hard link, which would keep the old text"
    else:
        return
    raise CannotAdopt(
        f"agentctl does not replace {path}: {cause}",
        hint="`agentctl dream tune --dry-run` gives the diff, to apply by hand",
    )


def _can_give(group: int, folder: Path) -> bool:
    """To a new file in that folder."""
    status = folder.stat()
    is_inherited = status.st_mode & stat.S_ISGID or sys.platform == "darwin"
    groups = (os.getegid(), *os.getgroups(), *([status.st_gid] if is_inherited else []))
    return not os.geteuid() or group in groups


def check_not_the_librarys(learner: Learner, path: Path) -> None:
    for copy in Copies.of(learner.home.path).in_file(path):
        if copy.kind == "skill":
            raise of_the_library(copy)
