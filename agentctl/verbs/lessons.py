"""`lessons`: each learned skill and memory, with how often its trouble came back."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from agentctl.core.figures import counted
from agentctl.core.home import Home, Narrowing
from agentctl.core.problems import Problems
from agentctl.core.projects import Folders, project_named, split_opening
from agentctl.core.redaction import redact
from agentctl.core.times import from_epoch, horizon
from agentctl.runtimes import folders_of, writable_runtimes_of
from agentctl.runtimes.authoring import Note
from agentctl.runtimes.copies import Copies
from agentctl.runtimes.table import Runtime
from agentctl.search.excluded import Excluded
from agentctl.store.candidates import all_sightings
from agentctl.store.environment import effective
from agentctl.store.journal.changes import version_of
from agentctl.store.journal.verdicts import LessonName
from agentctl.store.journal.withdrawals import withdrawn_sessions
from agentctl.store.ledger.settings import settings_from
from agentctl.store.withdrawn import HIDDEN
from agentctl.verbs import skills
from agentctl.verbs.lesson_rows import EXCLUDED, IN_PLACE, QUIET_AFTER, LessonRow
from agentctl.verbs.lesson_sessions import Session, Sessions, sessions_in
from agentctl.verbs.queries import LessonState, ListLessons, ListSkills
from agentctl.verbs.recurrence import Life, Recurred, Recurrence, lives, recurrences

_ENDINGS: Mapping[str, LessonState] = {
    "merge": "merged",
    "consolidate": "merged",
    "withdraw": "withdrawn",
}


class _Found(NamedTuple):
    """A lesson as it stands in the home."""

    path: Path
    description: str | None
    state: LessonState
    # With any words that name its project.
    text: str = ""
    project: str | None = None


class _Part:
    """What `--project`, `--runtime` and `--until` leave of the lessons, and of their sessions."""

    def __init__(self, home: Home) -> None:
        self.to = home.narrowing
        self._folder = home.expand(self.to.project) if self.to.project else None
        self._folders = Folders([self._folder]) if self._folder else None

    def has_folder(self, folder: str | None) -> bool:
        return not self._folders or self._folders.covers(folder)

    def has_session(self, session: Session) -> bool:
        return self.has_folder(session.cwd) and not self.to.is_late(session.started)

    def has_lesson(self, row: LessonRow) -> bool:
        """One for a whole repository, or for everywhere, holds in each folder of it."""
        if self.to.runtime not in (None, row.runtime) or self.to.is_late(row.first_adopted_at):
            return False
        if row.project is None or self.has_folder(row.project):
            return True
        return Folders([Path(row.project)]).covers(str(self._folder))


def run(home: Home, query: ListLessons, problems: Problems) -> list[LessonRow]:
    # An excluded or a deleted session outside the part still bears on a lesson inside it.
    home, part = replace(home, narrowing=Narrowing()), _Part(home)
    rows = [
        row
        for row in lessons_of(home, problems, query.redact, part=part)
        if row.adopted_at >= (query.since or "")
        and query.kind in (None, row.kind)
        and query.state in (None, row.state)
        and query.outcome in (None, row.outcome)
    ]
    shared = _shared(home, problems) if rows else set()
    for row in rows:
        row.shared = LessonName(row.kind, row.runtime, row.name) in shared
    return rows


def _shared(home: Home, problems: Problems) -> set[LessonName]:
    """Those whose first version another agent gave."""
    given = {line.id for _, line in all_sightings(home.path, problems) if line.source == "shared"}
    journaled = lives(home.path, problems) if given else {}
    return {name for name, life in journaled.items() if life.versions[0].candidates & given}


def lessons_of(
    home: Home,
    problems: Problems,
    redacts: bool,
    *,
    only_in_place: bool = False,
    counts_unread: bool = True,
    part: _Part | None = None,
) -> list[LessonRow]:
    """Without `counts_unread`, sessions are looked into only until each outcome is sure."""
    journaled = lives(home.path, problems)
    found = dict(_in_place(home, journaled, problems))
    # What was learned for a runtime that the agent no longer has was not looked for.
    names = {it for it in journaled if home.runtime in (None, it.runtime)}
    rows = {
        name: _row(home, name, journaled.get(name), found.get(name))
        for name in names | found.keys()
    }
    rows = {name: it for name, it in rows.items() if it.state in IN_PLACE or not only_in_place}
    part = part or _Part(home)
    if not (rows := {name: it for name, it in rows.items() if part.has_lesson(it)}):
        return []
    withdrawn = withdrawn_sessions(home.path, problems)
    folders = settings_from(effective(home.path, home.env, home.agent)).exclude_projects
    excluded = Excluded(home, folders)
    private = sessions_in(excluded, home, problems) if folders else set()
    if known := {name: life for name, life in journaled.items() if name in rows}:
        start, barred = min(life.live_since for life in known.values()), withdrawn | private
        recurred = recurrences(home.path, known, problems, barred)
        _count(rows, known, recurred, Sessions(home, start, problems, barred), counts_unread, part)
    for name, row in rows.items():
        own = known[name].kept.sessions if name in known else ()
        text = found[name].text if name in found else ""
        if not withdrawn.isdisjoint(own):
            row.description = HIDDEN
        elif folders and (
            private.intersection(own)
            or excluded.covers(row.project)
            or excluded.covers_lesson(row.path, text)
        ):
            row.description = EXCLUDED
        if redacts:
            row.name, row.project = redact(row.name), row.project and redact(row.project)
            row.path, row.description = (
                redact(row.path),
                row.description and redact(row.description),
            )
    return list(rows.values())


def _in_place(
    home: Home, journaled: Mapping[LessonName, Life], problems: Problems
) -> Iterator[tuple[LessonName, _Found]]:
    # Why a runtime drops a skill is for `doctor` to say.
    quiet = Problems(home.agent, problems.seconds_left())
    for row in skills.run(home, ListSkills(redact=False), quiet):
        name = LessonName("skill", row.runtime, Path(row.path).parent.name)
        life = journaled.get(name)
        # A person who edits a skill may take its stamp out.
        is_journaled = life and _is_at(home, life, row.path) and not row.library_version
        if (row.created_by and not row.aged_by) or is_journaled:
            state: LessonState = "stale" if row.state == "stale" else "active"
            state = state if row.state else "edited"
            named, about = split_opening(text := row.description or "")
            if life:
                life.project = project_named(life.project)
            yield name, _Found(Path(row.path), about or None, state, text, project_named(named))
    for error in quiet.errors:
        problems.add(error)
    for runtime in writable_runtimes_of(home):
        for name, note in _notes(home, runtime, journaled, problems).items():
            life = journaled.get(name)
            version = version_of(note.text.encode(errors="surrogateescape"))
            state = "edited" if life and life.kept.version != version else "active"
            # 0.1.0 recorded no scope, and a person may move a project or its memory.
            if life and (
                not life.kept.scope
                or not _is_at(home, life, str(note.path))
                or project_named(life.project) == note.project
            ):
                life.project = note.project
            yield name, _Found(note.path, note.memory.description, state, note.text, note.project)


def _notes(
    home: Home, runtime: Runtime, journaled: Mapping[LessonName, Life], problems: Problems
) -> dict[LessonName, Note]:
    copies = Copies.of(home.path, problems)
    found = {
        LessonName("memory", runtime.name, note.memory.name): note
        # Of two with one name, that in the caller's own folder.
        for folder in reversed(folders_of(runtime, home))
        for note in runtime.authoring.notes(folder, problems)
        if not copies.has(note)
    }
    for name, life in journaled.items():
        is_missing = (name.kind, name.runtime) == ("memory", runtime.name) and name not in found
        if is_missing and life.project and not life.ended:
            path = home.path / life.kept.path
            note = runtime.authoring.note_apart(path, life.project, problems)
            if note and not copies.has(note):
                found[name] = note
    return found


def _is_at(home: Home, life: Life, path: str) -> bool:
    return not life.ended and home.path / life.kept.path == Path(path)


def _row(home: Home, name: LessonName, life: Life | None, found: _Found | None) -> LessonRow:
    path = found.path if found else home.path / (life.kept.path if life else "")
    state: LessonState = found.state if found else "deleted"
    if life and life.ended and not found:
        state = _ENDINGS.get(life.ended[0], "archived")
    elif not found and name.name in (path.stem, path.parent.name) and path.exists():
        state = "edited"
    modified = from_epoch(0)
    with suppress(OSError):
        modified = from_epoch(path.stat().st_mtime)
    project = life.project if life else found.project if found else None
    return LessonRow(
        agent=home.agent,
        name=name.name,
        kind=name.kind,
        runtime=name.runtime,
        scope="project" if project else "everywhere",
        project=project,
        state=state,
        description=found.description if found else None,
        path=str(path),
        first_adopted_at=life.first_at if life else modified,
        adopted_at=life.live_since if life else modified,
        contradicted_by=tuple(sorted(life.contradicted_by)) if life and found else (),
        note=None if life else "this home's journal has no record of it, so nothing is counted",
    )


def _count(
    rows: Mapping[LessonName, LessonRow],
    known: Mapping[LessonName, Life],
    recurred: Mapping[LessonName, Recurred],
    sessions: Sessions,
    counts_unread: bool,
    part: _Part,
) -> None:
    latest = horizon()

    def since_adopted(name: LessonName) -> list[Session]:
        life = known[name]
        end = life.ended[1] if life.ended else latest
        found = sessions.between(name.runtime, life.project, life.live_since, end)
        return list(filter(part.has_session, found)) if part.to else found

    @cache
    def inside(runtime: str) -> set[str]:
        return {it.id for it in sessions.between(runtime, None, "", latest) if part.has_session(it)}

    def in_part(name: LessonName, found: list[Recurrence]) -> list[Recurrence]:
        is_all_there = part.has_folder(known[name].project)
        return [
            it
            for it in found
            if not part.to.is_late(it.said_at)
            and (is_all_there or it.session_id in inside(name.runtime))
        ]

    if not counts_unread:
        # The newest few nearly always settle it.
        for reach in (3 * QUIET_AFTER, 30 * QUIET_AFTER, 0):
            windows = map(since_adopted, known)
            open_ = (it for it in windows if sessions.count_read(it) < QUIET_AFTER <= len(it))
            sessions.look_into(it for window in open_ for it in window[-reach:])
    else:
        sessions.look_into(it for name in known for it in since_adopted(name))
    kept_since = {it: sessions.kept_since(it) for it in {name.runtime for name in known}}
    for name in known:
        row, again = rows[name], recurred.get(name, Recurred())
        again = Recurred(in_part(name, again.present), in_part(name, again.earlier))
        repeated = {it.session_id for it in again.present}
        others = [it for it in since_adopted(name) if it.id not in repeated]
        read = sessions.count_read(others)
        row.sessions, row.repeats = len(others) + len(repeated), len(repeated)
        row.unread = len(others) - read
        row.outcome = "recurred" if repeated else "quiet" if read >= QUIET_AFTER else "too_early"
        row.earlier_repeats = len({it.session_id for it in again.earlier})
        row.last_recurred = max((it.said_at for it in again.earlier + again.present), default=None)
        if kept_since[name.runtime] > row.adopted_at:
            row.counted_since = kept_since[name.runtime]
        row.note = "; ".join(_caveats(row, known[name])) or None


def _caveats(row: LessonRow, life: Life) -> Iterator[str]:
    if row.unread:
        yield f"{counted(row.unread, 'session')} not read yet"
    if row.counted_since:
        yield f"sessions before {row.counted_since[:10]} may have been deleted"
    if row.state not in IN_PLACE and not life.ended:
        yield "sessions after it was deleted are counted too"
