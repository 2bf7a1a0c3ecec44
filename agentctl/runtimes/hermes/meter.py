"""The tokens in Hermes's `state.db`, which keeps only totals: for each session, model and task."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from agentctl.core.problems import Problems
from agentctl.runtimes.database import Database, Databases, Row, epoch_of, text_of
from agentctl.runtimes.hermes.store import TABLES, USAGE_TABLE
from agentctl.runtimes.meter import MAX_COUNT, PART, Charge, LineSource, Meter, leave_out
from agentctl.runtimes.transcripts import Transcript, time_of

_COLUMNS = (
    *("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens"),
    *("actual_cost_usd", "estimated_cost_usd", "model", "billing_provider"),
)
_OLDER_FILES = "Hermes's sessions from before `state.db`"


class _Total(NamedTuple):
    counts: Sequence[int]
    cost: float
    model: str
    provider: str
    first: float
    last: float
    # Empty for the conversation itself.
    task: str = ""


class HermesMeter(Meter):
    def in_lines(self, source: LineSource, problems: Problems) -> Iterable[Charge]:
        return leave_out(_OLDER_FILES, problems)

    def in_store(
        self, transcript: Transcript, databases: Databases, problems: Problems
    ) -> Iterable[Charge]:
        if transcript.path.endswith(".json"):
            return leave_out(_OLDER_FILES, problems)
        database = databases.get(transcript.path, TABLES)
        replies = database.rows(
            "SELECT timestamp FROM messages WHERE session_id = ? AND role = 'assistant'",
            transcript.key,
        )
        times = sorted(epoch_of(time) for (time,) in replies)
        return [
            charge
            for number, total in enumerate(_totals(database, transcript, problems))
            for charge in _spread(f"{transcript.key}{PART}{number}", total, times)
        ]


def _totals(database: Database, transcript: Transcript, problems: Problems) -> Iterator[_Total]:
    def checked(rows: list[Row]) -> Iterator[_Total]:
        for row in rows:
            counts = [it or 0 for it in row[:4]]
            if all(type(it) is int and 0 <= it <= MAX_COUNT for it in counts):
                cost, last = epoch_of(row[4] or row[5]), epoch_of(row[9]) or transcript.mtime
                model, provider, task = map(text_of, (row[6], row[7], row[10]))
                yield _Total(counts, cost, model, provider, epoch_of(row[8]) or last, last, task)
            else:
                where = f"session {transcript.key} in {database.path}"
                problems.warn("damaged_row", f"skipped a count of tokens of {where}")

    # The session's row first: a call that is recorded between the two reads then counts once.
    columns = database.columns("sessions", *_COLUMNS, "started_at")
    whole = database.rows(f"SELECT {columns}, 0, '' FROM sessions WHERE id = ?", transcript.key)
    parts: list[_Total] = []
    if database.columns(USAGE_TABLE, "session_id") != "NULL":
        columns = database.columns(USAGE_TABLE, *_COLUMNS, "first_seen", "last_seen", "task")
        query = f"SELECT {columns} FROM {USAGE_TABLE} WHERE session_id = ? ORDER BY rowid"
        parts += checked(database.rows(query, transcript.key))
    yield from parts
    # Older versions, and some gateways, count only in the session's row, under one model.
    main = [it for it in parts if not it.task]
    for total in checked(whole):
        rest = [
            max(0, count - sum(it.counts[n] for it in main)) for n, count in enumerate(total.counts)
        ]
        if any(rest):
            yield total._replace(counts=rest, cost=total.cost - sum(it.cost for it in main))


def _spread(name: str, total: _Total, replies: Sequence[float]) -> Iterator[Charge]:
    """Evenly over its replies, since a chat may go on for weeks. The shares add up exactly."""
    times = [it for it in replies if total.first <= it < total.last] + [total.last]
    for place, time in enumerate(times):
        fresh, output, read, written = (
            it * (place + 1) // len(times) - it * place // len(times) for it in total.counts
        )
        yield Charge(
            f"{name}.{place}",
            time_of(time),
            total.model,
            fresh,
            output,
            read,
            written,
            provider=total.provider,
            cost_usd=total.cost / len(times),
            is_sum=True,
        )
