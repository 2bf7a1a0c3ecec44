"""The tokens in Gemini's replies. Each form of a reply repeats them."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

from agentctl.core.problems import Problems
from agentctl.runtimes.gemini.chat import Chat
from agentctl.runtimes.meter import Charge, Count, Meter
from agentctl.runtimes.settings import as_text
from agentctl.runtimes.transcripts import Transcript, time_of

if TYPE_CHECKING:
    from agentctl.runtimes.database import Databases


class _Tokens(Struct, gc=False):
    # With those that were cached, and without those that Google's own tools added.
    input: Count = 0
    cached: Count = 0
    tool: Count = 0
    # Without the thoughts.
    output: Count = 0
    thoughts: Count = 0


class GeminiMeter(Meter):
    def in_store(
        self, transcript: Transcript, databases: "Databases", problems: Problems
    ) -> Iterable[Charge]:
        for id, entry in Chat(transcript, problems).messages.entries.items():
            if not (message := entry.message).tokens:
                continue
            try:
                tokens = msgspec.convert(message.tokens, _Tokens)
            except msgspec.ValidationError:
                said = f"a reply in {transcript.path} has no valid tokens, and is not counted"
                problems.warn("damaged_line", said)
                continue
            yield Charge(
                id,
                time_of(message.timestamp),
                as_text(message.model),
                max(0, tokens.input - tokens.cached) + tokens.tool,
                tokens.output + tokens.thoughts,
                tokens.cached,
            )
