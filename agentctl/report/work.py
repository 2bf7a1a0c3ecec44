"""Adds up the agents' own work for the page: what it cost, and how their jobs ran."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from agentctl.report.charts import Bars, Span, bars
from agentctl.verbs.health_rows import JobState
from agentctl.verbs.report_rows import JobHistory, ReportRow
from agentctl.verbs.usage_groups import joined
from agentctl.verbs.usage_rows import UsageRow

MOST_RANKED = 50


class Ranked(NamedTuple):
    name: str | None
    sums: UsageRow


class Job(NamedTuple):
    agent: str
    state: JobState
    # `failing`, `overdue`, `not run yet`, or what became of its last run.
    standing: str
    history: JobHistory
    spent: UsageRow | None

    @property
    def is_troubled(self) -> bool:
        return self.standing in ("failing", "overdue")


def tokens_of(it: UsageRow) -> int:
    return it.input_tokens + it.output_tokens + it.cache_read_tokens + it.cache_write_tokens


def _sum(rows: Iterable[UsageRow]) -> UsageRow:
    return joined(UsageRow(agent="all"), list(rows))


class Work:
    def __init__(self, rows: Sequence[ReportRow], span: Span) -> None:
        self._span = span
        self._spends = {row.agent: row.work_spend for row in rows if row.work_spend}
        self.total = _sum(it.total for it in self._spends.values())
        self.tokens = tokens_of(self.total)
        self.partial = [agent for agent, it in self._spends.items() if it.is_partial]
        self.uncounted = [row.agent for row in rows if not row.work_spend]
        self.jobs = sorted(
            (job for row in rows for job in _jobs_of(row)),
            key=lambda it: (not it.is_troubled, -it.state.failures, it.agent, it.state.job),
        )

    def weight(self, it: UsageRow) -> float:
        """Where nothing has a price, the charts are of tokens."""
        return it.priced_usd if self.total.priced_usd else tokens_of(it)

    def daily(self) -> Bars:
        days = (
            (str(it.day), self.weight(it)) for each in self._spends.values() for it in each.days
        )
        return bars({"spent": self._span.totals(days)})

    def ranked(self, key: str) -> list[Ranked]:
        """By `agent`, `project` or `model`, the dearest first."""
        groups: dict[str | None, list[UsageRow]] = defaultdict(list)
        for agent, spend in self._spends.items():
            parts = {"agent": [spend.total], "project": spend.projects, "model": spend.models}
            for it in parts[key]:
                groups[agent if key == "agent" else getattr(it, key) or None].append(it)
        found = (Ranked(name, _sum(rows)) for name, rows in groups.items())
        used = (it for it in found if it.sums.sessions)
        return sorted(used, key=lambda it: (-it.sums.priced_usd, -tokens_of(it.sums)))[:MOST_RANKED]

    def tokens_beyond(self, ranked: Sequence[Ranked]) -> int:
        return self.tokens - sum(tokens_of(it.sums) for it in ranked)

    def runs(self, job: Job) -> Bars:
        series = {"broken": job.history.failed, "ok": job.history.ok}
        return bars({name: self._span.totals(days.items()) for name, days in series.items()})


def _jobs_of(row: ReportRow) -> Iterator[Job]:
    histories = {(it.scheduler, it.job): it for it in row.job_runs}
    spent = {it.job: it for it in row.work_spend.jobs} if row.work_spend else {}
    for it in row.status.jobs:
        none = JobHistory(job=it.job, scheduler=it.scheduler)
        trouble = "failing" if it.failures else "overdue" if it.overdue_since else None
        standing = trouble or it.last_status or "not run yet"
        history = histories.get((it.scheduler, it.job), none)
        yield Job(row.agent, it, standing, history, spent.get(it.job))


def dates_of(row: ReportRow) -> Iterator[str]:
    """Each on which its work cost something, or a job ran."""
    yield from (str(it.day) for it in row.work_spend.days) if row.work_spend else ()
    yield from (date for it in row.job_runs for date in (*it.ok, *it.failed))
