"""Putting skills and diary lines in the palace, and taking out those that must not stay."""

from collections.abc import Callable, Sequence
from datetime import date, timedelta
from itertools import count
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from agentctl.learn.learner import Learner
from agentctl.learn.lessons.learned import Learned
from agentctl.learn.palace import PalaceFailed
from agentctl.learn.palace.drawers import digest, excluded_in
from agentctl.learn.palace.notes import Note, barred_changes, skill_notes
from agentctl.store.journal.diary import palace_log
from agentctl.store.journal.palace_notes import PalaceNote, palace_note_log
from agentctl.store.journal.withdrawals import withdrawn_sessions

if TYPE_CHECKING:
    from agentctl.learn.palace.client import Palace

TOPIC = "dream-cycle"
# MemPalace's own limit.
_PAGE = 100


class _Drawer(Struct):
    drawer_id: str
    content: str | None = None


class Notebook:
    def __init__(self, learner: Learner, agent: str) -> None:
        self.wing = f"wing_{agent}"
        self.skill_source = f"agentctl-skill:{agent}:"
        self._agent = agent
        self._log = palace_note_log(learner.home.path)
        # By key, what is in the palace or may be, with the time at which it was first planned.
        self.held: dict[str, PalaceNote] = {}
        # By key, what it is about: two changes or gaps may come to one line.
        self.subjects: dict[str, set[str]] = {}
        for entry in self._log.read(learner.problems):
            self._hold(entry)

    async def write(self, palace: "Palace", note: Note) -> None:
        # A line may come again in the same words, from other sessions.
        twin = self.held.get(note.key)
        sessions = tuple(dict.fromkeys((*(twin.sessions if twin else ()), *note.sessions)))
        entry = PalaceNote(
            what=note.what, phase="planned", key=note.key, about=note.about, sessions=sessions
        )
        if not twin:
            self._record(entry)
            for text in note.texts:
                await self._add(palace, note, text)
        self._record(replace(entry, phase="done"))

    async def remove(self, palace: "Palace", is_stale: Callable[[PalaceNote], bool]) -> None:
        """Also what a kill left half written."""
        stale = [it for it in self.held.values() if it.phase == "planned" or is_stale(it)]
        if lines := [it for it in stale if it.what == "line"]:
            for id in await self._ids_of(palace, lines):
                await palace.call("delete_drawer", drawer_id=id)
        for it in stale:
            if it.what == "skill":
                source = self.skill_source + it.key
                await palace.read("delete_by_source", source_file=source, dry_run=False)
            self._record(PalaceNote(what=it.what, phase="removed", key=it.key))

    async def _add(self, palace: "Palace", note: Note, text: str) -> None:
        if note.what == "line":
            await palace.call("diary_write", agent_name=self._agent, entry=text, topic=TOPIC)
            return
        # By digest, as MemPalace's log of writes keeps a source after its drawers are deleted.
        place = {"wing": self.wing, "room": "skills", "source_file": self.skill_source + note.key}
        await palace.call("add_drawer", content=text, added_by="agentctl", **place)

    async def _ids_of(self, palace: "Palace", lines: Sequence[PalaceNote]) -> list[str]:
        """A diary entry has no source, and a kill may lose its id, so it is known by its text."""
        days, keys = [date.fromisoformat(it.at[:10]) for it in lines], {it.key for it in lines}
        # MemPalace's days are local.
        since, before = min(days) - timedelta(days=1), max(days) + timedelta(days=2)
        where = {"wing": self.wing, "room": "diary", "since": str(since), "before": str(before)}
        ids: list[str] = []
        for offset in count(0, _PAGE):
            reply = await palace.read("list_drawers", **where, limit=_PAGE, offset=offset)
            if not (page := msgspec.convert(reply.get("drawers", []), list[_Drawer])):
                break
            reply = await palace.call("get_drawers", drawer_ids=[it.drawer_id for it in page])
            for drawer in msgspec.convert(reply.get("results"), list[_Drawer]):
                if drawer.content is None:
                    raise PalaceFailed(f"get_drawers failed: cannot read {drawer.drawer_id}")
                ids += [drawer.drawer_id] * (digest(drawer.content) in keys)
        return ids

    def _record(self, entry: PalaceNote) -> None:
        self._log.append(entry)
        self._hold(entry)

    def _hold(self, entry: PalaceNote) -> None:
        first, subjects = self.held.pop(entry.key, entry), self.subjects.pop(entry.key, set())
        if entry.phase != "removed":
            self.held[entry.key] = replace(entry, at=first.at)
            self.subjects[entry.key] = subjects | {entry.about}


class Standing:
    """What the palace holds of the loop's own work, and what of that may stay."""

    def __init__(self, learner: Learner, agent: str) -> None:
        self.notebook, self.learned = Notebook(learner, agent), Learned(learner)
        self.filed = list(palace_log(learner.home.path).read(learner.problems))
        self.excluded = excluded_in(learner, self.filed)
        self.sessions = self.excluded | withdrawn_sessions(learner.home.path, learner.problems)
        # Those sessions, and the changes whose lines must go.
        self.barred = self.sessions | barred_changes(learner, self.learned, self.sessions)
        self.skills = {it.key: it for it in skill_notes(self.learned, self.sessions)}

    def is_stale(self, note: PalaceNote) -> bool:
        if note.what == "skill":
            return note.key not in self.skills
        return not self.barred.isdisjoint((note.about, *note.sessions))

    def missing_skills(self) -> list[Note]:
        done = {key for key, it in self.notebook.held.items() if it.phase == "done"}
        return [it for key, it in self.skills.items() if key not in done]

    def told(self) -> set[tuple[str, str]]:
        """What each line is about, with each of its sessions and with none."""
        return {
            (about, session)
            for key, it in self.notebook.held.items()
            if it.phase == "done" and not self.is_stale(it)
            for about in self.notebook.subjects[key]
            for session in ("", *it.sessions)
        }
