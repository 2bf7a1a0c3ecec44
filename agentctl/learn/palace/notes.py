"""What the palace should hold of the loop's own work: its skills, and the lines of its diary."""

from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from typing import Literal, NamedTuple

from agentctl.core.errors import AgentctlError
from agentctl.core.figures import counted
from agentctl.core.frontmatter import read_document
from agentctl.core.projects import split_opening
from agentctl.core.redaction import redact
from agentctl.learn.learner import Learner
from agentctl.learn.lessons.learned import Key, Learned
from agentctl.learn.palace.drawers import CONTROL, DRAWER_CHARS, digest, wrapped
from agentctl.store.journal.changes import Kept, version_path
from agentctl.verbs.rows import GapRow

DRAWERS_OF_A_SKILL = 10
_PART_CHARS = 300
_LABELS = {"win": "WIN", "failure": "FAILURE"}


class Note(NamedTuple):
    what: Literal["skill", "line"]
    # A skill's drawers, or the one line.
    texts: tuple[str, ...]
    sessions: tuple[str, ...]
    about: str = ""
    at: str = ""

    @property
    def key(self) -> str:
        return digest("\0".join(self.texts))


def skill_notes(learned: Learned, barred: set[str]) -> Iterator[Note]:
    """One that a person has edited is theirs, and is not ours to copy."""
    for (kind, runtime, name), skill in sorted(learned.usable().items()):
        if kind != "skill" or skill.is_edited or not barred.isdisjoint(skill.sessions):
            continue
        # Each drawer is found alone, and MemPalace files two of one text as one.
        head = _part(f"Skill {name} ({runtime})")
        where = f"For the project {skill.project}. " if skill.project else ""
        text = CONTROL.sub("", redact(f"{where}{skill.description}\n{skill.body}"))
        parts = wrapped(text, DRAWER_CHARS - len(head) - len(", 10 of 10000: "))
        drawers = (
            f"{head}, {number} of {len(parts)}: {part}"
            for number, part in enumerate(parts[:DRAWERS_OF_A_SKILL], 1)
        )
        yield Note("skill", tuple(drawers), skill.sessions)


def gap_lines(
    rows: Iterable[GapRow], told: Container[tuple[str, str]], barred: set[str]
) -> Iterator[Note]:
    """`told` has each gap with the sessions of its lines. It gets another only for a new one."""
    for row in rows:
        sessions = tuple(it.session_id for it in row.moments)
        new = [it for it in row.moments if (row.id, it.session_id) not in told]
        if not (row.worth and new and barred.isdisjoint(sessions)):
            continue
        label, at = _LABELS.get(row.kind, "GAP"), max(it.timestamp for it in new)
        extent = f"{row.kind} in {counted(row.sessions, 'session')}"
        # The title of an outage may name programs of sessions that no moment does.
        is_of_others = row.kind == "failure" and row.sessions > len(sessions)
        title = row.moments[0].anchor if is_of_others else row.title
        fix = next((f"fix: {it.fix}" for it in new if it.fix), "")
        yield Note("line", (_line(label, at, extent, title, fix),), sessions, row.id, at)


def skill_lines(learner: Learner, learned: Learned, since: str, barred: set[str]) -> Iterator[Note]:
    """From the journal, which also has what a person adopted or rolled back by day."""
    for key, about, at, action, version in _changes(learned):
        # What a withdrawal took back is not to be spoken of.
        if at < since or action == "withdraw" or _is_barred(learner, key, version, barred):
            continue
        # Its version may have been erased.
        with suppress(OSError, AgentctlError):
            document = read_document(version_path(learner.home.path, version.version or ""))
            _, description = split_opening(document.fields.get("description", ""))
            text = _line("SKILL", at, action, key.name, description)
            yield Note("line", (text,), version.sessions, about, at)


def barred_changes(learner: Learner, learned: Learned, barred: set[str]) -> set[str]:
    """A skill may be of an excluded project, though none of the sessions of its line is."""
    return {
        about
        for key, about, _, _, version in _changes(learned)
        if _is_barred(learner, key, version, barred)
    }


def _changes(learned: Learned) -> Iterator[tuple[Key, str, str, str, Kept]]:
    """Each with the version that it wrote, or else the one that it took out."""
    for key, history in learned.history.items():
        version = None
        for change, kept in history if key.kind == "skill" else ():
            if version := kept if kept.version else version:
                is_out = not kept.version and change.action not in ("archive", "withdraw")
                action = change.action + " (taken out)" * is_out
                yield key, digest(f"{change.id} {key.name}"), change.at, action, version


def _is_barred(learner: Learner, key: Key, version: Kept, barred: set[str]) -> bool:
    if not barred.isdisjoint(version.sessions):
        return True
    if not (screen := learner.screen):
        return False
    path = str(learner.home.path / version.path)
    return screen.excluded.covers(version.project) or screen.covers_lesson(*key[1:], path)


def _line(label: str, at: str, *parts: str) -> str:
    return "|".join([f"{label}:{at[:10]}", *map(_part, filter(None, parts))])


def _part(text: str) -> str:
    text = " ".join(CONTROL.sub(" ", redact(text)).split()).encode(errors="replace").decode()
    return text if len(text) <= _PART_CHARS else f"{text[: _PART_CHARS - 1]}…"
