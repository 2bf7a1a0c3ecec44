"""The life of each learned skill, pieced together from the journal."""

from collections import defaultdict
from operator import attrgetter

from agentctl.core.times import recorded_time
from agentctl.health.facts import Facts
from agentctl.store.journal.skill_states import mark_log
from agentctl.verbs.report_rows import Milestone, SkillLife
from agentctl.verbs.rows import CandidateRow

Key = tuple[str, str]


def skill_histories(facts: Facts) -> list[SkillLife]:
    """The one that changed or was used last comes first."""
    shown, origins = facts.shown, _origins(facts)
    milestones, used_at = _journaled(facts)
    # A live skill comes after an archived one of its name, and takes its place.
    learned = {(row.runtime, row.name): row for row in facts.skills if row.created_by}
    lives = []
    for key, row in learned.items():
        steps = milestones[key] or [Milestone(at=row.modified, what="create")]
        if origin := origins.get(key):
            at = recorded_time(origin.created_at) or origin.created_at
            steps.append(Milestone(at=at, what="noticed", reason=origin.title))
        life = SkillLife(
            name=shown(row.name),
            runtime=row.runtime,
            description=row.description and shown(row.description),
            state=row.state or "edited",
            session_id=origin.session_id if origin else None,
            anchor=origin.anchor if origin else None,
            milestones=sorted(steps, key=attrgetter("at")),
            uses=row.uses or 0,
            used_at=sorted(used_at[key].union([row.last_used] if row.last_used else [])),
        )
        lives.append(life)
    return sorted(lives, key=lambda it: max([it.milestones[-1].at, *it.used_at]), reverse=True)


def _origins(facts: Facts) -> dict[Key, CandidateRow]:
    candidates = {row.id: row for row in facts.candidates}
    return {
        (change.runtime, change.name): candidates[verdict.candidate]
        for change in facts.lessons
        if change.kind == "skill"
        for verdict in change.verdicts[:1]
        if verdict.candidate in candidates
    }


def _journaled(facts: Facts) -> tuple[dict[Key, list[Milestone]], dict[Key, set[str]]]:
    milestones: dict[Key, list[Milestone]] = defaultdict(list)
    used_at: dict[Key, set[str]] = defaultdict(set)
    for change in (it for it in facts.changes if it.kind == "skill"):
        reason = facts.shown(change.reason)
        # A merge also takes out the skills that it replaces.
        steps = {it.name: change.action if it.version else "archive" for it in change.kept}
        for name, what in {change.name: change.action, **steps}.items():
            step = Milestone(at=change.at, what=what, reason=reason)
            milestones[change.runtime, name].append(step)
    for mark in mark_log(facts.home.path).read(facts.problems):
        if mark.mark == "used":
            used_at[mark.runtime, mark.name].add(mark.last_used)
        else:
            milestones[mark.runtime, mark.name].append(Milestone(at=mark.at, what=mark.mark))
    return milestones, used_at
