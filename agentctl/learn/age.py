"""Ageing: a learned skill that nobody uses goes stale, then to the archive. It needs no model."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from agentctl.core.elapsed import DAY
from agentctl.core.home import Home
from agentctl.core.projects import is_gone
from agentctl.core.times import from_epoch, now, to_epoch
from agentctl.learn.idleness import LONGEST_GAP_DAYS, Calendar, ProjectDays, days_since
from agentctl.learn.learner import Learner
from agentctl.learn.lessons.adoption import plan_of
from agentctl.learn.lessons.learned import Learned, Lesson, scheduled_files
from agentctl.learn.lessons.plans import Keep
from agentctl.learn.lessons.transaction import commit, writing
from agentctl.runtimes import folders_of, writable_runtimes_of
from agentctl.runtimes.knowledge import has_added_files
from agentctl.runtimes.table import Runtime
from agentctl.store.journal.diary import DreamOutcome
from agentctl.store.journal.skill_states import (
    SkillMark,
    Standing,
    Watch,
    mark_log,
    standings,
    watch_log,
)
from agentctl.store.pauses import acting, all_pauses
from agentctl.verbs.rows import SessionRow, SkillRow


def age(learner: Learner) -> Iterator[DreamOutcome]:
    home, problems = learner.home.path, learner.problems
    learned = Learned(learner)
    lessons = [it for key, it in learned.live.items() if key.kind == "skill" and not it.is_edited]
    if not lessons:
        return
    started = now()
    usage, sessions = (
        learner.ask_unscreened("skills", usage=True),
        learner.ask_unscreened("sessions.list"),
    )
    known = standings(home, problems)
    last_used = _keep_uses(learner, usage.items, known)
    scheduled = scheduled_files(usage, problems)
    for error in sessions.errors:
        problems.add(error)
    if scheduled is None or sessions.errors:
        # A use may be in what could not be read.
        return
    calendar = Calendar(learner, sessions.items, started)
    project_days = ProjectDays(learner, sessions.items, started)
    for runtime in writable_runtimes_of(learner.home):
        watches = _watches_by_folder(learner, runtime, sessions.items, started)
        covered = {root: calendar.covered(each) for root, each in watches.items()}
        for lesson in (it for it in lessons if it.key.runtime == runtime.name):
            with learner.reporting(f"skill {lesson.key.name}"):
                standing = known.get((runtime.name, lesson.key.name), Standing())
                named = os.path.realpath(lesson.path) in scheduled
                changed = [change.at for change, _ in learned.history.get(lesson.key, ())]
                edited = from_epoch(lesson.path.stat().st_mtime)
                used = last_used.get(os.path.realpath(lesson.path))
                # One that the runtime does not list has had no chance to be used.
                is_exempt = standing.pinned or named or used is None
                last = max(map(calendar.true_time, (used or "", edited, *changed)))
                watched = covered[_nearest(covered, lesson.path)]
                if lesson.project and not is_gone(lesson.project, home):
                    watched = project_days.within(lesson.project, watched)
                idle = 0 if is_exempt else days_since(last, watched, all_pauses(home))
                yield from _move_on(learner, lesson, standing, idle)


def _keep_uses(
    learner: Learner, rows: Sequence[SkillRow], known: dict[tuple[str, str], Standing]
) -> dict[str, str]:
    """Journals what is new. Gives each file's last use, in any runtime that loads it."""
    marks = []
    last_used: dict[str, str] = defaultdict(str)
    for row in rows:
        path, uses, last = os.path.realpath(row.path), row.uses or 0, row.last_used or ""
        last_used[path] = max(last_used[path], last)
        if row.created_by and uses > known.get((row.runtime, row.name), Standing()).uses:
            marks.append(
                SkillMark(
                    runtime=row.runtime, name=row.name, mark="used", uses=uses, last_used=last
                )
            )
    if marks and not learner.dry_run:
        mark_log(learner.home.path).append(*marks)
    return last_used


def _watches_by_folder(
    learner: Learner, runtime: Runtime, sessions: Sequence[SessionRow], started: str
) -> dict[Path, list[Watch]]:
    """One account's old sessions do not show that another's skill went unused."""
    folders = {runtime.root(it): it for it in folders_of(runtime, learner.home)}
    oldest = dict.fromkeys(folders, started)
    for session in (it for it in sessions if it.runtime == runtime.name):
        root = _nearest(folders, Path(session.path))
        oldest[root] = min(oldest[root], session.timestamp)
    watches = {}
    for root, folder in folders.items():
        name = f"{runtime.name} {root}" if folder.is_one_folder else runtime.name
        tonight = Watch(at=started, runtime=name, since=oldest[root])
        watches[root] = _watches(learner, runtime, folder, tonight)
    return watches


def _nearest(roots: Collection[Path], path: Path) -> Path:
    """The one that holds the path, else the first."""
    return next((it for it in path.parents if it in roots), next(iter(roots)))


def _watches(learner: Learner, runtime: Runtime, folder: Home, tonight: Watch) -> list[Watch]:
    """Runtimes delete the oldest transcripts first, so all since the oldest one are still there."""
    log = watch_log(learner.home.path)
    names = (runtime.name, tonight.runtime)
    earlier = [
        watch
        for watch in log.read(learner.problems)
        if watch.runtime in names and watch.at <= tonight.at
    ]
    kept_for = runtime.authoring.retention_days(folder, learner.problems)
    reach = min(LONGEST_GAP_DAYS, LONGEST_GAP_DAYS if kept_for is None else kept_for) * DAY
    if earlier and to_epoch(tonight.at) - to_epoch(earlier[-1].at) < reach:
        tonight = Watch(
            at=tonight.at, runtime=tonight.runtime, since=min(tonight.since, earlier[-1].at)
        )
    if not learner.dry_run:
        log.append(tonight)
    return [*earlier, tonight]


def _move_on(
    learner: Learner, lesson: Lesson, standing: Standing, idle: float
) -> Iterator[DreamOutcome]:
    home, problems, (_, runtime, name) = learner.home.path, learner.problems, lesson.key
    reason = f"idle for {int(idle)} days"
    if idle >= learner.settings.archive_days:
        if not learner.dry_run:
            with writing(home, problems):
                is_pinned = standings(home, problems).get((runtime, name), Standing()).pinned
                is_edited = lesson.path.read_bytes() != lesson.text or has_added_files(lesson.path)
                if is_pinned or is_edited:
                    return
                out = [Keep(name, lesson.path, None)]
                commit(home, plan_of(learner, "archive", "skill", runtime, reason, out), problems)
        yield DreamOutcome(phase="age", result="archived", name=name, reason=reason)
    elif standing.stale != (idle >= learner.settings.stale_days):
        mark = SkillMark(runtime=runtime, name=name, mark="revived" if standing.stale else "stale")
        if not learner.dry_run:
            with acting(home):
                mark_log(home).append(mark)
        yield DreamOutcome(
            phase="age", result=mark.mark, name=name, reason=None if standing.stale else reason
        )
