"""The agent that is learning, as each stage of the loop sees it."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from heapq import nlargest
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from agentctl.core.errors import AgentctlError
from agentctl.core.home import Home, Narrowing
from agentctl.core.locks import locked
from agentctl.core.problems import Problems
from agentctl.core.projects import Folders
from agentctl.core.redaction import redact
from agentctl.fleet.local import home_of
from agentctl.model.spender import Spender
from agentctl.runtimes import RUNTIMES, folders_of, shared_runtime_of
from agentctl.store.applied import read_record
from agentctl.store.journal.diary import PlannedCalls
from agentctl.store.journal.withdrawals import withdrawn_sessions
from agentctl.store.ledger.roster import Roster, own_member
from agentctl.store.pauses import Paused
from agentctl.verbs.answer import Answer
from agentctl.verbs.rows import CandidateRow
from agentctl.verbs.table import answer, make_query

if TYPE_CHECKING:
    from agentctl.learn.screen import Screen
    from agentctl.verbs.candidates import Candidates
RUN_SECONDS = 600
# Long enough that a second run adds nothing, and short enough for one that caught up late.
NIGHT = timedelta(hours=12)


class Learner(Spender):
    def __init__(self, home: Home, *, seconds: float = RUN_SECONDS, dry_run: bool = False) -> None:
        """A dry run must write nothing."""
        super().__init__(replace(home, is_owners_only=True), seconds)
        self.dry_run = dry_run
        # What it is to learn from. `home` stays whole, as exclusions and accounts need all of it.
        self.narrowing = Narrowing()
        # By login and model, why a call failed in this run.
        self.outages: dict[tuple[object, str | None], AgentctlError] = {}
        self.planned: list[PlannedCalls] = []
        self._screen: Screen | None = None

    @property
    def screen(self) -> "Screen | None":
        """None unless some project is excluded, or the agent may serve many people."""
        folders = self.settings.exclude_projects
        if not (folders or shared_runtime_of(self.home)):
            return None
        if not (self._screen and self._screen.folders == folders):
            from agentctl.learn.screen import Screen

            self._screen = Screen(replace(self.home, is_one_folder=False), folders)
        return self._screen

    def excluded_sessions(self) -> frozenset[str]:
        return screen.sessions(self.home) if (screen := self.screen) else frozenset()

    def barred_sessions(self) -> set[str]:
        """Those that nothing may be learned from: the withdrawn, the excluded and others'."""
        return withdrawn_sessions(self.home.path, self.problems) | self.excluded_sessions()

    def why_off(self) -> str | None:
        """Why `status` says that learning is off, if it does."""
        if not read_record(self.home.path):
            return "it has not been applied, or was removed"
        if not (self.settings.daily_calls and self.settings.daily_tokens):
            return "its daily budget is 0"
        return None

    def candidates(self) -> "Candidates":
        """A damaged line is for composing to report, and not for each reader. It has
        those of excluded projects too, so what leaves this process is `screened` first."""
        from agentctl.verbs.candidates import Candidates

        self.problems.check_deadline()
        return Candidates(self.home, Problems(self.home.agent, self.problems.seconds_left()))

    def most_seen(self, candidates: "Candidates", count: int) -> list[CandidateRow]:
        """Of the pending ones. Only these are redacted, which is most of a row's cost."""
        pending = self._narrowed(self.screened(candidates.rows("pending", redacts=False)))
        ids = {row.id for row in nlargest(count, pending, key=lambda row: row.count)}
        return sorted(self.screened(candidates.rows(ids=ids)), key=lambda row: -row.count)

    def _narrowed(self, rows: Iterable[CandidateRow]) -> Iterator[CandidateRow]:
        to = self.narrowing
        folders = Folders([self.home.expand(to.project)]) if to.project else None
        for row in rows:
            first = min((it.said_at for it in row.evidence if it.said_at), default=row.created_at)
            is_there = not folders or folders.covers(row.cwd)
            if is_there and to.runtime in (None, row.runtime) and not to.is_late(first):
                yield row

    def screened(self, rows: Iterable[CandidateRow]) -> Iterable[CandidateRow]:
        """As `ask` would give them."""
        if not (screen := self.screen):
            return rows
        hidden = screen.sessions(self.home)
        return (passed for row in rows for passed in screen.passed([row], hidden))

    def ask(self, verb: str, /, **options: Any) -> Answer[Any]:
        """The loop has no reader of its own, and sees nothing here of an excluded project. An
        answer with `errors` may be missing items."""
        if not (screen := self.screen):
            return self.ask_unscreened(verb, **options)
        hidden = screen.sessions(self.home)
        with self.within(replace(self.home, hidden_sessions=hidden)):
            found = self.ask_unscreened(verb, **options)
        items = screen.passed(found.items, hidden)
        if verb.startswith("ws."):
            top = Path(options.get("workspace") or self.home.workspace)
            items = [it for it in items if not screen.excluded.covers(str(top / it.path))]
        return replace(found, items=items)

    def ask_unscreened(
        self,
        verb: str,
        /,
        *,
        workspace: str | None = None,
        timeout: float = RUN_SECONDS / 2,
        **options: object,
    ) -> Answer[Any]:
        """For what goes to no model: ageing, and a person's curation."""
        self.problems.check_deadline()
        timeout = min(timeout, max(0.001, self.problems.seconds_left()))
        home = replace(self.home, workspace=Path(workspace)) if workspace else self.home
        return answer(home, make_query(verb, {**options, "timeout": timeout}))

    def folder_of(self, runtime: str, sessions: Sequence[str], lesson: Path | None = None) -> Home:
        """The account or profile that holds the lesson, else the first of these sessions that is
        left, else the one that this process was started in."""
        if runtime not in RUNTIMES:
            return self.home
        folders = folders_of(RUNTIMES[runtime], self.home)
        if len(folders) == 1:
            return self.home
        # The nearest, since a profile lies inside the default one.
        roots = {it.runtime_home: it for it in folders}
        for parent in lesson.parents if lesson else ():
            if parent in roots:
                return roots[parent]
        from agentctl.search.history import History

        history = History(replace(self.home, runtime=runtime), Problems(self.home.agent))
        for session in filter(None, sessions):
            for transcript in history.transcripts:
                if history.session_id(transcript) == session:
                    return history.folder_of(transcript)
        return folders[0]

    def sessions_outside(self, folder: Home) -> set[str]:
        """Those of the runtime's other accounts, which must not go out on this one's login."""
        if not folder.is_one_folder:
            return set()
        from agentctl.search.history import History

        def ids_in(home: Home) -> set[str]:
            history = History(home, Problems(home.agent))
            return set(map(history.session_id, history.transcripts))

        return ids_in(replace(self.home, runtime=folder.runtime)) - ids_in(folder)

    @contextmanager
    def within(self, folder: Home) -> Iterator[None]:
        """Meanwhile it reads and writes only that folder, and calls the model with its login."""
        whole, self.home = self.home, folder
        try:
            yield
        finally:
            self.home = whole

    @contextmanager
    def for_tuning(self) -> Iterator[None]:
        """Tuning has a lock and a clock of its own. The run's clock stands still meanwhile."""
        left = self.problems.seconds_left()
        self.problems.restart_clock(self.settings.tune_minutes * 60)
        try:
            with locked(self.home.path, "tune", wait=0):
                yield
        finally:
            self.problems.restart_clock(left)

    @contextmanager
    def reporting(self, what: str = "", unless: tuple[type[Exception], ...] = ()) -> Iterator[None]:
        """A failure is reported, and the run goes on after this block. A pause ends the run."""
        try:
            yield
        except Paused:
            raise
        except unless:
            raise
        except Exception as error:
            if self.home.env.get("AGENTCTL_DEBUG") == "1" and not isinstance(error, AgentctlError):
                raise
            known = AgentctlError.unexpected(error)
            message = redact(f"{what}: {known.message}" if what else known.message)
            self.problems.error(AgentctlError(message, hint=known.hint, code=known.code))


def own_home() -> Home:
    base = Home.of_caller()
    return with_settings(home_of(own_member(Roster(), base.path), base))


def with_settings(home: Home) -> Home:
    from agentctl.store.environment import effective

    return replace(home, env=effective(home.path, home.env, home.agent))
