"""`status` in Prometheus's text format. Each metric is a gauge."""

import re
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, get_args
from zlib import crc32

from msgspec.structs import asdict

from agentctl.cli.streams import escape
from agentctl.core.times import recorded_time, to_epoch
from agentctl.health.places import Places
from agentctl.verbs.answer import Answer
from agentctl.verbs.health_rows import WORK_CODES, FaultCode, Health, JobState, StatusRow, WorkFault


class Metric(NamedTuple):
    name: str
    help: str
    # The labels beside the agent's own, and a row's sample for each of their values.
    labels: str
    samples: Callable[[StatusRow], Mapping[Any, float]]


def _faults(row: StatusRow) -> dict[str, float]:
    """An older host says nothing of the work, which must not read as 0."""
    known = (*get_args(FaultCode), *(() if row.work_faults is None else WORK_CODES))
    return dict.fromkeys(known, 0) | {it.code: 1 for it in row.all_faults}


def _of_jobs(name: str, help: str, value: Callable[[JobState], float | None]) -> Metric:
    def samples(row: StatusRow) -> dict[tuple[str, str], float]:
        values = (((it.job, it.scheduler), value(it)) for it in row.jobs)
        # A runtime's scheduler lets two jobs share a name. The greater value stays.
        return dict(sorted((key, number) for key, number in values if number is not None))

    # Prometheus itself sets `job`, to the name of the scrape.
    return Metric(name, help, "job_name scheduler", samples)


def _epoch(value: str | None) -> float | None:
    return to_epoch(at) if (at := recorded_time(value)) else None


def _having(row: StatusRow, code: str) -> list[WorkFault]:
    return [it for it in row.work_faults or () if it.code == code]


def _times(row: StatusRow) -> dict[str, float]:
    times = {
        "session": row.last_session,
        "turn": row.last_turn,
        "review": row.last_review,
        "dream": row.last_dream,
        "error": row.last_error.at if row.last_error else None,
    }
    return {name: at for name, value in times.items() if (at := _epoch(value))}


METRICS = (
    Metric(
        "health",
        "1 for the agent's state.",
        "state",
        lambda row: {state: int(row.health == state) for state in get_args(Health)},
    ),
    Metric("fault", "1 for each reason why the agent is broken.", "code", _faults),
    _of_jobs("job_failures", "Runs that have failed since one succeeded.", lambda it: it.failures),
    _of_jobs(
        "job_overdue",
        "1 if a run that was due has not started.",
        lambda it: int(bool(it.overdue_since)),
    ),
    _of_jobs(
        "job_last_success_timestamp_seconds",
        "When the latest run that succeeded began. Absent if none has.",
        lambda it: _epoch(it.last_ok),
    ),
    Metric(
        "sessions_stuck",
        "Sessions that are repeating one failure.",
        "",
        lambda row: {} if row.work_faults is None else {"": len(_having(row, "session_stuck"))},
    ),
    Metric(
        "provider_refusing",
        "1 while the provider refuses the runtime's requests.",
        "runtime cause",
        lambda row: {
            (it.runtime or "", it.cause or ""): 1 for it in _having(row, "provider_refusing")
        },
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


def lines(answer: Answer[StatusRow], places: Places) -> Iterator[str]:
    # A worker that sent two rows would otherwise make Prometheus refuse everyone's.
    rows = {row.agent: row for row in answer.items}
    names = _label_names(key for it in places.members.values() for key in it.labels)
    own = {
        agent: _pairs(
            [
                ("agent", agent),
                ("host", places.host_of(agent)),
                *sorted((names[key], value) for key, value in places.labels_of(agent).items()),
            ]
        )
        for agent in sorted({*rows, *(error.agent for error in answer.errors)})
    }
    yield from _heading("status_timestamp_seconds", "When this was written.")
    yield f"agentctl_status_timestamp_seconds {round(time.time())}"
    yield from _heading("up", "1 if the agent answered.")
    for agent, whose in own.items():
        yield _sample("up", whose, [], int(agent in rows))
    yield from _heading("query_error", "1 for each reason why its answer is missing or partial.")
    for agent, code in sorted({(error.agent, error.code) for error in answer.errors}):
        yield _sample("query_error", own[agent], [("code", code)], 1)
    for metric in METRICS:
        yield from _heading(metric.name, metric.help)
        for agent, row in rows.items():
            for key, number in metric.samples(row).items():
                values = [key] if isinstance(key, str) else key
                labels = zip(metric.labels.split(), values, strict=False)
                yield _sample(metric.name, own[agent], labels, number)


def _label_names(keys: Iterable[str]) -> dict[str, str]:
    """By the ledger's key. Where two would get one name, the one that had to change gets a hash."""
    plain = {key: re.sub(r"[^a-zA-Z0-9_]", "_", key) for key in keys}
    uses = Counter(plain.values())
    return {
        key: f"label_{name}"
        + (f"_{crc32(key.encode()):08x}" if uses[name] > 1 and name != key else "")
        for key, name in plain.items()
    }


def _heading(name: str, help: str) -> list[str]:
    return [f"# HELP agentctl_{name} {help}", f"# TYPE agentctl_{name} gauge"]


def _sample(name: str, whose: str, labels: Iterable[tuple[str, str]], number: float) -> str:
    return f"agentctl_{name}{{{','.join(filter(None, [whose, _pairs(labels)]))}}} {number}"


def _pairs(labels: Iterable[tuple[str, str]]) -> str:
    return ",".join(f'{label}="{_label_value(value)}"' for label, value in labels)


def _label_value(text: str) -> str:
    """The format escapes only three characters, so other controls are spelled out first."""
    lines = (escape(line).replace("\\", "\\\\").replace('"', '\\"') for line in text.split("\n"))
    return "\\n".join(lines)
