"""Adding up the replies in a home's transcripts, each of them once."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from hashlib import blake2b
from typing import NamedTuple, cast

from agentctl.core.projects import project_of
from agentctl.core.times import from_epoch
from agentctl.runtimes import RUNTIMES
from agentctl.runtimes.meter import NOT_METERED, PART, Charge, Meter
from agentctl.runtimes.transcripts import Transcript
from agentctl.search.history import History
from agentctl.search.reader import Reader
from agentctl.verbs.usage.library import tariff_of
from agentctl.verbs.usage_rows import Tally

# By runtime and session, the marks of each transcript's replies, with those that it copied.
Held = Mapping[tuple[str, str], Sequence[Sequence[int]]]

# For one record. A figure past it is damage.
MAX_COST = 1e9

_QUARTERS = {f"{minute:02}": f"{minute // 15 * 15:02}:00.000Z" for minute in range(60)}


class _Reading(NamedTuple):
    """What one transcript holds. Its tallies get their project when all are read."""

    session_id: str
    # That of a session's own first file is the least: is it a subagent's, its time, its folder.
    start: tuple[bool, str, str]
    tallies: list[Tally]
    # The hashes of the ids of the replies in them, which are cheap to send and to keep.
    marks: "array[int]"
    # Those that another transcript may hold too. They are in no tally yet.
    shared: list[Charge]


class Holding(NamedTuple):
    """What counts for one transcript. Two of its tallies may have the same keys."""

    # Where its session began.
    cwd: str
    tallies: list[Tally]
    marks: Sequence[int]


def holdings_of(
    history: History,
    counted_elsewhere: Callable[[Held], Iterable[Sequence[int]]],
    since: str | None = None,
    until: str | None = None,
) -> list[Holding]:
    """A reply is timed by its last record. `counted_elsewhere` gives marks to leave out.

    Each transcript is summed where it is read. Only those that share a reply are read again.
    """
    transcripts = _metered(history)
    span = (since or "", until or "~")
    readings = _read(history, transcripts, range(len(transcripts)), span, frozenset())
    while True:
        held = defaultdict(list)
        for number, it in readings.items():
            held[transcripts[number].runtime, it.session_id].append(it.marks)
        shared, taken = _repeated((it.marks for it in readings.values()), counted_elsewhere(held))
        again = [number for number, it in readings.items() if not shared.isdisjoint(it.marks)]
        reread = _read(history, transcripts, again, span, shared) if again else {}
        if not (lost := set(again) - reread.keys()):
            break
        # They have just gone, so their replies may now be counted elsewhere.
        readings = {number: it for number, it in readings.items() if number not in lost}
    readings |= reread
    for number, charges in _originals(history, transcripts, reread).items():
        it, runtime = readings[number], transcripts[number].runtime
        marks = _marks(runtime, [charge.id for charge in charges])
        own = [charge for charge, mark in zip(charges, marks, strict=True) if mark not in taken]
        it.tallies.extend(_summed(own, runtime, it.session_id, span))
        it.marks.extend(mark for mark in marks if mark not in taken)
    return list(_placed(transcripts, dict(sorted(readings.items()))))


def _marks(runtime: str, ids: Iterable[str]) -> "array[int]":
    """The journal keeps these, so they must never change. The shares of a total have one mark."""
    names = [f"{runtime} {it.partition(PART)[0]}".encode("utf-8", "replace") for it in ids]
    return array("q", b"".join([blake2b(it, digest_size=8).digest() for it in names]))


@cache
def _meter_of(runtime: str) -> Meter | None:
    return RUNTIMES[runtime].meter


def _metered(history: History) -> list[Transcript]:
    for runtime in sorted({it.runtime for it in history.transcripts if not _meter_of(it.runtime)}):
        message = f"{runtime} records no tokens, so its sessions are not counted"
        history.problems.warn(NOT_METERED, message)
    return [it for it in history.transcripts if _meter_of(it.runtime)]


def _read(
    history: History,
    transcripts: list[Transcript],
    numbers: Collection[int],
    span: tuple[str, str],
    shared: Collection[int],
) -> dict[int, _Reading]:
    number_of = {id(transcripts[number]): number for number in numbers}
    readings: dict[int, _Reading] = {}

    def visit(reader: Reader) -> None:
        runtime, head = reader.transcript.runtime, reader.head()
        session_id = reader.transcript.session_id or head.session_id
        latest = {it.id: it for it in reader.charges(cast(Meter, _meter_of(runtime)))}
        marks, held = _marks(runtime, latest), []
        if shared:
            marked = zip(list(latest), marks, strict=True)
            held = [latest.pop(name) for name, mark in marked if mark in shared]
            marks = array("q", [it for it in marks if it not in shared])
        for charge in [it for it in (*latest.values(), *held) if not it.timestamp]:
            charge.timestamp = head.timestamp or from_epoch(reader.transcript.mtime)
        tallies = _summed(latest.values(), runtime, session_id, span)
        start = (reader.is_subagent(), head.timestamp, head.cwd or "")
        readings[number_of[id(reader.transcript)]] = _Reading(
            session_id, start, tallies, marks, held
        )

    every, history.transcripts = history.transcripts, [transcripts[it] for it in numbers]
    try:
        parts = history.scan(readings, visit)
    finally:
        history.transcripts = every
    return {number: reading for part in parts for number, reading in part.items()}


def _repeated(
    groups: Iterable[Sequence[int]], elsewhere: Iterable[Sequence[int]]
) -> tuple[set[int], set[int]]:
    """The marks of `groups` that are in two places, and those of them that are `elsewhere`."""
    seen: set[int] = set()
    repeated: set[int] = set()
    for marks in groups:
        if not seen.isdisjoint(marks):
            repeated |= seen.intersection(marks)
        seen.update(marks)
    taken = {mark for marks in elsewhere for mark in seen.intersection(marks)}
    return repeated | taken, taken


def _originals(
    history: History, transcripts: list[Transcript], readings: dict[int, _Reading]
) -> dict[int, list[Charge]]:
    """Each shared reply, under the earliest transcript to hold it. A copy may be cut short."""
    kept: dict[tuple[str, str], tuple[int, Charge]] = {}
    holders = [number for number, it in readings.items() if it.shared]
    for number in sorted(holders, key=lambda it: history.age(transcripts[it])):
        for charge in readings[number].shared:
            key = (transcripts[number].runtime, charge.id)
            owner, first = kept.setdefault(key, (number, charge))
            if _size(charge) > _size(first):
                kept[key] = (owner, charge)
    owned = defaultdict(list)
    for number, charge in kept.values():
        owned[number].append(charge)
    return owned


def _size(it: Charge) -> int:
    return it.input_tokens + it.output_tokens + it.cache_read_tokens + it.cache_write_tokens


def _summed(
    charges: Iterable[Charge], runtime: str, session_id: str, span: tuple[str, str]
) -> list[Tally]:
    since, until = span
    alike: dict[tuple[str, str, str, str, bool, bool], list[Charge]] = defaultdict(list)
    for it in charges:
        if since <= (time := it.timestamp) <= until:
            hour, quarter = time[:14], _QUARTERS[time[14:16]]
            is_own = it.cost_usd is not None and 0 < it.cost_usd < MAX_COST
            alike[hour, quarter, it.model, it.provider, it.is_fast, is_own].append(it)
    tallies = []
    for (hour, quarter, model, provider, is_fast, is_own), group in alike.items():
        tally = Tally(
            runtime=runtime,
            session_id=session_id,
            project=None,
            model=model,
            provider=provider,
            timestamp=hour + quarter,
            input_tokens=sum([it.input_tokens for it in group]),
            output_tokens=sum([it.output_tokens for it in group]),
            cache_read_tokens=sum([it.cache_read_tokens for it in group]),
            cache_write_tokens=sum([it.cache_write_tokens for it in group]),
            hour_write_tokens=sum([it.hour_write_tokens for it in group]),
            is_own_cost=is_own,
        )
        if is_own:
            tally.cost_usd = sum([it.cost_usd or 0 for it in group])
        elif not any(counts_of(tally)):
            continue
        else:
            tally.cost_usd = _list_price(tally, group, is_fast)
        tallies.append(tally)
    return tallies


def counts_of(it: Tally | Charge) -> tuple[int, int, int, int, int]:
    return (
        it.input_tokens,
        it.output_tokens,
        it.cache_read_tokens,
        it.cache_write_tokens,
        it.hour_write_tokens,
    )


def _list_price(tally: Tally, charges: list[Charge], is_fast: bool) -> float | None:
    if not (tariff := tariff_of(tally.model, tally.provider, tally.timestamp, is_fast)):
        return None
    if not tariff.steps or max(map(_prompt_tokens, charges)) <= tariff.steps[0]:
        return tariff.rates[0].cost(*counts_of(tally))
    return sum(tariff.at(_prompt_tokens(it)).cost(*counts_of(it)) for it in charges)


def _prompt_tokens(it: Charge) -> int:
    return 0 if it.is_sum else it.input_tokens + it.cache_read_tokens + it.cache_write_tokens


def _placed(transcripts: list[Transcript], readings: dict[int, _Reading]) -> Iterator[Holding]:
    """A session is where it began, and so are its subagents, as for `--project`."""
    starts: dict[tuple[str, str], tuple[bool, str, str]] = {}
    for number, it in readings.items():
        session = (transcripts[number].runtime, it.session_id)
        starts[session] = min(it.start, starts.get(session, it.start))
    project = cache(_project)
    for number, it in readings.items():
        cwd = starts[transcripts[number].runtime, it.session_id][-1]
        for tally in it.tallies:
            tally.project = project(cwd)
        yield Holding(cwd, it.tallies, it.marks)


def _project(cwd: str) -> str | None:
    with suppress(OSError, ValueError):
        if cwd.startswith("/"):
            return str(project_of(cwd))
    return cwd or None
