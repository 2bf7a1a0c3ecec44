"""The tokens in Claude Code's transcripts."""

from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
from msgspec import Struct

from agentctl.core.problems import Problems
from agentctl.runtimes.meter import Charge, Count, LineSource, Meter
from agentctl.runtimes.transcripts import content_id, time_of

# What Claude Code wrote itself, such as an error. No model was called.
_NO_MODEL = "<synthetic>"


class _Writes(Struct, gc=False):
    ephemeral_1h_input_tokens: Count | None = None


class _Usage(Struct, gc=False):
    input_tokens: Count | None = None
    output_tokens: Count | None = None
    cache_read_input_tokens: Count | None = None
    cache_creation_input_tokens: Count | None = None
    cache_creation: _Writes | None = None
    speed: Any = None


class _Message(Struct, gc=False):
    id: str | None = None
    model: str | None = None
    usage: _Usage | None = None


class _Kind(Struct, gc=False):
    type: Any = None


class _Record(_Kind, rename="camel", gc=False):
    uuid: str | None = None
    timestamp: Any = None
    message: _Message | None = None
    # Only old versions have it.
    cost: float | None = msgspec.field(default=None, name="costUSD")


_decode = msgspec.json.Decoder(_Record).decode
_decode_kind = msgspec.json.Decoder(_Kind).decode


class ClaudeMeter(Meter):
    def in_lines(self, source: LineSource, problems: Problems) -> Iterable[Charge]:
        # Each content block is a line that repeats the usage, and the last has all the output.
        last = dict(source.decoded(('"usage"',), _replies))
        return [_charge(*it) for it in last.items()]


def _replies(line: bytes) -> Sequence[tuple[str, _Record]]:
    try:
        record = _decode(line)
    except msgspec.ValidationError:
        if _decode_kind(line).type == "assistant":
            raise
        return ()
    # Only the top-level type counts: a parent's records repeat what its subagents used.
    message = record.message
    if record.type != "assistant" or not (message and message.usage) or message.model == _NO_MODEL:
        return ()
    return ((message.id or record.uuid or content_id(line), record),)


def _charge(id: str, record: Any) -> Charge:
    usage: _Usage = record.message.usage
    written, writes = usage.cache_creation_input_tokens or 0, usage.cache_creation
    for_an_hour = (writes and writes.ephemeral_1h_input_tokens) or 0
    return Charge(
        id,
        time_of(record.timestamp),
        record.message.model or "",
        usage.input_tokens or 0,
        usage.output_tokens or 0,
        usage.cache_read_input_tokens or 0,
        written,
        for_an_hour and min(for_an_hour, written),
        cost_usd=record.cost,
        is_fast=usage.speed == "fast",
    )
