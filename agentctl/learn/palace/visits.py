"""What a night does in the palace. The journal says what is in, so a missed night is made up."""

import re
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from itertools import chain
from typing import TYPE_CHECKING

from agentctl.core.errors import AgentctlError
from agentctl.core.figures import counted
from agentctl.core.redaction import redact
from agentctl.core.times import parse_since
from agentctl.learn.compose.evidence import Passage
from agentctl.learn.learner import Learner
from agentctl.learn.palace import PalaceFailed
from agentctl.learn.palace.background import diary_lines, earlier_passages
from agentctl.learn.palace.drawers import (
    SOURCE,
    Batch,
    batches_of,
    in_force,
    to_remove,
    waiting_sessions,
)
from agentctl.learn.palace.facts import keep_facts, true_facts
from agentctl.learn.palace.notebook import TOPIC, Notebook, Standing
from agentctl.learn.palace.notes import Note, gap_lines, skill_lines
from agentctl.store.journal.diary import Dream, DreamOutcome, Filed, diary, palace_log
from agentctl.store.pauses import Paused
from agentctl.verbs.rows import GapRow

if TYPE_CHECKING:
    from agentctl.learn.palace.client import Palace

LOOK_BACK = "7d"
# Of the time that the night has left: for reading sessions, and for each visit.
READING_SHARE = 1 / 10
VISIT_SHARE = 1 / 4
MOST_SEARCHES = 30
MOST_SKILLS = 50
MOST_LINES = 100


class Visits:
    """Its phases do nothing unless the ledger turns the palace on, and never fail a night."""

    def __init__(self, learner: Learner, since: str | None) -> None:
        # By candidate: what the palace holds on its subject.
        self.earlier: dict[str, list[Passage]] = {}
        self._learner = learner
        self._since = since or parse_since(LOOK_BACK)
        self._log = palace_log(learner.home.path)
        self._agent = re.sub(r"[\W_]+", "_", learner.home.agent).strip("_").lower() or "agent"
        self._is_open = learner.settings.mempalace and not learner.dry_run
        self._sessions: list[Filed] = []

    def before_composing(self, learner: Learner) -> Iterator[DreamOutcome]:
        if not self._is_open:
            return
        waiting = []
        with self._failing_softly():
            standing = Standing(learner, self._agent)
            filed = in_force(standing.filed, standing.sessions)
            notebook, barred = standing.notebook, standing.barred
            waiting = waiting_sessions(learner, self._since, filed, standing.sessions)
            seconds = learner.problems.seconds_left() * READING_SHARE
            batches = list(batches_of(learner, waiting, filed, seconds))
            pending = learner.most_seen(learner.candidates(), MOST_SEARCHES)

            async def work(palace: "Palace") -> None:
                await palace.check_health()
                # A session's own server may hold the right to write, and searches still work.
                with self._failing_softly():
                    for session in to_remove(filed, standing.sessions):
                        await self._remove(palace, session)
                    await notebook.remove(palace, standing.is_stale)
                    await self._file(palace, batches)
                for row in pending:
                    self.earlier[row.id] = await diary_lines(palace, notebook, row, barred)
                    self.earlier[row.id] += await earlier_passages(palace, notebook, row, barred)

            self._visit(work)
        if drawers := sum(len(entry.drawers) for entry in self._sessions):
            left = len(waiting) - sum(bool(entry.until) for entry in self._sessions)
            yield _filed(drawers, "drawer", left, "session")

    def at_the_end(self, learner: Learner, dream: Dream) -> Iterator[DreamOutcome]:
        if not self._is_open:
            return
        skills: list[Note] = []
        lines: list[Note] = []
        written: Counter[str] = Counter()
        with self._failing_softly():
            known = {entry.key for entry in self._log.read(learner.problems)}
            start = parse_since(LOOK_BACK)
            every = chain(diary(learner.home.path).read(learner.problems), [dream])
            nights = [it for it in every if it.started >= start and it.started not in known]
            standing = Standing(learner, self._agent)
            skills, lines = standing.missing_skills(), self._missing_lines(standing)
            facts = true_facts(learner, standing.learned, standing.excluded)

            async def work(palace: "Palace") -> None:
                deadline = self._half_a_visit()
                await standing.notebook.remove(palace, standing.is_stale)
                await keep_facts(palace, self._agent, facts, adds=True)
                for note in (*skills[:MOST_SKILLS], *lines[:MOST_LINES]):
                    if written and time.monotonic() > deadline:
                        break
                    await standing.notebook.write(palace, note)
                    written[note.what] += 1
                for night in nights:
                    entry = {"entry": compact(night), "topic": TOPIC}
                    await palace.call("diary_write", agent_name=self._agent, **entry)
                    self._log.append(Filed(what="diary", key=night.started))

            self._visit(work)
        for what, noun, notes in (("skill", "skill", skills), ("line", "diary line", lines)):
            if written[what] or (notes and self._is_open):
                yield _filed(written[what], noun, len(notes) - written[what], noun)

    def take_out(self, session: str) -> str | None:
        """Remove what came from a session now, even if the palace has been turned off since.

        Gives the cause if it stays.
        """
        learner = self._learner
        is_filed = to_remove(self._log.read(learner.problems), {session})
        is_noted = any(
            session in it.sessions for it in Notebook(learner, self._agent).held.values()
        )
        # A night that was killed may have filed more than the journal knows.
        if not (self._is_open or is_filed or is_noted):
            return None
        try:
            standing = Standing(learner, self._agent)
            facts = true_facts(learner, standing.learned, standing.excluded)

            async def work(palace: "Palace") -> None:
                await self._remove(palace, session)
                await standing.notebook.remove(palace, standing.is_stale)
                await keep_facts(palace, self._agent, facts, adds=False)

            self._visit(work)
        except (PalaceFailed, AgentctlError) as error:
            return " ".join(redact(str(error)).split())[:500]
        return None

    def _missing_lines(self, standing: Standing) -> list[Note]:
        """Those of skills first, then the gaps of the most sessions."""
        told = standing.told()
        changes = skill_lines(self._learner, standing.learned, self._since, standing.sessions)
        new = sorted((it for it in changes if (it.about, "") not in told), key=lambda it: it.at)
        return [*new, *gap_lines(self._gaps(), told, standing.sessions)]

    def _gaps(self) -> list[GapRow]:
        """Of the week and not of tonight's mining, so that a missed night needs no stored words."""
        learner, settings = self._learner, self._learner.settings
        # Their lines quote conversations.
        if not (settings.lookback_hours and settings.mempalace_drawers):
            return []
        learner.problems.check_deadline()
        seconds = learner.problems.seconds_left() * READING_SHARE
        options = {"since": self._since, "cron": settings.mine_cron, "timeout": seconds}
        answer = learner.ask("sessions.gaps", **options)
        for problem in answer.errors:
            cause = f"MemPalace's diary may lack some lines: {problem.message}"
            learner.problems.warn("partly_mined", cause)
        return answer.items

    def _visit(self, work: Callable[["Palace"], Awaitable[None]]) -> None:
        if not find_spec("mcp"):
            raise PalaceFailed("agentctl was installed without its `mempalace` extra")
        from agentctl.learn.palace.client import visit

        learner = self._learner
        learner.problems.check_deadline()
        seconds = learner.problems.seconds_left() * VISIT_SHARE
        visit(learner.home, learner.settings.mempalace_command, seconds, work)

    def _half_a_visit(self) -> float:
        """When filing stops, so that a slow palace leaves time for the rest."""
        return time.monotonic() + self._learner.problems.seconds_left() * VISIT_SHARE / 2

    async def _remove(self, palace: "Palace", session: str) -> None:
        await palace.read("delete_by_source", source_file=SOURCE + session, dry_run=False)
        self._log.append(Filed(what="removal", key=session))

    async def _file(self, palace: "Palace", batches: Sequence[Batch]) -> None:
        deadline = self._half_a_visit()
        place = {"wing": f"wing_{self._agent}", "room": "conversations", "added_by": "agentctl"}
        for session, drawers, is_whole, folders in batches:
            done: list[str] = []
            try:
                for digest, text in drawers.items():
                    if time.monotonic() > deadline:
                        return
                    source = SOURCE + session.session_id
                    await palace.call("add_drawer", content=text, source_file=source, **place)
                    done.append(digest)
            finally:
                until = session.timestamp if is_whole and len(done) == len(drawers) else ""
                if done or until:
                    key = session.session_id
                    entry = Filed(
                        what="session", key=key, drawers=tuple(done), until=until, folders=folders
                    )
                    self._log.append(entry)
                    self._sessions.append(entry)

    @contextmanager
    def _failing_softly(self) -> Iterator[None]:
        try:
            yield
        except Paused:
            raise
        except (PalaceFailed, AgentctlError) as error:
            self._is_open = False
            cause = " ".join(redact(str(error)).split())[:500]
            self._learner.problems.warn("palace_failed", f"went on without MemPalace: {cause}")


def compact(dream: Dream) -> str:
    counts = dream.counts
    return (
        f"SESSION:{dream.started[:10]}|WINS:{counts.wins}|FAILURES:{counts.failures}"
        f"|GAPS:{counts.gaps}|AUTHORED:{counts.authored}"
    )


def _filed(count: int, noun: str, left: int, left_noun: str) -> DreamOutcome:
    reason = f"{counted(left, left_noun)} left for another night" if left else None
    return DreamOutcome(phase="palace", result="filed", name=counted(count, noun), reason=reason)
