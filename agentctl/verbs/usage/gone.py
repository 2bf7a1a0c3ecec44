"""What the journal knows of transcripts that are gone.

A line of the journal stands aside while its session's transcripts hold all its replies. Otherwise
it counts, and no transcript's copy of those replies does. So each reply counts once.

The journal only grows, so its lines are read a second time and never kept.
"""

import os
from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain

from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.core.projects import Folders
from agentctl.core.times import from_epoch, to_epoch
from agentctl.store.journal.usage import MARK_BYTES, Used, usage_log, usage_logs
from agentctl.verbs.usage.tallies import Held, Holding
from agentctl.verbs.usage_rows import Tally

QUARTER_SECONDS = 15 * 60


class Gone:
    def __init__(self, home: Home, problems: Problems, since: str | None = None) -> None:
        self._home, self._problems, self._since = home, problems, since or ""
        # A line is known by its first mark. These are of all the lines.
        self.firsts: set[bytes] = set()
        # By month, those of the lines that count.
        self._counting: dict[str, list[bytes]] = {}
        # By folder, where that was another: a worktree that is removed no longer says whose it was.
        self._projects: dict[str, str] = {}

    def find(self, held: Held) -> Iterator[Sequence[int]]:
        """Settles which lines count, and gives the marks of each."""
        marks_of = lru_cache(1)(lambda session: set(chain.from_iterable(held.get(session, ()))))
        self._counting, self.firsts = defaultdict(list), set()
        with self._problems.until_timeout():
            for month, entry in self._read():
                # A night that was killed may have left an older line in an earlier month.
                if (first := entry.marks[:MARK_BYTES]) in self.firsts:
                    continue
                self.firsts.add(first)
                if entry.cwd and entry.project and entry.project != entry.cwd:
                    self._projects.setdefault(entry.cwd, entry.project)
                marks, session = array("q", entry.marks), (entry.runtime, entry.session_id)
                if marks not in held.get(session, ()) and not marks_of(session).issuperset(marks):
                    self._counting[month].append(first)
                    yield marks

    def _read(self) -> Iterator[tuple[str, Used]]:
        for month, log in usage_logs(self._home.path, self._problems).items():
            if month >= self._since[:7]:
                self._problems.check_deadline()
                yield from ((month, it) for it in log.read(self._problems))

    def entries(self, month: str) -> Iterator[Used]:
        """The lines that count. No night moves one of these to another month."""
        if wanted := set(self._counting.get(month, ())):
            for entry in usage_log(self._home.path, month).read(self._problems):
                if (first := entry.marks[:MARK_BYTES]) in wanted:
                    wanted.remove(first)
                    yield entry

    def restore_projects(self, holdings: Sequence[Holding]) -> None:
        """Of the transcripts that are there, but whose folders are not."""
        for it in holdings:
            if it.cwd in self._projects and not os.path.exists(it.cwd):
                for tally in it.tallies:
                    tally.project = self._projects[it.cwd]

    def tallies(self) -> Iterator[Tally]:
        """A quarter counts if it lies wholly within the span that is asked about."""
        until = self._home.narrowing.until
        first = to_epoch(self._since) if self._since else 0
        last = to_epoch(until) if until else float("inf")
        time_of, is_cut = lru_cache(4096)(from_epoch), False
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

    def _wanted(self) -> Iterator[Used]:
        home, problems = self._home, self._problems
        runtimes = {home.runtime, home.narrowing.runtime} - {None}
        project = home.narrowing.project
        covers = Folders([home.expand(project)]).covers if project else None
        with problems.until_timeout():
            for month in self._counting:
                problems.check_deadline()
                for it in self.entries(month):
                    if not runtimes <= {it.runtime} or it.session_id in home.hidden_sessions:
                        continue
                    # A worktree that was removed is known only by its project.
                    if not covers or covers(it.cwd) or covers(it.project):
                        yield it
