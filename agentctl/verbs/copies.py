"""`library.copies`: what a home has of an entry, and its sessions with and without it."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from agentctl.core.errors import BadInput
from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.core.projects import project_of
from agentctl.core.times import horizon
from agentctl.runtimes import RUNTIMES, runtimes_of, writable_runtimes_of
from agentctl.runtimes.copies import state_now
from agentctl.runtimes.knowledge import SKILL_FILE
from agentctl.search.history import EventKey, History
from agentctl.search.reader import Reader
from agentctl.store.journal.verdicts import LessonName
from agentctl.store.library.content import check_name
from agentctl.store.library.installed import read_held
from agentctl.verbs.copy_rows import CopyRow, CopyState, Place, Tally
from agentctl.verbs.lesson_sessions import Sessions, barred_sessions
from agentctl.verbs.queries import ListCopies
from agentctl.verbs.recurrence import lives
from agentctl.verbs.rows import SkillRow
from agentctl.verbs.skill_uses import times_used
from agentctl.verbs.troubles import Troubles, is_trouble, moments_in

# In place of a version: a person changed or deleted the copy, and nothing says when.
_UNSURE = "unsure"
# Of a home's several folders, the state that a person should hear of comes first.
_BY_CONCERN = ("edited", "partial", "missing", "theirs", "no_place", "installed", "source")

# From each time on, a runtime's sessions ran with that version. Oldest first.
_Steps = list[tuple[str, str | None]]


def run(home: Home, query: ListCopies, problems: Problems) -> list[CopyRow]:
    if wrong := next((it for it in query.troubles if not is_trouble(it)), None):
        raise BadInput(
            f"cannot use {wrong[:80]!r} as a trouble",
            hint="take it from the `versions` of `agentctl library show NAME -o json`",
        )
    places, steps = _holdings(home, check_name(query.name), query, problems)
    first = min(places, key=lambda it: _BY_CONCERN.index(it.state), default=None)
    row = CopyRow(
        agent=home.agent,
        name=query.name,
        version=first.version if first and first.state not in ("theirs", "no_place") else None,
        state=first.state if first else "none",
        path=first.path if first else None,
        installed_at=first.since if first else None,
        places=tuple(places),
    )
    if query.counts:
        _count(row, home, query, places, steps, problems)
    return [row]


def _holdings(
    home: Home, name: str, query: ListCopies, problems: Problems
) -> tuple[list[Place], dict[str, _Steps]]:
    record = read_held(home.path)
    held = [it for it in record.copies if it.name == name]
    places = [Place(it.runtime, state_now(it), it.version, it.path, it.installed_at) for it in held]
    timeline: _Steps = [(it.at, it.version) for it in record.timeline if it.name == name]
    steps: dict[str, _Steps] = {}
    for runtime in (it.name for it in writable_runtimes_of(home)):
        states = {it.state for it in places if it.runtime == runtime}
        steps[runtime] = [] if places and not states else [*timeline]
        last = timeline[-1][0] if timeline else ""
        if "theirs" in states:
            steps[runtime] = [(at, it or _UNSURE) for at, it in [("", None), *timeline]]
        elif states & {"edited", "partial", "missing"}:
            steps[runtime].append((last, _UNSURE))
        elif states == {"no_place"}:
            steps[runtime].append((last, None))
    if source := _as_source(home, query, problems):
        place, own, ended = source
        copies = [it for it in held if it.is_copy and it.runtime == place.runtime]
        if ended:
            later = [it for it in steps.get(place.runtime, []) if it[0] > ended]
            steps[place.runtime] = [*own, (ended, None), *later]
        elif not copies:
            steps[place.runtime] = own if place.state == "source" else [("", _UNSURE)]
            places = [place, *(it for it in places if it.runtime != place.runtime)]
    return places, steps


def _as_source(
    home: Home, query: ListCopies, problems: Problems
) -> tuple[Place, _Steps, str | None] | None:
    """Its own lesson counts as the version last promoted from it. With when that was taken out."""
    if not (own := [it for it in query.promotions if it.agent == home.agent]):
        return None
    latest = own[-1]
    life = lives(home.path, problems).get(LessonName(query.kind, latest.runtime, latest.lesson))
    if not life or latest.runtime not in RUNTIMES or RUNTIMES[latest.runtime].is_read_only:
        return None
    path = home.path / life.kept.path
    is_there = os.path.lexists(path) and (
        query.kind == "skill" or RUNTIMES[latest.runtime].authoring.note_at(path, latest.lesson)
    )
    state: CopyState = "source" if is_there else "missing"
    # Its earlier sessions are the lesson's evidence, so they would count against those without it.
    steps: _Steps = [("", _UNSURE), (life.first_at, own[0].version)]
    steps += [(it.at, it.version) for it in own[1:]]
    place = Place(latest.runtime, state, latest.version, str(path), life.live_since)
    return place, steps, life.ended and life.ended[1]


def _count(
    row: CopyRow,
    home: Home,
    query: ListCopies,
    places: Sequence[Place],
    steps: dict[str, _Steps],
    problems: Problems,
) -> None:
    since, tallies = query.since or "", dict[str | None, Tally]()

    def version_at(runtime: str, time: str) -> str | None:
        return next((it for at, it in reversed(steps.get(runtime, [])) if at <= time), None)

    def tally(version: str | None) -> Tally:
        repeats, uses = 0 if query.troubles else None, 0 if query.kind == "skill" else None
        new = Tally(version=version, repeats=repeats, uses=uses if version else None)
        return tallies.setdefault(version, new)

    project = query.project and str(project_of(home.expand(query.project)))
    known = Sessions(home, since, problems, barred_sessions(home, problems))
    sessions = [
        session
        for runtime in runtimes_of(home)
        for session in known.between(runtime.name, project, since, horizon())
    ]
    troubled = _troubled(home, query, {it.id for it in sessions}, problems)
    for session in sessions:
        own = tally(version_at(session.runtime, session.started))
        own.sessions += 1
        if session.id in troubled:
            own.repeats = (own.repeats or 0) + 1
    skills = (
        _skills(home, query.name, places) if query.kind == "skill" and any(steps.values()) else []
    )
    used = times_used(home, skills, problems, query.since) if skills else {}
    for runtime, time in ((skills[n].runtime, it) for n, times in used.items() for it in times):
        if time >= since and (version := version_at(runtime, time)) not in (None, _UNSURE):
            tally(version).uses = (tally(version).uses or 0) + 1
            row.last_used = max(row.last_used or "", time)
    row.left_out = tally(_UNSURE).sessions
    del tallies[_UNSURE]
    row.tallies = tuple(sorted(tallies.values(), key=lambda it: it.version or "~"))


def _troubled(home: Home, query: ListCopies, among: set[str], problems: Problems) -> set[str]:
    """The sessions that met one of its troubles, themselves or in a subagent."""
    if not (query.troubles and among):
        return set()
    troubles, history = Troubles(query.troubles), History(home, problems, query.since)
    history.transcripts = [it for it in history.transcripts if history.session_id(it) in among]

    def met(reader: Reader) -> Iterator[tuple[EventKey, str]]:
        # A fork opens with the events of an earlier session.
        for key, moment in moments_in(reader, query.since or ""):
            if troubles.is_met_in(moment):
                yield key, moment.session_id

    return set(history.collect(met))


def _skills(home: Home, name: str, places: Sequence[Place]) -> list[SkillRow]:
    """For each runtime, where it lies or would: one that was taken out has had its uses too."""
    paths = {
        it.name: it.authoring.skills_folder(home) / name / SKILL_FILE
        for it in writable_runtimes_of(home)
    }
    paths |= {it.runtime: Path(it.path) for it in places if it.path.endswith(f"/{SKILL_FILE}")}
    return [
        SkillRow(
            agent=home.agent,
            runtime=runtime,
            name=path.parent.name,
            description=None,
            path=str(path),
            modified="",
            created_by=None,
            state=None,
            pinned=False,
        )
        for runtime, path in paths.items()
    ]
