"""The tokens in pi's sessions, with the cost that pi worked out."""

from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
from msgspec import Struct

from agentctl.core.problems import Problems
from agentctl.runtimes.meter import Charge, Count, LineSource, Meter
from agentctl.runtimes.transcripts import time_of

_SUMMARIES = ("compaction", "branch_summary")
_TYPES = ("message", "usage", "model_change", *_SUMMARIES)


class _Cost(Struct, gc=False):
    total: float | None = None


class _Usage(Struct, rename="camel", gc=False):
    input: Count | None = None
    output: Count | None = None
    cache_read: Count | None = None
    cache_write: Count | None = None
    cache_write_1h: Count | None = msgspec.field(default=None, name="cacheWrite1h")
    cost: _Cost | None = None


class _Use(Struct, gc=False):
    provider: str | None = None
    model: str | None = None
    usage: _Usage | None = None


class _Kind(Struct, gc=False):
    type: Any = None


class _Entry(_Use, rename="camel", gc=False):
    type: Any = None
    id: Any = None
    timestamp: Any = None
    model_id: str | None = None
    # A reply, or the result of a tool that called a model itself.
    message: _Use | None = None


_decode = msgspec.json.Decoder(_Entry).decode
_decode_kind = msgspec.json.Decoder(_Kind).decode


class PiMeter(Meter):
    def in_lines(self, source: LineSource, problems: Problems) -> Iterable[Charge]:
        provider = model = ""
        for entry in source.decoded(('"usage"', '"model_change"'), _entries):
            use = entry.message or entry
            if entry.type != "usage" and (named := use.model or entry.model_id):
                provider, model = use.provider or "", named
            if entry.type in _SUMMARIES and not use.model:
                # The session's own model writes them.
                use.provider, use.model = provider, model
            if usage := use.usage:
                time, written = time_of(entry.timestamp), usage.cache_write or 0
                yield Charge(
                    # A fork keeps both. An id has only 32 bits, and the oldest entries have none.
                    f"{time} {entry.id or usage.output}",
                    time,
                    use.model or "",
                    usage.input or 0,
                    usage.output or 0,
                    usage.cache_read or 0,
                    written,
                    min(usage.cache_write_1h or 0, written),
                    provider=use.provider or "",
                    cost_usd=usage.cost.total if usage.cost else None,
                )


def _entries(line: bytes) -> Sequence[_Entry]:
    try:
        entry = _decode(line)
    except msgspec.ValidationError:
        if _decode_kind(line).type in _TYPES:
            raise
        return ()
    return (entry,) if entry.type in _TYPES else ()
