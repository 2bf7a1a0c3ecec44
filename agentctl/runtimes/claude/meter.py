"""The tokens in Claude Code's transcripts."""

from collections.abc import Iterable, Sequence
from typing import Annotated, Any, Literal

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
    id: Annotated[str, msgspec.Meta(min_length=1)]
    usage: _Usage
    model: str | None = None


class _Reply(Struct, gc=False):
    # Only the top-level type counts: a parent's records repeat what its subagents used.
    type: Literal["assistant"]
    message: _Message
    timestamp: Any = None
    # Only old versions have it.
    cost: float | None = msgspec.field(default=None, name="costUSD")


class _Kind(Struct, gc=False):
    type: Any = None


_decode = msgspec.json.Decoder(_Reply).decode
_decode_kind = msgspec.json.Decoder(_Kind).decode


class ClaudeMeter(Meter):
    def in_lines(self, source: LineSource, problems: Problems) -> Iterable[Charge]:
        batches = source.mostly('"usage"', _decode, _unusual)
        # Each content block is a line that repeats the usage, and the last has all the output.
        last = {it.message.id: it for batch in batches for it in batch}
        for it in last.values():
            message, usage = it.message, it.message.usage
            if message.model == _NO_MODEL:
                continue
            written, writes = usage.cache_creation_input_tokens or 0, usage.cache_creation
            for_an_hour = (writes and writes.ephemeral_1h_input_tokens) or 0
            yield Charge(
                message.id,
                time_of(it.timestamp),
                message.model or "",
                usage.input_tokens or 0,
                usage.output_tokens or 0,
                usage.cache_read_input_tokens or 0,
                written,
                for_an_hour if for_an_hour < written else written,
                cost_usd=it.cost,
                is_fast=usage.speed == "fast",
            )


def _unusual(line: bytes) -> Sequence[_Reply]:
    if _decode_kind(line).type != "assistant":
        return ()
    record = msgspec.json.decode(line)
    message = record.get("message")
    if not isinstance(message, dict) or message.get("usage") is None:
        return ()
    message["id"] = message.get("id") or record.get("uuid") or content_id(line)
    return (msgspec.convert(record, _Reply),)
