"""The tokens of each model call, as the hook logged them."""

from collections.abc import Iterable

from agentctl.core.problems import Problems
from agentctl.runtimes.eve.records import records
from agentctl.runtimes.meter import Charge, LineSource, Meter
from agentctl.runtimes.transcripts import time_of


class EveMeter(Meter):
    def in_lines(self, source: LineSource, problems: Problems) -> Iterable[Charge]:
        provider = model = ""
        for record in source.decoded(('"usage"', '"model"'), records):
            if record.model:
                provider, _, model = record.model.rpartition("/")
            if usage := record.usage:
                cached = usage.cache_read_tokens + usage.cache_write_tokens
                yield Charge(
                    f"{source.transcript.session_id} {record.id}",
                    time_of(record.time),
                    model,
                    max(0, usage.input_tokens - cached),
                    usage.output_tokens,
                    usage.cache_read_tokens,
                    usage.cache_write_tokens,
                    provider=provider,
                    cost_usd=usage.cost_usd,
                )
