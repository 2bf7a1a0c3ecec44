"""`usage`: one home's tokens and dollars, in groups. `usage_groups.py` joins many agents'."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache
from operator import attrgetter
from typing import Any

from agentctl.core.home import Home
from agentctl.core.problems import Problems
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


def tallies(home: Home, query: Usage, problems: Problems) -> list[Tally]:
    """With the costs that hold now."""
    history, gone = History(home, problems, query.since), Gone(home, problems, query.since)
    holdings = holdings_of(history, gone.find, query.since, query.until)
    live = [tally for it in holdings for tally in it.tallies]
    return repriced(home, [*live, *gone.tallies()], problems)


def grouped(home: Home, found: Iterable[Tally], query: Usage, problems: Problems) -> list[UsageRow]:
    shown = cache(redact) if query.redact else str
    jobs, day_of = SessionJobs(home, problems), day_finder(query.utc_offsets)
    finders: dict[str, Callable[[Tally], str | None]] = {
        "day": lambda it: day_of(it.timestamp),
        "job": lambda it: it.job or jobs.of(it.runtime, it.session_id),
    }
    fields = fields_of(query.by)
    wanted = [finders.get(field) or attrgetter(field) for field in fields]
    groups: dict[tuple[Any, ...], list[Tally]] = defaultdict(list)
    for tally in found:
        # Before they are grouped, or two rows could show the same keys.
        groups[tuple([shown(key) if (key := of(tally)) else None for of in wanted])].append(tally)
    return [
        with_cost(
            UsageRow(
                agent=home.agent,
                **dict(zip(fields, keys, strict=True)),
                sessions=len({(it.runtime, it.session_id) for it in group}),
            ),
            group,
            [it.cost_usd or 0 for it in group],
            {shown(it.model) or NO_MODEL for it in group if it.cost_usd is None},
        )
        for keys, group in groups.items()
    ]
