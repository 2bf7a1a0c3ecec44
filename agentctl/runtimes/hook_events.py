"""The events of a session that background thinking acts on, and each runtime's names for them."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Literal, Protocol, runtime_checkable

# These words are on the command lines of installed hooks.
HookEvent = Literal["session_start", "prompt", "tool_error", "turn_end", "session_end"]
# Runs the installed runtime with these arguments, and gives what it printed. Each of the
# variables that follow names an empty scratch folder. It gives nothing if that fails.
Probe = Callable[[Sequence[str], Sequence[str]], str]


@runtime_checkable
class HookEvents(Protocol):
    """Each event's JSON has a `session_id`. With no `session_start`, the first prompt stands in."""

    EVENTS: Mapping[HookEvent, str]
    # The key, at any depth of the event's JSON, of the prompt or the error.
    TEXT_KEYS: Mapping[HookEvent, str]

    def is_a_programs_prompt(self, event: Mapping[str, object]) -> bool:
        """Whether the event's JSON says that a parent agent or a scheduler sent its prompt."""
        return bool(event.get("agent_id"))

    @abstractmethod
    def known_events(self, probe: Probe) -> Collection[str]:
        """Those that the installed runtime is sure to know."""

    @abstractmethod
    def context_reply(self, event: HookEvent, text: str) -> object:
        """The JSON that a hook prints to add text to the model's next request."""
