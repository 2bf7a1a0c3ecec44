"""`status` in Prometheus's text format. Each metric is a gauge."""

import time
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple, get_args

from msgspec.structs import asdict

from agentctl.cli.streams import escape
from agentctl.core.times import recorded_time, to_epoch
from agentctl.verbs.answer import Answer
from agentctl.verbs.health_rows import FaultCode, Health, StatusRow


class Metric(NamedTuple):
    name: str
    help: str
    # The label beside `agent`, if any, and a row's sample for each of its values.
    label: str
    samples: Callable[[StatusRow], Mapping[str, float]]


def _times(row: StatusRow) -> dict[str, float]:
    times = {
        "session": row.last_session,
        "turn": row.last_turn,
        "review": row.last_review,
        "dream": row.last_dream,
        "error": row.last_error.at if row.last_error else None,
    }
    return {name: to_epoch(at) for name, value in times.items() if (at := recorded_time(value))}


METRICS = (
    Metric(
        "health",
        "1 for the agent's state.",
        "state",
        lambda row: {state: int(row.health == state) for state in get_args(Health)},
    ),
    Metric(
        "fault",
        "1 for each reason why the agent is broken.",
        "code",
        lambda row: dict.fromkeys(get_args(FaultCode), 0) | {it.code: 1 for it in row.faults},
    ),
    Metric(
        "paused",
        "1 for the pause that the agent is under.",
        "by",
        lambda row: {
            "root": int(bool(row.paused and row.paused.as_root)),
            "self": int(bool(row.paused and not row.paused.as_root)),
        },
    ),
    Metric("last_timestamp_seconds", "When it last happened. Absent if never.", "event", _times),
    Metric("funnel", "What came of recent work.", "stage", lambda row: asdict(row.funnel)),
    Metric("skills", "Skills by state.", "state", lambda row: asdict(row.skills)),
    Metric(
        "lessons",
        "Lessons in place, by outcome.",
        "outcome",
        lambda row: asdict(row.lessons) if row.lessons else {},
    ),
    Metric(
        "lessons_contradicted",
        "Live lessons that a person has since contradicted.",
        "",
        lambda row: {"": len({it.name for it in row.contradicted})} if row.lessons else {},
    ),
    Metric(
        "turns_left", "Turns that the last night left unread.", "", lambda row: {"": row.turns_left}
    ),
    Metric(
        "candidates",
        "Candidates that are not yet decided.",
        "status",
        lambda row: {
            "pending": row.pending,
            "staged": row.waiting.staged,
            "needs_review": row.waiting.needs_review,
        },
    ),
    Metric(
        "spent",
        "Spent in the last 24 hours.",
        "unit",
        lambda row: {"calls": row.budget.calls, "tokens": row.budget.tokens},
    ),
    Metric(
        "budget",
        "The most that may be spent in 24 hours.",
        "unit",
        lambda row: {"calls": row.budget.daily_calls, "tokens": row.budget.daily_tokens},
    ),
)


def lines(answer: Answer[StatusRow]) -> Iterator[str]:
    # A worker that sent two rows would otherwise make Prometheus refuse everyone's.
    rows = {row.agent: row for row in answer.items}
    yield from _heading("status_timestamp_seconds", "When this was written.")
    yield _sample("status_timestamp_seconds", round(time.time()))
    yield from _heading("up", "1 if the agent answered.")
    for agent in sorted({*rows, *(error.agent for error in answer.errors)}):
        yield _sample("up", int(agent in rows), agent=agent)
    yield from _heading("query_error", "1 for each reason why its answer is missing or partial.")
    for agent, code in sorted({(error.agent, error.code) for error in answer.errors}):
        yield _sample("query_error", 1, agent=agent, code=code)
    for metric in METRICS:
        yield from _heading(metric.name, metric.help)
        for agent, row in rows.items():
            for value, number in metric.samples(row).items():
                labels = {metric.label: value} if metric.label else {}
                yield _sample(metric.name, number, agent=agent, **labels)


def _heading(name: str, help: str) -> list[str]:
    return [f"# HELP agentctl_{name} {help}", f"# TYPE agentctl_{name} gauge"]


def _sample(name: str, number: float, **labels: str) -> str:
    pairs = ",".join(f'{label}="{_label_value(value)}"' for label, value in labels.items())
    return f"agentctl_{name}{f'{{{pairs}}}' if pairs else ''} {number}"


def _label_value(text: str) -> str:
    """The format escapes only three characters, so other controls are spelled out first."""
    lines = (escape(line).replace("\\", "\\\\").replace('"', '\\"') for line in text.split("\n"))
    return "\\n".join(lines)
