"""How a runtime makes one model call on the agent's own login."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple, Protocol

from agentctl.core.home import Home

# In place of the runtime's own, which is long and describes tools that the call does not have.
SYSTEM_PROMPT = "You are one step of a program. Do what the message asks, in the form that it asks."


class Invocation(NamedTuple):
    # They follow the runtime's command. The prompt goes on stdin, where `ps` cannot show it.
    arguments: list[str]
    env: dict[str, str]
    # Puts the prompt in the form that the runtime reads it in.
    wrap: Callable[[bytes], bytes] = bytes
    # Holds what the call needs on disk, until its tokens have been read.
    around: AbstractContextManager[object] = nullcontext()
    # For a runtime that does not print them.
    tokens: Callable[[], int | None] = lambda: None


class Response(NamedTuple):
    text: str = ""
    # In and out together, cached ones too. None where the runtime does not say.
    tokens: int | None = None
    # The cause, if the call failed.
    error: str | None = None
    # The one that answered, where the runtime may call another than it was told to.
    model: str | None = None


class Calls(Protocol):
    def invocation(self, home: Home, model: str | None) -> Invocation:
        """A call with no tools, hooks, attachments, instruction files or stored session."""

    def response(self, stdout: bytes) -> Response | None:
        """None if the output holds neither a reply nor the cause of a failure."""


def token_count(usage: dict[str, object], *names: str) -> int | None:
    counts = [usage.get(name) for name in names]
    return sum(count for count in counts if isinstance(count, int) and count > 0) or None
