"""What one home's journal and files say of the loop. Each part is read once, if it is needed."""

import re
import time
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from functools import cached_property
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from agentctl.core.errors import AgentctlError
from agentctl.core.home import Home
from agentctl.core.problems import Problem, Problems
from agentctl.core.redaction import redact
from agentctl.core.times import from_epoch, horizon
from agentctl.learn.schedule import last_scheduled
from agentctl.model.budget import recent_calls
from agentctl.runtimes import RUNTIMES
from agentctl.runtimes.transcripts import Transcript
from agentctl.search.history import History
from agentctl.store.applied import read_record, record_path
from agentctl.store.environment import effective, env_path
from agentctl.store.heartbeats import changed_at
from agentctl.store.journal.changes import LessonChange, done_changes
from agentctl.store.journal.diary import Dream, diary
from agentctl.store.journal.reviews import ReviewEnd, review_ends
from agentctl.store.journal.skill_states import watch_log
from agentctl.store.journal.spend import SpentCall
from agentctl.store.journal.verdicts import verdict_log
from agentctl.store.ledger.settings import Settings, settings_from
from agentctl.store.pauses import all_pauses, current_pause
from agentctl.store.thinking import Failures, read
from agentctl.store.withdrawn import Withdrawn
from agentctl.verbs import skills, thinking
from agentctl.verbs.candidates import Candidates
from agentctl.verbs.health_rows import ErrorSource, LoopError, PauseInfo
from agentctl.verbs.lesson_rows import LessonRow
from agentctl.verbs.lessons import lessons_of
from agentctl.verbs.queries import ListSkills, ListThinking
from agentctl.verbs.rows import CandidateRow, SkillRow
from agentctl.verbs.run_rows import ThinkRow
from agentctl.verbs.skill_uses import add_usage

# The hourly line makes up for a missed start, and the diary is written at the end of a run.
GRACE_SECONDS = 2 * 3600

_CRASH = "internal"


class Tally(NamedTuple):
    times: list[str]
    statuses: Counter[str]
    waiting: set[str]


class Facts:
    def __init__(
        self, home: Home, problems: Problems, redacts: bool, is_thorough: bool = False
    ) -> None:
        self._is_thorough = is_thorough
        self.home, self.problems, self.redacts = home, problems, redacts
        self.shown = redact if redacts else str
        self.settings = Settings()
        # The runtimes that apply has put a hook in.
        self.hooked: list[str] = []
        # The latest scheduled dream-cycle that has had time to end.
        self.due: str | None = None
        self.bad_settings: AgentctlError | None = None
        try:
            recorded = dict.fromkeys(it.runtime for it in read_record(home.path))
            self.hooked = [name for name in recorded if name in RUNTIMES]
            self.home = replace(home, env=effective(home.path, home.env, home.agent))
            self.settings = settings_from(self.home.env)
            self.due = _night_due(self.settings)
        except AgentctlError as error:
            self.bad_settings = error

    def command(self, words: str) -> str:
        """One that changes something, as whoever looks after this agent would type it."""
        sudo = "" if self.home.agent == "self" else "sudo "
        return f"`{sudo}agentctl {words.replace('AGENT', self.home.agent)}`"

    def personal(self, fix: str) -> str:
        """A hint that was worded for any agent, as it applies to this one."""
        change = self.command("agents ")[:-1]
        named = fix.replace("`agentctl agents ", change).replace(" AGENT ", f" {self.home.agent} ")
        return self.shown(named)

    @property
    def has_budget(self) -> bool:
        return bool(self.settings.daily_calls and self.settings.daily_tokens)

    @cached_property
    def pause(self) -> PauseInfo | None:
        if not (it := current_pause(self.home.path)):
            return None
        reason = it.reason and self.shown(it.reason)
        return PauseInfo(by=it.by, at=it.at, reason=reason, as_root=it.as_root)

    @cached_property
    def unpaused_at(self) -> str:
        """A time that a wrong clock has put in the future must not excuse every night till then."""
        ends = (it.until or "" for it in all_pauses(self.home.path))
        return max((it for it in ends if it <= from_epoch(time.time())), default="")

    @cached_property
    def hooked_at(self) -> str:
        return changed_at(record_path(self.home.path)) or ""

    @cached_property
    def settings_at(self) -> str:
        return changed_at(env_path(self.home.path)) or ""

    @cached_property
    def history(self) -> History:
        return History(self.home, self.problems)

    @property
    def transcripts(self) -> list[Transcript]:
        """Newest first."""
        return self.history.transcripts

    @cached_property
    def last_session(self) -> str | None:
        times = (from_epoch(it.mtime) for it in self.transcripts)
        return next((at for at in times if at < horizon()), None)

    @cached_property
    def withdrawn(self) -> Withdrawn:
        return Withdrawn(self.home.path, self.problems)

    @cached_property
    def _reviews(self) -> tuple[list[str], list[ReviewEnd]]:
        times, kept = [], {}
        latest: defaultdict[str, deque[tuple[int, ReviewEnd]]] = defaultdict(
            lambda: deque(maxlen=2)
        )
        for number, review in enumerate(review_ends(self.home.path).read(self.problems)):
            # A night's review says nothing of whether the hook's are failing.
            if not review.at_night:
                latest[review.runtime].append((number, review))
            if review.error:
                kept[number] = review
            else:
                times.append(review.at)
        kept.update(pair for pairs in latest.values() for pair in pairs)
        return times, [kept[number] for number in sorted(kept)]

    @property
    def review_times(self) -> list[str]:
        """Of those that did not fail."""
        return self._reviews[0]

    @property
    def reviews(self) -> list[ReviewEnd]:
        """Those that failed, and each runtime's last two. Oldest first."""
        return self._reviews[1]

    @cached_property
    def dreams(self) -> list[Dream]:
        """Without their outcomes, which are most of the diary."""
        latest = horizon()
        dreams = diary(self.home.path).read(self.problems)
        return [replace(it, outcomes=()) for it in dreams if it.at < latest]

    @cached_property
    def calls(self) -> list[SpentCall]:
        """Those of the last few days, newest first."""
        return recent_calls(self.home.path, self.problems)

    @cached_property
    def changes(self) -> list[LessonChange]:
        return done_changes(self.home.path, self.problems)

    @cached_property
    def candidates(self) -> Candidates:
        return Candidates(self.home, self.problems, withdrawn=self.withdrawn)

    @cached_property
    def tally(self) -> Tally:
        """One pass over the candidates, which may be too many to hold."""
        tally = Tally([], Counter(), set())
        for row in self.candidates.rows(redacts=False):
            tally.times.append(row.created_at)
            tally.statuses[row.status] += 1
            if row.status in ("staged", "needs_review"):
                tally.waiting.add(row.id)
        return tally

    @cached_property
    def waiting(self) -> list[tuple[str, CandidateRow]]:
        """The candidates that wait for a person, each with the time that it began to."""
        ids, verdicts = self.tally.waiting, verdict_log(self.home.path).read(self.problems)
        began = {it.candidate: it.at for it in verdicts if it.candidate in ids}
        rows = self.candidates.rows(ids=ids, redacts=self.redacts)
        return [(began.get(row.id, row.created_at), row) for row in rows]

    @cached_property
    def lessons(self) -> list[LessonChange]:
        """The change that first put each learned skill or memory in effect."""
        first: dict[tuple[str, str, str], LessonChange] = {}
        for change in self.changes:
            if change.action in ("create", "merge"):
                first.setdefault((change.kind, change.runtime, change.name), change)
        return list(first.values())

    @cached_property
    def outcomes(self) -> list[LessonRow]:
        """Of the lessons in place. Which sessions to leave out is not known with bad settings."""
        if self.bad_settings:
            return []
        return lessons_of(
            self.home,
            self.problems,
            self.redacts,
            only_in_place=True,
            counts_unread=self._is_thorough,
        )

    @cached_property
    def skills(self) -> list[SkillRow]:
        """Archived ones first. Those that an agent wrote have their uses. None is redacted."""
        # Why a runtime drops a skill is for `doctor` to say.
        quiet = Problems(self.home.agent, self.problems.seconds_left())
        rows = [
            row
            for state in ("archived", None)
            for row in skills.run(self.home, ListSkills(state=state, redact=False), quiet)
        ]
        for error in quiet.errors:
            self.problems.add(error)
        learned = [row for row in rows if row.created_by]
        add_usage(self.home, learned, self.problems, self._uses_journaled_until())
        return rows

    @cached_property
    def thinking(self) -> list[ThinkRow]:
        """Newest first."""
        runs = thinking.run(self.home, ListThinking(redact=self.redacts), self.problems)
        return sorted(runs, key=attrgetter("started"), reverse=True)

    def errors_since(self, since: str) -> list[LoopError]:
        """Oldest first."""
        errors = [
            LoopError(at=at, source=source, type=kind, message=self.shown(message))
            for at, source, kind, message in self._errors()
            if at >= since
        ]
        return sorted(errors, key=attrgetter("at"))

    def _errors(self) -> Iterator[tuple[str, ErrorSource, str, str]]:
        for review in self.reviews:
            if error := review.error:
                yield review.at, "review", _type_of(error), self.withdrawn.problem(error).message
        for dream in self.dreams:
            for error in dream.errors:
                yield dream.at, "dream", _type_of(error), self.withdrawn.problem(error).message
        for run in (it for it in self.thinking if it.session_id not in self.withdrawn.sessions):
            with self.problems.reading(run.path):
                for it in read(Path(run.path), Failures).failures:
                    yield it.at, "think", it.type if it.code == _CRASH else it.code, it.message

    def _uses_journaled_until(self) -> str | None:
        """Each night copies the uses to the journal, so only later transcripts need a look."""
        log, latest = watch_log(self.home.path), horizon()
        watches = {it.runtime: it.at for it in log.read(self.problems) if it.at < latest}
        return min(watches.values(), default=self.lessons[0].at if self.lessons else None)


def _night_due(settings: Settings) -> str | None:
    grace = GRACE_SECONDS + settings.tune_nightly * settings.tune_minutes * 60
    return last_scheduled(settings.dream_schedule, time.time() - grace)


def _type_of(error: Problem) -> str:
    crash = error.code == _CRASH and re.search(r"unexpected (\w+): ", error.message)
    return crash[1] if crash else error.code
