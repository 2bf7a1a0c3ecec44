"""What the journal knows of transcripts that are gone.

A line of the journal stands aside while its session's transcripts hold all its replies. Otherwise
it counts, and no transcript's copy of those replies does. So each reply counts once.
"""

from array import array
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from itertools import chain

from agentctl.core.home import Home
from agentctl.core.problems import UNKNOWN_PROJECT, Problems
from agentctl.core.projects import Folders
from agentctl.core.times import from_epoch, to_epoch
from agentctl.store.journal.usage import MARK_BYTES, Used, usage_logs
from agentctl.verbs.usage.tallies import Held
from agentctl.verbs.usage_rows import Tally

QUARTER_SECONDS = 15 * 60


class Gone:
    def __init__(self, home: Home, problems: Problems, since: str | None = None) -> None:
        self._home, self._problems, self._since = home, problems, since or ""
        self.entries: list[Used] = []
        # By folder, where that was another: a worktree that is removed no longer says whose it was.
        self.projects: dict[str, str] = {}

    def find(self, held: Held) -> Iterator[Sequence[int]]:
        """Fills `entries`, and gives the marks of each."""
        marks_of = lru_cache(1)(lambda session: set(chain.from_iterable(held.get(session, ()))))
        self.entries, firsts = [], set()
        with self._problems.until_timeout():
            for entry in self._read():
                # A night that was killed may have left an older line in an earlier month.
                if (first := entry.marks[:MARK_BYTES]) in firsts:
                    continue
                firsts.add(first)
                if entry.cwd and entry.project and entry.project != entry.cwd:
                    self.projects.setdefault(entry.cwd, entry.project)
                marks, session = array("q", entry.marks), (entry.runtime, entry.session_id)
                if marks not in held.get(session, ()) and not marks_of(session).issuperset(marks):
                    self.entries.append(entry)
                    yield marks

    def _read(self) -> Iterator[Used]:
        for month, log in usage_logs(self._home.path, self._problems).items():
            if month >= self._since[:7]:
                self._problems.check_deadline()
                yield from log.read(self._problems)

    def tallies(self) -> Iterator[Tally]:
        """A quarter counts if it lies wholly within the span that is asked about."""
        until = self._home.narrowing.until
        first = to_epoch(self._since) if self._since else 0
        last = to_epoch(until) if until else float("inf")
        time_of, is_cut = cache(from_epoch), False
        for entry in self._wanted():
            for it in entry.quarters:
                end = it.start + QUARTER_SECONDS - 1
                if it.start < first or end > last:
                    is_cut = is_cut or (first <= end and it.start <= last)
                else:
                    yield Tally(
                        runtime=entry.runtime,
                        session_id=entry.session_id,
                        project=entry.project,
                        job=entry.job,
                        model=it.model,
                        provider=it.provider,
                        timestamp=time_of(it.start),
                        input_tokens=it.counts[0],
                        output_tokens=it.counts[1],
                        cache_read_tokens=it.counts[2],
                        cache_write_tokens=it.counts[3],
                        hour_write_tokens=it.counts[4],
                        cost_usd=it.cost_usd,
                        is_own_cost=it.is_own_cost,
                    )
        if is_cut:
            self._problems.warn(
                "rounded_time",
                "a deleted transcript's tokens are known by the quarter of an hour: "
                "those of a quarter that --since or --until cuts are left out",
            )

    def _wanted(self) -> list[Used]:
        home, problems = self._home, self._problems
        runtimes = {home.runtime, home.narrowing.runtime} - {None}
        entries = [
            it
            for it in self.entries
            if runtimes <= {it.runtime} and it.session_id not in home.hidden_sessions
        ]
        if not (entries and home.narrowing.project):
            return entries
        covers = Folders([home.expand(home.narrowing.project)]).covers
        # A worktree that was removed is known only by its project.
        if entries := [it for it in entries if covers(it.cwd) or covers(it.project)]:
            for problem in problems.take():
                if problem.code != UNKNOWN_PROJECT:
                    problems.add(problem)
        return entries
