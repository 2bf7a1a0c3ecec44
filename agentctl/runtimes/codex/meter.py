"""The tokens in Codex's rollouts.

0.177 writes a record for each response. Every version writes running totals, which count only in a
turn that has no such record: one rollout may have been resumed by several versions.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import astuple

from agentctl.core.problems import Problems
from agentctl.core.times import from_epoch, to_epoch
from agentctl.runtimes.codex.forks import BURST_SECONDS, minted
from agentctl.runtimes.codex.records import Envelope, Opening
from agentctl.runtimes.meter import Charge, Count, LineSource, Meter, leave_out
from agentctl.runtimes.settings import as_text
from agentctl.runtimes.transcripts import time_of

_KINDS = ("session_meta", "task_started", "turn_context", "token_count", "token_usage_record")
_MARKERS = tuple(f'"{kind}"' for kind in _KINDS)


class _Usage(Struct, gc=False):
    # With both kinds of cached input.
    input_tokens: Count = 0
    output_tokens: Count = 0
    cached_input_tokens: Count = 0
    cache_write_input_tokens: Count = 0


class _Info(Struct, gc=False):
    total_token_usage: _Usage
    last_token_usage: _Usage | None = None


class _Payload(Struct, gc=False):
    type: Any = None
    id: Any = None
    forked_from_id: Any = None
    model_provider: Any = None
    turn_id: Any = None
    model: Any = None
    response_id: Any = None
    usage: _Usage | None = None
    info: _Info | None = None


class _Record(Envelope, gc=False):
    payload: _Payload = msgspec.field(default_factory=_Payload)


_decode = msgspec.json.Decoder(_Record).decode


class CodexMeter(Meter):
    def in_lines(self, source: LineSource, problems: Problems) -> Iterable[Charge]:
        rollout = _Rollout()
        for record in source.decoded(_MARKERS, _records):
            rollout.take(record)
        if not (rollout.threads or rollout.charges()):
            return leave_out("Codex's rollouts of the oldest format", problems)
        return rollout.charges()


def _records(line: bytes) -> Sequence[_Record]:
    try:
        return (_decode(line),)
    except msgspec.ValidationError:
        # Another kind of record may hold one of the markers, and use these names in its own way.
        record = msgspec.json.decode(line, type=Opening)
        if record.type in _KINDS or record.payload.type in _KINDS:
            raise
        return ()


class _Rollout:
    def __init__(self) -> None:
        # This thread, its parent, and so on.
        self.threads: list[str] = []
        self._provider = self._model = self._turn = ""
        self._total: _Usage | None = None
        self._burst_end = 0.0
        self._responses: list[Charge] = []
        self._steps: list[tuple[str, Charge]] = []
        self._recorded_turns: set[str] = set()

    def charges(self) -> Sequence[Charge]:
        steps = [it for turn, it in self._steps if turn not in self._recorded_turns]
        return self._responses + steps

    def take(self, record: _Record) -> None:
        payload, time = record.payload, time_of(record.timestamp)
        kind = payload.type if record.type == "event_msg" else record.type
        if kind == "session_meta":
            self.threads += filter(None, map(as_text, (payload.id, payload.forked_from_id)))
            self._provider = self._provider or as_text(payload.model_provider)
            self._burst_end = to_epoch(time) if time else 0
        elif kind in ("task_started", "turn_context"):
            self._turn = as_text(payload.turn_id) or self._turn
            self._model = as_text(payload.model) or self._model
        elif kind == "token_usage_record" and payload.usage:
            self._recorded_turns.add(self._turn)
            name = as_text(payload.response_id) or f"{self._turn} {time}"
            self._responses.append(self._charge(name, time, payload.usage, as_text(payload.model)))
        elif kind == "token_count" and payload.info:
            self._step(payload.info, time)

    def _step(self, info: _Info, time: str) -> None:
        before, total, last = self._total, info.total_token_usage, info.last_token_usage
        self._total = total
        if total == before:
            return
        used = last or total
        # A total starts again when some versions resume, and in a fork goes on from its parent's.
        if before and total != last:
            growth = [now - then for now, then in zip(astuple(total), astuple(before), strict=True)]
            used = _Usage(*growth) if min(growth) >= 0 else used
        # A fork's copy has a new time, but the same turn and total.
        started = minted(self._turn)
        origin = "" if started or not self.threads else self.threads[-1]
        name = f"{origin} {self._turn} {total.input_tokens} {total.output_tokens}"
        if len(self.threads) > 1:
            time = self._first_written(time, started)
        charge = self._charge(name, time, used)
        charge.is_sum = used != last
        self._steps.append((self._turn, charge))

    def _first_written(self, time: str, started: float | None) -> str:
        """A copy is put when its turn began, as its events are, or else when its thread did."""
        if started:
            return from_epoch(started) if started < (minted(self.threads[0]) or 0) else time
        if not time or to_epoch(time) - self._burst_end > BURST_SECONDS:
            return time
        self._burst_end = to_epoch(time)
        return from_epoch(born) if (born := minted(self.threads[-1])) else time

    def _charge(self, name: str, time: str, usage: _Usage, model: str = "") -> Charge:
        read, written = usage.cached_input_tokens, usage.cache_write_input_tokens
        return Charge(
            name,
            time,
            model or self._model,
            max(0, usage.input_tokens - read - written),
            usage.output_tokens,
            read,
            written,
            provider=self._provider,
        )
