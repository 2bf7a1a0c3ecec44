"""Whether the trouble behind a lesson came back, as the journal has it. Nothing here writes."""

from collections import defaultdict
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import NamedTuple

from agentctl.core.problems import Problems
from agentctl.core.projects import is_gone, project_of
from agentctl.core.times import horizon, recorded_time
from agentctl.store.candidates import all_sightings
from agentctl.store.journal.changes import Kept, LessonChange, change_log
from agentctl.store.journal.verdicts import LessonName, verdict_log


class Version(NamedTuple):
    version: str
    at: str
    candidates: frozenset[str]
    # Whether it says the opposite of the one before.
    reverses: bool


@dataclass(slots=True)
class Life:
    """What the journal says of one lesson. Whether its file is still there is not looked at."""

    # When its first version went live, and when the present one did.
    first_at: str
    live_since: str
    # Of its latest version.
    kept: Kept
    # None for one that applies everywhere.
    project: str | None = None
    # The action that took it out, such as `archive` or `merge`, and when. None while it is live.
    ended: tuple[str, str] | None = None
    # Those that led to the present one, oldest first.
    versions: list[Version] = field(default_factory=list)
    # The candidates whose idea it holds.
    candidates: set[str] = field(default_factory=set)
    # Those that it held until it was reversed or rolled back.
    overruled: set[str] = field(default_factory=set)
    # The candidates that contradict it and wait for a person.
    contradicted_by: set[str] = field(default_factory=set)


class Recurrence(NamedTuple):
    candidate: str
    session_id: str
    said_at: str


@dataclass(slots=True)
class Recurred:
    """Each list is oldest first, and has the latest sighting of a candidate in a session."""

    # Since the present version went live.
    present: list[Recurrence] = field(default_factory=list)
    # While an earlier version was live.
    earlier: list[Recurrence] = field(default_factory=list)
    # Since the present version, of an idea that it overruled. No repeat, but a change of mind.
    overruled: list[Recurrence] = field(default_factory=list)


def lives(home: Path, problems: Problems) -> dict[LessonName, Life]:
    """Every lesson that was ever written, with the candidates that are linked to it."""
    found: dict[LessonName, Life] = {}
    for change in change_log(home).read(problems):
        if change.phase == "done":
            _follow(found, change)
    for life in found.values():
        life.candidates = {id for it in _since_reversal(life) for id in it.candidates}
    _link_verdicts(found, home, problems)
    for life in found.values():
        life.overruled -= life.candidates
    return found


def recurrences(
    home: Path, lessons: Mapping[LessonName, Life], problems: Problems, barred: Container[str] = ()
) -> dict[LessonName, Recurred]:
    """For those of `lessons` that have any. Sessions in `barred` do not count."""
    latest: defaultdict[tuple[LessonName, str], dict[tuple[str, str], str]] = defaultdict(dict)
    for name, when, (candidate, session, at) in _sightings(home, lessons, problems):
        if session not in barred:
            times = latest[name, when]
            times[candidate, session] = max(at, times.get((candidate, session), at))
    found: dict[LessonName, Recurred] = {}
    for (name, when), times in latest.items():
        ordered = sorted((Recurrence(*key, at) for key, at in times.items()), key=lambda it: it[2])
        setattr(found.setdefault(name, Recurred()), when, ordered)
    return found


def _sightings(
    home: Path, lessons: Mapping[LessonName, Life], problems: Problems
) -> Iterator[tuple[LessonName, str, Recurrence]]:
    linked = defaultdict(list)
    for name, life in lessons.items():
        for candidate in life.candidates | life.overruled:
            linked[candidate].append((name, life))
    future, project_at, has_gone = horizon(), cache(project_of), cache(is_gone)

    def may_be_in(folder: str, project: str) -> bool:
        # A removed worktree no longer shows whose it was, but its candidate is the lesson's.
        return str(project_at(folder)) == project or has_gone(folder, home)

    for _, line in all_sightings(home, problems) if linked else ():
        # The time at which it was noticed would not do: old history is read late.
        at = line.id in linked and line.said_at and recorded_time(line.said_at)
        if not at or at >= future:
            continue
        for name, life in linked[line.id]:
            is_in_scope = not life.project or (line.cwd and may_be_in(line.cwd, life.project))
            if line.runtime.strip().lower() != name.runtime or not is_in_scope:
                continue
            if when := _when(life, line.id, at):
                yield name, when, Recurrence(line.id, line.session_id, at)


def _when(life: Life, candidate: str, at: str) -> str | None:
    """The field of `Recurred` that a sighting belongs in."""
    if at <= life.first_at or (life.ended and at > life.ended[1]):
        return None
    if at > life.live_since:
        return "present" if candidate in life.candidates else "overruled"
    # The words that changed a lesson were no repeat of what it said before.
    since = next((it.at for it in life.versions if candidate in it.candidates), life.first_at)
    return "earlier" if at > since and candidate in life.candidates else None


def _follow(found: dict[LessonName, Life], change: LessonChange) -> None:
    written = [kept for kept in change.kept if kept.version]
    candidates = {it.candidate for it in change.verdicts if it.status == "composed"}
    contradicted = {it.contradicts for it in change.verdicts}
    for kept in change.kept:
        name = LessonName(kept.kind or change.kind, change.runtime, kept.name)
        if (life := found.get(name)) and not kept.version:
            life.ended = change.action, change.at
            if len(written) == 1 and name not in contradicted:
                candidates.update(*(it.candidates for it in _since_reversal(life)))
    for kept in written:
        name = LessonName(kept.kind or change.kind, change.runtime, kept.name)
        # A clock that was behind must not make a lesson's own evidence its repeat.
        at = kept.said_at if kept.said_at and change.at < kept.said_at < horizon() else change.at
        life = found.setdefault(name, Life(at, at, kept))
        if life.ended or life.kept.version != kept.version:
            life.live_since = at
        life.kept, life.ended = kept, None
        if kept.scope:
            life.project = kept.project
        life.overruled |= candidates
        known = [it.version for it in life.versions]
        if kept.version in known:
            *life.versions, same = life.versions[: known.index(kept.version) + 1]
            life.versions.append(same._replace(candidates=same.candidates | candidates))
        else:
            reverses = name in contradicted
            version = Version(kept.version or "", change.at, frozenset(candidates), reverses)
            life.versions.append(version)


def _since_reversal(life: Life) -> list[Version]:
    start = max((n for n, it in enumerate(life.versions) if it.reverses), default=0)
    return life.versions[start:]


def _link_verdicts(found: dict[LessonName, Life], home: Path, problems: Problems) -> None:
    against: dict[str, tuple[Life, bool]] = {}
    for verdict in verdict_log(home).read(problems):
        id, status = verdict.candidate, verdict.status
        if verdict.covered_by and (life := found.get(verdict.covered_by)):
            first = _since_reversal(life)[0]
            if first.reverses and verdict.at < first.at:
                life.overruled.add(id)
            elif status != "pending" or id not in life.overruled:
                life.candidates.add(id)
        if verdict.contradicts and status != "composed" and verdict.contradicts in found:
            against[id] = found[verdict.contradicts], status in ("staged", "needs_review")
        elif id in against and status in ("composed", "covered"):
            del against[id]
        elif id in against:
            against[id] = against[id][0], False
    for id, (life, is_waiting) in against.items():
        life.candidates.discard(id)
        life.overruled.discard(id)
        if is_waiting:
            life.contradicted_by.add(id)
