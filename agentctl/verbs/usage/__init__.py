"""`usage`: one home's tokens and dollars, in groups. `usage_groups.py` joins many agents'."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import chain
from operator import attrgetter
from typing import Any

from msgspec.structs import replace

from agentctl.core.home import Home
from agentctl.core.problems import UNKNOWN_PROJECT, Problems
from agentctl.core.projects import Folders
from agentctl.core.redaction import redact
from agentctl.search.history import History
from agentctl.search.session_jobs import SessionJobs
from agentctl.verbs.queries import Usage
from agentctl.verbs.usage.gone import Gone
from agentctl.verbs.usage.prices import repriced
from agentctl.verbs.usage.tallies import holdings_of
from agentctl.verbs.usage_keys import day_finder, fields_of
from agentctl.verbs.usage_rows import NO_MODEL, Tally, UsageRow, with_cost


def run(home: Home, query: Usage, problems: Problems) -> list[UsageRow]:
    return grouped(home, tallies(home, query, problems), query, problems)


def tallies(home: Home, query: Usage, problems: Problems) -> Iterator[Tally]:
    """With the costs that hold now."""
    history, gone = History(home, problems, query.since), Gone(home, problems, query.since)
    if project := home.narrowing.project:
        return repriced(home, _of_project(project, history, gone, query), problems)
    return repriced(home, chain(_live(history, gone, query), gone.tallies()), problems)


def _live(history: History, gone: Gone, query: Usage) -> list[Tally]:
    holdings = holdings_of(history, gone.find, query.since, query.until)
    gone.restore_projects(holdings)
    return [tally for it in holdings for tally in it.tallies]


def _of_project(project: str, inside: History, gone: Gone, query: Usage) -> Iterator[Tally]:
    """The other projects are read too: one may have paid for what a fork in this one copied."""
    home, problems = inside.home, inside.problems
    sessions = {(it.runtime, inside.session_id(it)) for it in inside.transcripts}
    everywhere = replace(home, narrowing=replace(home.narrowing, project=None))
    history = History(everywhere, problems, query.since)
    runtimes = {runtime for runtime, _ in sessions}
    history.transcripts = [it for it in history.transcripts if it.runtime in runtimes]
    covers = Folders([home.expand(project)]).covers
    live = _live(history, gone, query)
    yield from (it for it in live if (it.runtime, it.session_id) in sessions or covers(it.project))
    journaled = gone.tallies()
    if first := next(journaled, None):
        for problem in problems.take():
            if problem.code != UNKNOWN_PROJECT:
                problems.add(problem)
        yield from chain([first], journaled)


class _Group:
    """Sums, since years of tallies are too many to keep."""

    __slots__ = ("dollars", "row", "sessions", "unpriced")

    def __init__(self) -> None:
        self.row, self.dollars = UsageRow(agent=""), array("d")
        self.sessions: set[tuple[str, str]] = set()
        self.unpriced: set[str] = set()

    def add(self, it: Tally) -> None:
        row = self.row
        row.input_tokens += it.input_tokens
        row.output_tokens += it.output_tokens
        row.cache_read_tokens += it.cache_read_tokens
        row.cache_write_tokens += it.cache_write_tokens
        self.sessions.add((it.runtime, it.session_id))
        if it.cost_usd is not None:
            self.dollars.append(it.cost_usd)
        else:
            self.unpriced.add(it.model)


def grouped(home: Home, found: Iterable[Tally], query: Usage, problems: Problems) -> list[UsageRow]:
    shown = cache(redact) if query.redact else str
    jobs, day_of = SessionJobs(home, problems), day_finder(query.utc_offsets)
    finders: dict[str, Callable[[Tally], str | None]] = {
        "day": lambda it: day_of(it.timestamp),
        "job": lambda it: it.job or jobs.of(it.runtime, it.session_id),
    }
    fields = fields_of(query.by)
    wanted = [finders.get(field) or attrgetter(field) for field in fields]
    groups: dict[tuple[Any, ...], _Group] = defaultdict(_Group)
    for tally in found:
        # Before they are grouped, or two rows could show the same keys.
        groups[tuple([shown(key) if (key := of(tally)) else None for of in wanted])].add(tally)
    return [
        with_cost(
            UsageRow(
                agent=home.agent,
                **dict(zip(fields, keys, strict=True)),
                sessions=len(group.sessions),
            ),
            [group.row],
            group.dollars,
            {shown(model) or NO_MODEL for model in group.unpriced},
        )
        for keys, group in groups.items()
    ]
