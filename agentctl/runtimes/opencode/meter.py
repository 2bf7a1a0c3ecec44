"""The tokens in opencode's messages. Its `step-finish` parts and its sessions repeat them."""

from collections.abc import Iterable

import msgspec
from msgspec import Struct

from agentctl.core.problems import Problems
from agentctl.runtimes.database import Databases
from agentctl.runtimes.meter import Charge, Count, Meter
from agentctl.runtimes.opencode.store import TABLES, decoded_row
from agentctl.runtimes.transcripts import Transcript, time_of


class _Cache(Struct, gc=False):
    read: Count = 0
    write: Count = 0


class _Tokens(Struct, gc=False):
    total: Count | None = None
    # Without the cache, whatever the provider's own way of counting.
    input: Count = 0
    output: Count = 0
    reasoning: Count = 0
    cache: _Cache = msgspec.field(default_factory=_Cache)


class _Message(Struct, gc=False):
    tokens: _Tokens | None = None
    cost: float | None = None
    model: str = msgspec.field(default="", name="modelID")
    provider: str = msgspec.field(default="", name="providerID")


class OpencodeMeter(Meter):
    def in_store(
        self, transcript: Transcript, databases: Databases, problems: Problems
    ) -> Iterable[Charge]:
        database = databases.get(transcript.path, TABLES)
        for rowid, created, data in database.rows(
            "SELECT rowid, time_created, data FROM message "
            """WHERE session_id = ? AND instr(data, '"tokens"')""",
            transcript.key,
        ):
            message = decoded_row(_Message, database, "message", rowid, data, problems)
            if not (message and (tokens := message.tokens)):
                continue
            counts = (tokens.input, tokens.output, tokens.cache.read, tokens.cache.write)
            # Reasoning is apart from the output, unless the total shows that it is not.
            reasoning = 0 if tokens.total == sum(counts) else tokens.reasoning
            # A reply that is still coming has only zeros.
            if any(counts) or reasoning or message.cost:
                yield Charge(
                    # A fork's copy has a new id, and subagents may start in one millisecond.
                    f"{created} {message.model} {counts}",
                    time_of(created),
                    message.model,
                    tokens.input,
                    tokens.output + reasoning,
                    tokens.cache.read,
                    tokens.cache.write,
                    provider=message.provider,
                    cost_usd=message.cost,
                )
