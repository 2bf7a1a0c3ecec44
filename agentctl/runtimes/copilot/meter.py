"""The tokens in Copilot's sessions.

1.0.102 writes a record for each call. Before that, a reply had only its output, and the rest came
when the program ended, as totals of every run of the session so far, with its subagents'.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import astuple

from agentctl.core.problems import Problems
from agentctl.runtimes.meter import NOT_METERED, PART, Charge, Count, LineSource, Meter
from agentctl.runtimes.transcripts import time_of

_CALL, _REPLY, _END = _TYPES = ("session.usage_record", "assistant.message", "session.shutdown")
_MARKERS = tuple(f'"{it}"' for it in _TYPES)


class _Usage(Struct, rename="camel", gc=False):
    """Its `cost` is left alone, as nothing says that it is in dollars."""

    # With both kinds of cached input.
    input_tokens: Count = 0
    output_tokens: Count = 0
    cache_read_tokens: Count = 0
    cache_write_tokens: Count = 0


class _Call(_Usage, gc=False):
    model: str = ""
    model_provider: str | None = None


class _Metrics(Struct, gc=False):
    usage: _Usage = msgspec.field(default_factory=_Usage)


class _Data(Struct, rename="camel", gc=False):
    usage: _Call | None = None
    model: str | None = None
    output_tokens: Count | None = None
    model_metrics: dict[str, _Metrics] = {}


class _Record(Struct, gc=False):
    type: Any = None
    id: Any = None
    timestamp: Any = None
    data: _Data = msgspec.field(default_factory=_Data)


_decode = msgspec.json.Decoder(_Record).decode


class CopilotMeter(Meter):
    def in_lines(self, source: LineSource, problems: Problems) -> Iterable[Charge]:
        totals: dict[str, _Usage] = {}
        # A run is known by the end of the one before, since its own may not have come yet.
        name = source.transcript.session_id
        for run in _runs(source.decoded(_MARKERS, lambda line: (_decode(line),))):
            end = run[-1] if run[-1].type == _END else None
            replies = [it for it in run if it.type == _REPLY]
            growth = _growth(end, totals) if end else {}
            if calls := [(it, it.data.usage) for it in run if it.type == _CALL and it.data.usage]:
                for record, call in calls:
                    key = f"{record.id} {record.timestamp}"
                    yield _charge(key, record, call.model, call, call.model_provider or "")
            elif growth:
                for model, usage in growth.items():
                    # The program may have been left open for days.
                    yield _charge(f"{name}{PART}{model}", (replies or run)[-1], model, usage)
            elif replies:
                problems.warn(
                    NOT_METERED,
                    "an older Copilot records input only when it ends: "
                    "for a session that is open or was killed, at most the output is counted",
                )
                for place, it in enumerate(replies):
                    output = _Usage(output_tokens=it.data.output_tokens or 0)
                    yield _charge(f"{name}{PART}{place}", it, it.data.model or "", output)
            name = f"{run[-1].id} {run[-1].timestamp}"


def _runs(records: Iterable[_Record]) -> Iterator[Sequence[_Record]]:
    """The records up to each end of the program, and those after the last."""
    run = []
    for record in records:
        run.append(record)
        if record.type == _END:
            yield run
            run = []
    if run:
        yield run


def _growth(end: _Record, totals: dict[str, _Usage]) -> dict[str, _Usage]:
    """By model, since `totals`, which it brings up to date."""
    growth = {}
    for model, metrics in end.data.model_metrics.items():
        pairs = zip(astuple(metrics.usage), astuple(totals.get(model, _Usage())), strict=True)
        growth[model] = _Usage(*(max(0, now - before) for now, before in pairs))
        totals[model] = metrics.usage
    return growth


def _charge(name: str, record: _Record, model: str, usage: _Usage, provider: str = "") -> Charge:
    read, written = usage.cache_read_tokens, usage.cache_write_tokens
    return Charge(
        name,
        time_of(record.timestamp),
        model,
        max(0, usage.input_tokens - read - written),
        usage.output_tokens,
        read,
        written,
        provider=provider,
        is_sum=not isinstance(usage, _Call),
    )
