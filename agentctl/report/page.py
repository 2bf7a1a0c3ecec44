"""Adds up the agents' rows, and fills the templates.

Whatever an agent sent is escaped, and the policy would stop it if not.
"""

import base64
import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from hashlib import sha256
from importlib.resources import files
from operator import attrgetter
from typing import Any, NamedTuple, get_args

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from msgspec.structs import asdict

from agentctl.core.figures import age, ago, counted, dollars, short_count
from agentctl.core.times import now
from agentctl.core.visible import escape
from agentctl.health.alerts import alerts_of, contradictions
from agentctl.health.report import cause_of
from agentctl.report import charts
from agentctl.report.charts import Bars, Span, bars
from agentctl.report.work import Work, dates_of, tokens_of
from agentctl.verbs.answer import Answer
from agentctl.verbs.health_rows import Health
from agentctl.verbs.lesson_rows import LessonRow, by_concern
from agentctl.verbs.report_rows import Purpose, ReportRow, Spend


class Owned(NamedTuple):
    agent: str
    it: Any


class Shared(NamedTuple):
    """Like things of several agents, with the latest of them."""

    agents: list[str]
    number: int
    it: Any


class Fleet:
    def __init__(self, answer: Answer[ReportRow]) -> None:
        order = get_args(Health)
        self.rows = sorted(
            answer.items, key=lambda row: (order.index(row.status.health), row.agent)
        )
        self.warnings = answer.warnings
        statuses = [row.status for row in self.rows]
        self.alerts = [*contradictions(statuses), *alerts_of(statuses, answer.errors)]
        self.silent = sorted({it.agent for it in answer.errors} - {row.agent for row in self.rows})
        self.size = len(self.rows) + len(self.silent)
        self.healths = Counter(row.status.health for row in self.rows)
        self.since = min((row.status.since for row in self.rows), default=None)
        dates = {day.date for row in self.rows for day in row.days}
        self.span = Span(dates.union(*map(dates_of, self.rows)))
        self.work = Work(self.rows, self.span)

    def total(self, field: str) -> int:
        return sum(map(attrgetter(field), self.rows))

    def every(self, field: str, by: str) -> list[Owned]:
        """Each item of a list that the rows have, the least first."""
        owned = (Owned(row.agent, it) for row in self.rows for it in getattr(row, field))
        return sorted(owned, key=lambda each: getattr(each.it, by))

    def lessons(self) -> list[LessonRow]:
        return sorted((it for row in self.rows for it in row.lessons), key=by_concern)

    def outcomes(self) -> Counter[str]:
        counts = (row.status.lessons for row in self.rows)
        return sum((Counter(asdict(it)) for it in counts if it), Counter())

    def daily(self, field: str, rows: Sequence[ReportRow] = ()) -> Bars:
        days = (day for row in rows or self.rows for day in row.days)
        return bars({field: self.span.totals((day.date, getattr(day, field)) for day in days)})

    def daily_tokens(self) -> Bars:
        days = [day for row in self.rows for day in row.days]
        return bars(
            {
                purpose: self.span.totals((day.date, day.tokens.get(purpose, 0)) for day in days)
                for purpose in get_args(Purpose)
            }
        )

    def spend(self) -> list[Spend]:
        groups: dict[tuple[str, str | None], Spend] = {}
        for _, it in self.every("spend", by="tokens"):
            new = Spend(purpose=it.purpose, model=it.model)
            group = groups.setdefault((it.purpose, it.model), new)
            group.calls += it.calls
            group.failed += it.failed
            group.tokens += it.tokens
        return sorted(groups.values(), key=attrgetter("tokens"), reverse=True)

    def lanes(self) -> list[tuple[str, Counter[str]]]:
        """Each with its causes, the busiest first."""
        lanes: dict[str, Counter[str]] = defaultdict(Counter)
        for _, it in self.every("lanes", by="cause"):
            lanes[it.lane][it.cause] += it.count
        return sorted(lanes.items(), key=lambda lane: -lane[1].total())

    def refusals(self) -> list[Shared]:
        owned = self.every("refusals", by="last_seen")
        keys = (
            (it.tool, it.subject, it.lane, it.cause, *(it.suggested_rules or ())) for _, it in owned
        )
        return _shared(owned, keys)

    def errors(self) -> list[Shared]:
        owned = self.every("errors", by="at")
        return _shared(owned, ((it.type, it.source, cause_of(it.message)) for _, it in owned))


def _shared(owned: Sequence[Owned], keys: Iterable[object]) -> list[Shared]:
    groups: dict[object, list[Owned]] = defaultdict(list)
    for each, key in zip(owned, keys, strict=True):
        groups[key].append(each)
    shared = (
        Shared(
            sorted({agent for agent, _ in alike}), sum(it.count for _, it in alike), alike[-1].it
        )
        for alike in groups.values()
    )
    return sorted(shared, key=attrgetter("number"), reverse=True)


def page_of(answer: Answer[ReportRow]) -> str:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_as_text,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "ago": ago,
        "age": age,
        "counted": counted,
        "day": charts.day_in_words,
        "dollars": dollars,
        "number": "{:,}".format,
        "quoted": shlex.quote,
        "short": short_count,
        "tokens": tokens_of,
    }
    style = (files(__package__) / "templates/style.css").read_text(encoding="utf-8")
    return environment.get_template("page.html").render(
        fleet=Fleet(answer),
        charts=charts,
        now=now(),
        style=Markup(style),
        style_hash=Markup(base64.b64encode(sha256(style.encode()).digest()).decode()),
    )


def _as_text(value: object) -> object:
    if isinstance(value, str) and not isinstance(value, Markup):
        return escape(re.sub(r"[\t\r\n]+", " ", value))
    return value
