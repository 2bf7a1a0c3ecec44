"""What a night does in the palace. The journal says what is in, so a missed night is made up."""

import re
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from itertools import chain
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from agentctl.core.errors import AgentctlError
from agentctl.core.figures import counted
from agentctl.core.redaction import redact
from agentctl.core.times import parse_since
from agentctl.learn.learner import Learner
from agentctl.learn.palace import PalaceFailed
from agentctl.learn.palace.drawers import DRAWER_CHARS, Batch, batches_of, waiting_sessions
from agentctl.store.journal.changes import done_changes
from agentctl.store.journal.diary import Dream, DreamOutcome, Filed, diary, gap_log, palace_log
from agentctl.store.pauses import Paused
from agentctl.store.withdrawn import Withdrawn
from agentctl.verbs.rows import CandidateRow

if TYPE_CHECKING:
    from agentctl.learn.palace.client import Palace

LOOK_BACK = "7d"
# Of the time that the night has left: for reading sessions, and for each visit.
READING_SHARE = 1 / 10
VISIT_SHARE = 1 / 4
MOST_SEARCHES = 30
MOST_EARLIER = 3
MOST_FACTS = 200
# A cosine distance. With MemPalace's usual model, texts on one subject come to about 0.6.
MAX_DISTANCE = 0.7

_HITS_ASKED_FOR = 15
# MemPalace's own limits.
_QUERY_CHARS = 250
_NAME_CHARS = 128
_SOURCE = "agentctl:"


class _Hit(Struct):
    text: str = ""
    room: str | None = None
    source_path: str | None = None


class Visits:
    """Its phases do nothing unless the ledger turns the palace on, and never fail a night."""

    def __init__(self, learner: Learner, since: str | None) -> None:
        # By candidate: what the palace holds on its subject.
        self.earlier: dict[str, list[str]] = {}
        self._learner = learner
        self._since = since
        self._log = palace_log(learner.home.path)
        self._agent = re.sub(r"[\W_]+", "_", learner.home.agent).strip("_").lower() or "agent"
        self._is_open = learner.settings.mempalace and not learner.dry_run
        self._sessions: list[Filed] = []

    def before_composing(self, learner: Learner) -> Iterator[DreamOutcome]:
        if not self._is_open:
            return
        waiting = []
        with self._failing_softly():
            filed = list(self._log.read(learner.problems))
            withdrawn = learner.barred_sessions()
            waiting = waiting_sessions(
                learner, self._since or parse_since(LOOK_BACK), filed, withdrawn
            )
            seconds = learner.problems.seconds_left() * READING_SHARE
            batches = list(batches_of(learner, waiting, filed, seconds))
            pending = learner.most_seen(learner.candidates(), MOST_SEARCHES)

            async def work(palace: "Palace") -> None:
                await palace.check_health()
                # A session's own server may hold the right to write, and searches still work.
                with self._failing_softly():
                    await self._remove(palace, filed, withdrawn)
                    await self._file(palace, batches)
                for row in pending:
                    self.earlier[row.id] = await _search(palace, row, withdrawn)

            self._visit(work)
        if drawers := sum(len(entry.drawers) for entry in self._sessions):
            left = len(waiting) - sum(bool(entry.until) for entry in self._sessions)
            reason = f"{counted(left, 'session')} left for another night" if left else None
            name = counted(drawers, "drawer")
            yield DreamOutcome(phase="palace", result="filed", name=name, reason=reason)

    def at_the_end(self, dream: Dream) -> None:
        if not self._is_open:
            return
        learner = self._learner
        with self._failing_softly():
            known = {entry.key for entry in self._log.read(learner.problems)}
            start = parse_since(LOOK_BACK)
            every = chain(diary(learner.home.path).read(learner.problems), [dream])
            nights = [it for it in every if it.started >= start and it.started not in known]
            facts = [(it, at) for it, at in _facts(learner).items() if " ".join(it) not in known]

            async def work(palace: "Palace") -> None:
                for night in nights:
                    entry = {"entry": compact(_screened(learner, night)), "topic": "dream-cycle"}
                    await palace.call("diary_write", agent_name=self._agent, **entry)
                    self._log.append(Filed(what="diary", key=night.started))
                for (predicate, text), at in facts[-MOST_FACTS:]:
                    fact = {"subject": self._agent, "predicate": predicate, "object": text}
                    await palace.call("kg_add", **fact, valid_from=at[:10])
                    self._log.append(Filed(what="fact", key=f"{predicate} {text}"))

            self._visit(work)

    def take_out(self, session: str) -> str | None:
        """Remove a session's drawers now, even if the palace has been turned off since.

        Gives the cause if they stay.
        """
        filed = list(self._log.read(self._learner.problems))

        async def work(palace: "Palace") -> None:
            await palace.read("delete_by_source", source_file=_SOURCE + session, dry_run=False)
            self._log.append(Filed(what="removal", key=session))

        try:
            # A night that was killed may have filed more than the journal knows.
            if self._is_open or _to_remove(filed, {session}):
                self._visit(work)
        except (PalaceFailed, AgentctlError) as error:
            return " ".join(redact(str(error)).split())[:500]
        return None

    def _visit(self, work: Callable[["Palace"], Awaitable[None]]) -> None:
        if not find_spec("mcp"):
            raise PalaceFailed("agentctl was installed without its `mempalace` extra")
        from agentctl.learn.palace.client import visit

        learner = self._learner
        learner.problems.check_deadline()
        seconds = learner.problems.seconds_left() * VISIT_SHARE
        visit(learner.home, learner.settings.mempalace_command, seconds, work)

    async def _remove(self, palace: "Palace", filed: Sequence[Filed], withdrawn: set[str]) -> None:
        for session in _to_remove(filed, withdrawn):
            await palace.call("delete_by_source", source_file=_SOURCE + session, dry_run=False)
            self._log.append(Filed(what="removal", key=session))

    async def _file(self, palace: "Palace", batches: Sequence[Batch]) -> None:
        # Half of the visit, so that a slow palace is still searched.
        deadline = time.monotonic() + self._learner.problems.seconds_left() * VISIT_SHARE / 2
        place = {"wing": f"wing_{self._agent}", "room": "conversations", "added_by": "agentctl"}
        for session, drawers, is_whole in batches:
            done: list[str] = []
            try:
                for digest, text in drawers.items():
                    if time.monotonic() > deadline:
                        return
                    source = _SOURCE + session.session_id
                    await palace.call("add_drawer", content=text, source_file=source, **place)
                    done.append(digest)
            finally:
                until = session.timestamp if is_whole and len(done) == len(drawers) else ""
                if done or until:
                    key = session.session_id
                    entry = Filed(what="session", key=key, drawers=tuple(done), until=until)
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


def _to_remove(filed: Sequence[Filed], withdrawn: set[str]) -> list[str]:
    removed = {entry.key for entry in filed if entry.what == "removal"}
    return sorted({it.key for it in filed if it.drawers} & withdrawn - removed)


async def _search(palace: "Palace", row: CandidateRow, withdrawn: set[str]) -> list[str]:
    """All of the palace, since the agent may file notes of its own, but not this one's evidence."""
    query = redact(f"{row.title}. {row.idea}")[:_QUERY_CHARS]
    options: dict[str, Any] = {"limit": _HITS_ASKED_FOR, "max_distance": MAX_DISTANCE}
    reply = await palace.read("search", query=query, **options)
    hits = msgspec.convert(reply.get("results", []), list[_Hit])
    barred = {_SOURCE + it for it in (*withdrawn, *(each.session_id for each in row.evidence))}
    texts = (hit.text for hit in hits if hit.source_path not in barred and hit.room != "diary")
    return [redact(text)[:DRAWER_CHARS] for text in texts][:MOST_EARLIER]


def _screened(learner: Learner, night: Dream) -> Dream:
    """An earlier night may name a lesson or a candidate of a project that is now excluded."""
    if not (screen := learner.screen):
        return night
    passed = {None, *(row.id for row in learner.screened(learner.candidates().rows(redacts=False)))}
    names = {name for _, name in screen.lessons}
    kept = (it for it in night.outcomes if it.candidate in passed and it.name not in names)
    return replace(night, outcomes=tuple(kept))


def _facts(learner: Learner) -> dict[tuple[str, str], str]:
    """Each with its time. From the journal, which also has the skills that a person adopted."""
    home, problems = learner.home.path, learner.problems
    screen, excluded = learner.screen, learner.excluded_sessions()
    gaps = gap_log(home).read(problems) if excluded else ()
    hidden = {entry.gap for entry in gaps if not excluded.isdisjoint(entry.sessions)}
    facts = {
        ("recurring_issue", entry.recurring.replace("\0", " ")[:_NAME_CHARS]): entry.at
        for entry in gap_log(home).read(problems)
        if entry.recurring and entry.gap not in hidden
    }
    facts |= {
        ("authored_skill", change.name): change.at
        for change in done_changes(home, problems)
        if change.kind == "skill" and change.action in ("create", "merge")
        if not (screen and (change.runtime, change.name) in screen.lessons)
    }
    withdrawn = Withdrawn(home, problems)
    return {fact: at for fact, at in facts.items() if not withdrawn.is_quoted_in(fact[1])}
